"""The toolbar over the columns: opening a scenario, and sharing one as a link or a file."""

import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlencode

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.first_visit import open_played
from threadglass.agent.workspace.columns.layout import is_scripted
from threadglass.agent.workspace.columns.links import (
    TABS,
    SharedSelection,
    decode_link,
    encode_link,
    own_texts,
)
from threadglass.agent.workspace.columns.progress import Progress, progress
from threadglass.agent.workspace.columns.workbench import (
    LOADED_FILE,
    Column,
    Workbench,
    load_workbench,
)
from threadglass.agent.workspace.scenarios.files import (
    MAX_TITLE_CHARS,
    MAX_USERS,
    built_in_names,
    read_scenario,
    write_scenario,
)

from .. import visitor
from ..drawing import draw, draw_notices, toolbar_row
from ..guard import guarded, showing_faults
from ..language import _
from ..lessons.lesson import lessons, title
from ..markup import note
from ..model_form import model_menu
from ..projector import Key, enter_projector, leave_projector, projector_title
from ..report.button import report_button
from ..report.workshop import workshop_report
from ..visitor import Selection
from .columns import MAX_IN_A_ROW
from .controls import HOME, Controls, memory_names, tell_kept
from .first_loss import show_first_loss
from .own_agent import open_empty_columns
from .playback_bar import playback_bar
from .saved_tests import saved_tests
from .thread_panel import selected_step

_FIRST_SCENARIO = "trim-or-summarize"
# These two stand in the scenario menu beside the names of the built-in scenarios.
_FILE_OPTION = "/file"
_UNNAMED_OPTION = ""


def home_workbench() -> Workbench:
    """Return the page's workbench. On a first visit, open the first scenario or empty columns."""
    with HOME.workspace.editing:
        if HOME.runs_own_agent and not any(column.own_agent for column in HOME.columns()):
            open_empty_columns(HOME)
        # The scenario is played up to its first loss, with one line left for Step.
        return current_workbench(HOME, _FIRST_SCENARIO, position=4)


def current_workbench(controls: Controls, default: str, position: int = 0) -> Workbench:
    """Return the workbench that a link names, or else the stored one.

    With neither, open the scenario `default` and play it to `position`.
    """
    session = visitor.session()
    with controls.workspace.editing:
        token = st.query_params.get("share")
        if token is not None:
            guarded(_open_link)(controls, token)
            del st.query_params["share"]  # A reload must not start the link's scenario again.
        workbench = controls.workbench()
        if workbench is None and position and session.model.is_offline:
            tell_kept(open_played(controls.workspace, default, session.language, position))
        elif workbench is None:
            controls.open(Workbench.named(default, session.language), position)
        elif workbench.language != session.language and _is_untouched(controls, workbench):
            translated = Workbench.named(workbench.source or default, session.language)
            for new, old in zip(translated.columns, workbench.columns, strict=True):
                new.key = old.key  # This keeps the message boxes, and any drafts in them.
            controls.open(translated, workbench.position)
        else:
            return workbench
        opened = controls.workbench()
        assert opened is not None
        return opened


def _open_link(controls: Controls, token: str) -> None:
    session = visitor.session()
    language = session.language if session.chose_language else None
    workbench, selections = decode_link(token, language)
    session.language, session.chose_language = workbench.language, True
    controls.open(workbench, workbench.position)
    for key, selection in selections.items():
        session.selections[key] = Selection(*selection)


def _is_untouched(controls: Controls, workbench: Workbench) -> bool:
    """Return whether the scenario can start again in another language with nothing lost."""
    if not workbench.source or controls.workspace.is_busy or not visitor.session().model.is_offline:
        return False
    original = Workbench.named(workbench.source, workbench.language)
    if workbench.has_own_agent:
        if workbench.position:
            return False
        original = original.for_own_agent()
    ignored = {"position": True, "set_aside": True, "columns": {"__all__": {"key", "lines"}}}
    if original.model_dump(exclude=ignored) != workbench.model_dump(exclude=ignored):  # type: ignore[arg-type]
        return False
    return all(
        is_scripted(controls.workspace, column.memory, column.thread)
        for column in workbench.columns
    )


