"""The home page's toolbar."""

import streamlit as st

from agent.scenarios.bench import LOADED_FILE, Bench, load_bench
from agent.scenarios.files import MAX_USERS, built_in_names

from . import visitor
from .board import MAX_IN_A_ROW
from .guard import guarded
from .keys import Key
from .language import _
from .lessons.path import lessons, title
from .model_form import model_menu
from .sharing import current_bench, leave_projector, projector_title, share_menu
from .stage import HOME
from .transport import transport

FIRST_SCENARIO = "trim-or-summarize"
_FILE = "/file"


def home_bench() -> Bench:
    """A first visit gets a scenario that has already run."""
    return current_bench(HOME, FIRST_SCENARIO, played=True)


def toolbar(bench: Bench) -> None:
    with st.container(key="toolbar", horizontal=True, vertical_alignment="center", gap="xsmall"):
        if visitor.session().projector:
            projector_title(bench.title)
            transport(HOME, bench)
            # `bridge.js` scrolls on these keys, so they have no control to click.
            more = Key("↓ ↑", "", "", _("other columns"))
            leave_projector(*[more] * (len(bench.seats) > MAX_IN_A_ROW))
            return
        _scenario_menu(bench)
        transport(HOME, bench)
        st.button(
            _("First loss"), icon=":material/search_off:", on_click=guarded(HOME.show_first_loss)
        )
        st.space("stretch")
        model_menu(HOME, bench)
        st.button(
            _("User"),
            key="add-user",
            icon=":material/add:",
            disabled=len(bench.seats) >= MAX_USERS,
            on_click=guarded(HOME.add_user),
        )
        share_menu(HOME, bench)


def _scenario_menu(bench: Bench) -> None:
    language = visitor.session().language
    names = dict.fromkeys([FIRST_SCENARIO, *lessons(), *built_in_names()])
    titles = {name: title(name, language) for name in names}
    file = bench if bench.is_from_file else load_bench(HOME.workspace, LOADED_FILE)
    if file:
        # The browser knows an option by its label, so a file's must differ from all others.
        titles[_FILE] = _("File: {title}", title=file.title)
    if not (bench.source or bench.is_from_file):
        titles[""] = _("Your scenario")

    def choose(name: str) -> None:
        if name != _FILE:
            HOME.open(Bench.named(name, language))
        elif loaded := load_bench(HOME.workspace, LOADED_FILE):
            HOME.open(loaded)

    st.selectbox(
        _("Scenario"),
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        width=235,
        **visitor.bound_menu(
            # With other labels it is another widget, or the browser would report an old one.
            f"scenario-{hash(tuple(titles.values()))}",
            titles,
            _FILE if bench.is_from_file else bench.source or "",
            guarded(choose),
        ),
    )
