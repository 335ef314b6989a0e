"""Sending the visitor to another page.

A timed fragment that fires just after `st.switch_page` still names the old page, and Streamlit then
clears the new one. A room's pages have such timers, so there the switch takes two runs: one with no
timers, and one that the browser asks for when it has drawn that.
"""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from . import visitor

_ANSWER_ONCE = """export default function ({ parentElement, setTriggerValue }) {
  if (!parentElement.hasAnswered) setTriggerValue("drawn", (parentElement.hasAnswered = true));
}"""


@dataclass
class _Switch:
    to: tuple[str, dict[str, str]] | None = None


def page_file(name: str) -> Path:
    return Path(__file__).parents[1] / "pages" / f"{name}.py"


def switch_page(name: str, **query: str) -> None:
    if not visitor.session().room:
        st.switch_page(page_file(name), query_params=query)
    visitor.page_state(_Switch).to = name, query
    st.rerun()


def is_switching() -> bool:
    """If so, this run must draw no timed fragment."""
    switch = visitor.page_state(_Switch)
    if switch.to is None:
        return False
    answer = st.components.v2.component("switching", js=_ANSWER_ONCE)
    if answer(key="switching", on_drawn_change=lambda: None).drawn:
        (name, query), switch.to = switch.to, None
        st.switch_page(page_file(name), query_params=query)
    return True
