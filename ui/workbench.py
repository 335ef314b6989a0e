"""The home page's toolbar."""

import streamlit as st

from agent.scenarios.bench import Bench
from agent.scenarios.files import MAX_USERS, built_in_names

from . import visitor
from .guard import guarded
from .language import _
from .lessons.path import lessons, title
from .model_form import model_menu
from .sharing import current_bench, leave_projector, projector_title, share_menu
from .stage import HOME
from .transport import transport

FIRST_SCENARIO = "trim-or-summarize"


def home_bench() -> Bench:
    """A first visit gets a scenario that has already run."""
    return current_bench(HOME, FIRST_SCENARIO, played=True)


def toolbar(bench: Bench) -> None:
    with st.container(key="toolbar", horizontal=True, vertical_alignment="center", gap="xsmall"):
        if visitor.session().projector:
            projector_title(bench.title)
            transport(HOME, bench)
            leave_projector()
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
    if not bench.source:
        titles[""] = bench.title or _("Your scenario")
    st.selectbox(
        _("Scenario"),
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        width=235,
        **visitor.bound_menu(
            f"scenario-{language}",
            titles,
            bench.source or "",
            guarded(lambda name: HOME.open(Bench.named(name, language))),
        ),
    )
