"""The home page's toolbar."""

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.workspace.columns.workbench import LOADED_FILE, Workbench, load_workbench
from threadglass.agent.workspace.scenarios.files import MAX_USERS, built_in_names

from .. import visitor
from ..guard import guarded
from ..keys import Key
from ..language import _
from ..lessons.lesson import lessons, title
from ..model_form import model_menu
from .columns import MAX_IN_A_ROW
from .controls import HOME
from .playback_bar import playback_bar
from .sharing import current_workbench, leave_projector, projector_title, share_menu

FIRST_SCENARIO = "trim-or-summarize"
_PLAYED_AT_FIRST = 4
_FOR_OWN_AGENT = "isolation"
_FILE = "/file"


def home_workbench() -> Workbench:
    """A first visit gets a scenario that has run up to its first loss, with a line left to Step."""
    if HOME.runs_own_agent:
        if (stored := HOME.workbench()) and not stored.has_own_agent:
            HOME.open(Workbench.named(_FOR_OWN_AGENT, visitor.session().language))
        return current_workbench(HOME, _FOR_OWN_AGENT)
    return current_workbench(HOME, FIRST_SCENARIO, _PLAYED_AT_FIRST)


def toolbar(workbench: Workbench) -> None:
    with st.container(key="toolbar", horizontal=True, vertical_alignment="center", gap="xsmall"):
        if visitor.session().projector:
            projector_title(workbench.title)
            playback_bar(HOME, workbench)
            # `bridge.js` scrolls on these keys, so they have no control to click.
            more = Key("↓ ↑", "", "", _("other columns"))
            leave_projector(*[more] * (len(workbench.columns) > MAX_IN_A_ROW))
            return
        _scenario_menu(workbench)
        playback_bar(HOME, workbench)
        st.button(
            _("First loss"), icon=":material/search_off:", on_click=guarded(HOME.show_first_loss)
        )
        st.space("stretch")
        if not all(column.own_agent for column in workbench.columns):
            model_menu(HOME, workbench)
        st.button(
            _("User"),
            key="add-user",
            icon=":material/add:",
            disabled=len(workbench.live_columns) >= MAX_USERS,
            on_click=guarded(HOME.add_user),
        )
        share_menu(HOME, workbench)


def _scenario_menu(workbench: Workbench) -> None:
    language = visitor.session().language
    names = dict.fromkeys([FIRST_SCENARIO, *lessons(), *built_in_names()])
    if not settings.may_run_code():
        for name, lesson in lessons().items():
            if lesson.without_code and name != workbench.source:
                del names[name]
    titles = {name: title(name, language) for name in names}
    file = workbench if workbench.is_from_file else load_workbench(HOME.workspace, LOADED_FILE)
    if file:
        # The browser knows an option by its label, so a file's must differ from all others.
        titles[_FILE] = _("File: {title}", title=file.title)
    if not (workbench.source or workbench.is_from_file):
        titles[""] = _("Your scenario")

    def choose(name: str) -> None:
        if name != _FILE:
            HOME.open(Workbench.named(name, language))
        elif loaded := load_workbench(HOME.workspace, LOADED_FILE):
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
            _FILE if workbench.is_from_file else workbench.source or "",
            guarded(choose),
        ),
    )
