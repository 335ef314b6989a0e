"""The list of pages, their menu, and sending the visitor from one page to another."""

from pathlib import Path
from typing import NamedTuple

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from .language import _

_HOME = "threads"


class _MenuEntry(NamedTuple):
    title: str
    purpose: str


def page_menu() -> StreamlitPage:
    """Draw the menu of pages, and return the page that the visitor has asked for."""
    pages = [
        st.Page(_page_file(name), title=entry.title, default=name == _HOME)
        for name, entry in _entries().items()
    ]
    return st.navigation(pages, position="top")


def purpose_of(page: StreamlitPage) -> str:
    return _entries()[page.url_path or _HOME].purpose


def switch_page(name: str, **query: str) -> None:
    st.switch_page(_page_file(name), query_params=query)


def _page_file(name: str) -> Path:
    return Path(__file__).parents[1] / "pages" / f"{name}.py"


def _entries() -> dict[str, _MenuEntry]:
    """Return the pages in the menu's order, by the names of their files in `pages/`."""
    return {
        "threads": _MenuEntry(
            _("Threads"),
            _("See what an agent remembers, and which middleware made it forget."),
        ),
        "inspect": _MenuEntry(
            _("Inspect"),
            _("Find the step that lost a fact, in your threads or in any LangGraph database."),
        ),
        "compare": _MenuEntry(
            _("Compare"),
            _("Replay conversations under several memory policies, and see what each one loses."),
        ),
        "lessons": _MenuEntry(
            _("Lessons"),
            _("Learn how an agent's memory works: guess what will happen, then watch it run."),
        ),
        "exercises": _MenuEntry(
            _("Exercises"),
            _("Write your own hook, and have it checked on conversations that you have not seen."),
        ),
        "state": _MenuEntry(
            _("State"),
            _("Follow a support ticket through a graph, and see how each node changes its state."),
        ),
        "room": _MenuEntry(
            _("Room"),
            _("Teach a group: see their guesses and solutions as they come."),
        ),
    }
