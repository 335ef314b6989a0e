"""The toolbar of the Threads page, and the scenario that a first visit opens."""

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.workspace.columns.workbench import LOADED_FILE, Workbench, load_workbench
from threadglass.agent.workspace.scenarios.files import MAX_USERS, built_in_names

from .. import visitor
from ..guard import guarded
from ..language import _
from ..lessons.lesson import lessons, title
from ..markup import toolbar_row
from ..model_form import model_menu
from ..projector import Key, leave_projector, projector_title
from .columns import MAX_IN_A_ROW
from .controls import HOME
from .playback_bar import playback_bar
from .sharing import current_workbench, share_menu

FIRST_SCENARIO = "trim-or-summarize"
_FIRST_SCENARIO_FOR_OWN_AGENT = "isolation"
# A first visit finds its scenario played up to the first loss, with one line left for Step.
_ROUNDS_PLAYED_AT_FIRST = 4
# These two stand in the scenario menu beside the names of the built-in scenarios.
_FILE_OPTION = "/file"
_UNNAMED_OPTION = ""


def home_workbench() -> Workbench:
    """Return the page's workbench. On a first visit, open the first scenario."""
    if not HOME.runs_own_agent:
        return current_workbench(HOME, FIRST_SCENARIO, _ROUNDS_PLAYED_AT_FIRST)
    stored = HOME.workbench()
    if stored and not stored.has_own_agent:
        HOME.open(Workbench.named(_FIRST_SCENARIO_FOR_OWN_AGENT, visitor.session().language))
    return current_workbench(HOME, _FIRST_SCENARIO_FOR_OWN_AGENT)


def toolbar(workbench: Workbench) -> None:
    with toolbar_row():
        if visitor.session().projector:
            _projector_controls(workbench)
        else:
            _page_controls(workbench)


def _projector_controls(workbench: Workbench) -> None:
    projector_title(workbench.title)
    playback_bar(HOME, workbench)
    if len(workbench.columns) > MAX_IN_A_ROW:
        # `bridge.js` scrolls on these keys, so they have no control to click.
        leave_projector(Key("↓ ↑", "", "", _("other columns")))
    else:
        leave_projector()


def _page_controls(workbench: Workbench) -> None:
    _scenario_menu(workbench)
    playback_bar(HOME, workbench)
    st.button(_("First loss"), icon=":material/search_off:", on_click=guarded(HOME.show_first_loss))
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

    def choose(option: str) -> None:
        if option != _FILE_OPTION:
            HOME.open(Workbench.named(option, language))
        elif loaded := load_workbench(HOME.workspace, LOADED_FILE):
            HOME.open(loaded)

    titles = _scenario_titles(workbench)
    chosen = _FILE_OPTION if workbench.is_from_file else workbench.source or _UNNAMED_OPTION
    # New labels need a new widget, or the browser would report one of the old labels.
    key = f"scenario-{hash(tuple(titles.values()))}"
    st.selectbox(
        _("Scenario"),
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        width=235,
        **visitor.bound_menu(key, titles, chosen, guarded(choose)),
    )


def _scenario_titles(workbench: Workbench) -> dict[str, str]:
    """Return the label of each option of the scenario menu."""
    names = dict.fromkeys([FIRST_SCENARIO, *lessons(), *built_in_names()])
    if not settings.may_run_code():
        for name, lesson in lessons().items():
            if lesson.without_code and name != workbench.source:
                del names[name]
    titles = {name: title(name, visitor.session().language) for name in names}
    file = workbench if workbench.is_from_file else load_workbench(HOME.workspace, LOADED_FILE)
    if file:
        # The browser knows an option by its label, so a file's must differ from all others.
        titles[_FILE_OPTION] = _("File: {title}", title=file.title)
    if not (workbench.source or workbench.is_from_file):
        titles[_UNNAMED_OPTION] = _("Your scenario")
    return titles