def toolbar(workbench: Workbench) -> None:
    with toolbar_row():
        if visitor.session().projector:
            projector_title(workbench.title)
            playback_bar(HOME, workbench)
            if len(workbench.columns) > MAX_IN_A_ROW:
                # `bridge.js` scrolls on these keys, so they have no control to click.
                leave_projector(Key("↓ ↑", "", "", _("other columns")))
            else:
                leave_projector()
            return
        _scenario_menu(workbench)
        playback_bar(HOME, workbench)
        st.button(_("First loss"), icon=":material/search_off:", on_click=guarded(show_first_loss))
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
        if option == _UNNAMED_OPTION and HOME.runs_own_agent:
            open_empty_columns(HOME)
        elif option != _FILE_OPTION:
            HOME.open(Workbench.named(option, language))
        elif loaded := load_workbench(HOME.workspace, LOADED_FILE):
            HOME.open(loaded)

    titles = _scenario_titles(workbench)
    if len(titles) == 1:
        return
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
    names = dict.fromkeys([_FIRST_SCENARIO, *lessons(), *built_in_names()])
    if HOME.runs_own_agent:
        names = dict.fromkeys([workbench.source] if workbench.source else [])
    elif not settings.may_run_code():
        for name, lesson in lessons().items():
            if lesson.without_code and name != workbench.source:
                del names[name]
    titles = {name: title(name, visitor.session().language) for name in names}
    file = workbench if workbench.is_from_file else load_workbench(HOME.workspace, LOADED_FILE)
    if file:
        # The browser knows an option by its label, so a file's must differ from all others.
        titles[_FILE_OPTION] = _("File: {title}", title=file.title)
    if HOME.runs_own_agent:
        titles[_UNNAMED_OPTION] = _("No scenario")
    elif not (workbench.source or workbench.is_from_file):
        titles[_UNNAMED_OPTION] = _("Your scenario")
    return titles


def share_menu(controls: Controls, workbench: Workbench) -> None:
    menu = st.popover(_("Share"), key="share", icon=":material/share:", on_change="rerun")
    if not menu.open:
        return
    with menu, st.container(width=420):
        if workbench.has_own_agent:
            st.caption(_("A link cannot carry your agent. Send the scenario file with its code."))
        else:
            _link_box(controls, workbench)
        name = workbench.source or workbench.title.removesuffix(".toml").lower()
        words = re.findall(r"\w+", name)
        with st.container(horizontal=True):
            with showing_faults():
                st.download_button(
                    _("Save as a scenario"),
                    write_scenario(conversation_as_scenario(controls.workspace, workbench)),
                    "-".join([*words[:8], "scenario"]) + ".toml",
                    "application/toml",
                    icon=":material/download:",
                    on_click="ignore",
                )
            enter_projector()
        # The page keeps refreshing while a turn runs, and each run would audit every thread.
        if controls is HOME and not controls.workspace.is_busy:
            saved_tests(controls, workbench)
        report_button(
            partial(workshop_report, controls.workspace, workbench, memory_names=memory_names())
        )
        if controls is HOME:
            st.file_uploader(
                _("Load a scenario file"),
                key="scenario-file",
                max_upload_size=2,
                on_change=guarded(_load_file, "share"),
            )
            draw_notices("share")


def _link_box(controls: Controls, workbench: Workbench) -> None:
    has_texts = any(own_texts(workbench, column) for column in workbench.columns)
    with_texts = has_texts and st.checkbox(_("Put my code and system prompts in the link"))
    with showing_faults():
        link, omissions = _link(controls, workbench, with_texts)
        st.code(link, language=None)
        draw(note("warning", omission) for omission in omissions)
    if workbench.source:
        st.caption(
            _(
                "The link replays this scenario, with these users and policies, in the recipient's"
                " own workspace, and opens this turn, step and tab. It holds no key, nothing that"
                " you said or guessed, and no facts that you chose to watch."
            )
        )
    else:
        st.caption(
            _("The link holds only the users and policies. Send the scenario file for the lines.")
        )


