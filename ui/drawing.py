"""Putting the HTML of `markup.py` on a page."""

from collections.abc import Iterable
from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from .language import _
from .markup import escape, note, tag
from .visitor import notices_to_show


@dataclass(frozen=True, slots=True)
class Html:
    """HTML that `st.html` takes as it is. A string it would first dedent, and try as a path."""

    source: str

    def _repr_html_(self) -> str:
        return self.source


def draw(*content: str | Iterable[str], classes: str = "") -> None:
    st.html(Html(tag("div", f"tg {classes}", *content)))


def toolbar_row(*, wrap: bool = True) -> DeltaGenerator:
    return st.container(
        key="toolbar", horizontal=True, vertical_alignment="center", gap="xsmall", wrap=wrap
    )


def draw_code_shortcut() -> None:
    """Draw a button that scrolls to a column's editor, or to the container keyed `code`."""
    button = tag("button", "to-code", escape("↓ " + _("Code")), data_show='[class*="st-key-code"]')
    st.html(tag("div", "tg", button), width="content")


def draw_notices(place: str) -> None:
    # The slot is always drawn. Otherwise a notice would shift the later widgets, and reset them.
    slot = st.empty()
    if notices := notices_to_show(place):
        with slot:
            draw((note(notice.tone, notice.message) for notice in notices), classes="notices")
