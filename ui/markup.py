"""HTML for `st.html`. Users' text goes through here, and never into Markdown or a label."""

import html
import json
import re
from collections.abc import Iterable
from dataclasses import astuple
from urllib.parse import quote

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from threadglass.agent.problems import Problem

from .language import _, worded
from .visitor import Selection, Tone, notices_to_show

_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_SIGNS = {"info": "i", "warning": "!", "error": "✕", "success": "✓"}


def escape(text: object) -> str:
    # Streamlit dedents the HTML that it is given, line by line.
    return _UNSHOWABLE.sub("\ufffd", html.escape(str(text))).replace("\n", "&#10;")


def tag(name: str, classes: str, *content: str | Iterable[str], **attributes: object) -> str:
    """`content` is HTML. Attributes are text, and `data_x` is written `data-x`."""
    written = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"'
        for key, value in ({"class": classes or None} | attributes).items()
        if value is not None
    )
    return f"<{name}{written}>{''.join(''.join(part) for part in content)}</{name}>"


def text(classes: str, content: object, name: str = "span") -> str:
    return tag(name, classes, escape(content))


def link(
    target: str, selection: Selection | None, classes: str, *content: str, **attributes: object
) -> str:
    """A button that moves `target` to `selection`, or a disabled one."""
    if selection is None:
        return tag("button", classes, *content, disabled="", **attributes)
    action = quote(json.dumps([target, *astuple(selection)], separators=(",", ":")), safe="[],")
    return tag("button", classes, *content, data_go=action, **attributes)


def note(tone: Tone, message: str | Problem) -> str:
    said = worded(message) if isinstance(message, Problem) else message
    role = "alert" if tone == "error" else None
    return tag("div", f"note {tone}", text("sign", _SIGNS[tone]), text("", said), role=role)


def draw(*content: str | Iterable[str], classes: str = "") -> None:
    st.html(tag("div", f"tg {classes}", *content))


def toolbar_row(*, wrap: bool = True) -> DeltaGenerator:
    return st.container(
        key="toolbar", horizontal=True, vertical_alignment="center", gap="xsmall", wrap=wrap
    )


def draw_code_shortcut() -> None:
    """It leads to a column's editor or the container keyed `code`, usually below the screen."""
    button = tag("button", "to-code", escape("↓ " + _("Code")), data_show='[class*="st-key-code"]')
    st.html(tag("div", "tg", button), width="content")


def draw_notices(place: str) -> None:
    # Always an element, so that a notice does not move the widgets that follow it.
    slot = st.empty()
    if notices := notices_to_show(place):
        with slot:
            draw((note(notice.tone, notice.message) for notice in notices), classes="notices")