def _link(controls: Controls, workbench: Workbench, with_texts: bool) -> tuple[str, list[str]]:
    """Return the link to what the visitor sees, and a sentence for each thing it leaves out."""
    selections: dict[str, SharedSelection] = {}
    omissions: list[str] = []
    for column in workbench.columns:
        thread = progress(controls.workspace, workbench, column)
        selections[column.key] = _shared_selection(controls, column, thread)
        if workbench.source:
            omissions += _omissions(controls, column, thread)
        if not with_texts and own_texts(workbench, column):
            omissions.append(
                _("Your code and system prompts are left out. The link runs without them.")
            )
    token = encode_link(workbench, selections, with_texts=with_texts)
    query = urlencode({"lang": visitor.session().language, "share": token})
    return f"{st.context.url or ''}?{query}", list(dict.fromkeys(omissions))


def _shared_selection(controls: Controls, column: Column, thread: Progress) -> SharedSelection:
    """Return the column's selection as it will be in the recipient's workspace.

    The recipient gets no typed turns, so the other turns have other numbers there. The checkpoints
    have other ids too, so the step is given by its position.
    """
    selection = visitor.selection(column.key)
    if selection.turn is None:
        return None, None
    lines_so_far = [line for number, line in thread.played.items() if number <= selection.turn]
    shared_turn = thread.due.index(lines_so_far[-1]) + 1 if lines_so_far else 0
    if selection.turn not in thread.played:
        return shared_turn, None
    turn = next(turn for turn in thread.turns if turn.number == selection.turn)
    steps = controls.workspace.memory(column.memory).steps(column.thread, turn)
    step = selected_step(steps, selection)
    if selection.choice in TABS:
        return shared_turn, step, selection.choice
    return shared_turn, step


def _omissions(controls: Controls, column: Column, thread: Progress) -> Iterator[str]:
    """Yield a sentence for each way in which the recipient's thread may differ from this one."""
    scripted = [turn for turn in thread.turns if turn.scripted]
    if len(scripted) < len(thread.turns):
        yield _(
            "What you typed in {thread} is left out, so its turns and the verdict may differ.",
            thread=column.thread,
        )
    has_every_line = thread.is_whole and len(scripted) == len(thread.played)
    if not (has_every_line and _ran_under_present_settings(thread)):
        yield _(
            "{thread} was not played from the start with its present settings. The link plays it"
            " that way, so its turns and the verdict may differ.",
            thread=column.thread,
        )
    memory = controls.workspace.memory(column.memory)
    history = memory.history()
    for turn in scripted:
        steps = memory.steps(column.thread, turn, history)
        if any(step.interrupts for step in steps[:-1]):
            yield _("What you approved or rejected is left out. The link stops at the first pause.")
        calls = [call for step in steps for call in (*(step.calls or ()), *step.unfinished_calls)]
        if any(call.model != OfflineChatModel.__name__ for call in calls):
            yield _("The model and its answers are left out. The recipient's own model will reply.")


def _ran_under_present_settings(thread: Progress) -> bool:
    for turn in thread.turns:
        if line := thread.played.get(turn.number):
            policy = str(parse_policy(line.column.policy, allow_files=True))
            if turn.policy != policy or turn.revision != line.column.revision:
                return False
    return True


def _load_file() -> None:
    upload = visitor.widget_value("scenario-file")
    if not upload:
        return
    language = visitor.session().language
    warn = partial(visitor.tell, "warning", place="share")
    try:
        scenario = read_scenario(upload.getvalue(), language, warn)
    except Problem as cause:
        raise Problem("{name}: {cause}", name=upload.name, cause=cause) from None
    scenario.title = scenario.title or upload.name[:MAX_TITLE_CHARS]
    earlier = load_workbench(HOME.workspace, LOADED_FILE)
    HOME.open(Workbench.of(scenario, language))
    visitor.tell("success", _("Loaded. Press Step or Play."), "share")
    if earlier:
        replaced = _("It replaces the file that you loaded before, “{title}”.", title=earlier.title)
        visitor.tell("info", replaced, "share")
