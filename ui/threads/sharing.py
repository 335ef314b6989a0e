"""The instructor's tools: links, scenario files and the projector."""

import re
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns.layout import is_scripted
from threadglass.agent.workspace.columns.links import own_texts
from threadglass.agent.workspace.columns.saving import conversation_as_scenario
from threadglass.agent.workspace.columns.workbench import LOADED_FILE, Workbench, load_workbench
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario

from .. import visitor
from ..guard import guarded, showing_faults
from ..keys import Key, key_bar
from ..language import _
from ..markup import draw, draw_notices, note, text
from ..model_form import model_name
from .controls import HOME, Controls
from .share_link import open_link, share_link


def current_workbench(controls: Controls, default: str, position: int = 0) -> Workbench:
    """What a link asks for, else the stored workbench, else the default scenario."""
    session = visitor.session()
    with controls.workspace.editing:
        token = st.query_params.get("share")
        if token is not None:
            guarded(open_link)(controls, token)
            del st.query_params["share"]  # A reload must not start it over.
        workbench = controls.workbench()
        if workbench is None:
            workbench = Workbench.named(default, session.language)
            controls.open(workbench, position)
        elif workbench.language != session.language and _is_untouched(controls, workbench):
            translated = Workbench.named(workbench.source or default, session.language)
            for new, old in zip(translated.columns, workbench.columns, strict=True):
                new.key = old.key  # Their message boxes, and any drafts in them, stay.
            controls.open(translated, workbench.position)
        else:
            return workbench
        return controls.workbench() or workbench


def share_menu(controls: Controls, workbench: Workbench) -> None:
    menu = st.popover(_("Share"), key="share", icon=":material/share:", on_change="rerun")
    if not menu.open:
        return
    with menu, st.container(width=420):
        if workbench.has_own_agent:
            st.caption(_("A link cannot carry your agent. Send the scenario file with its code."))
        else:
            _link(controls, workbench)
        with st.container(horizontal=True):
            with showing_faults():
                st.download_button(
                    _("Save as a scenario"),
                    write_scenario(conversation_as_scenario(controls.workspace, workbench)),
                    _file_name(workbench),
                    "application/toml",
                    icon=":material/download:",
                    on_click="ignore",
                )
            enter_projector()
        if controls is HOME:
            st.file_uploader(
                _("Load a scenario file"),
                key="scenario-file",
                max_upload_size=2,
                on_change=guarded(_load_file, "share"),
            )
            draw_notices("share")


def _link(controls: Controls, workbench: Workbench) -> None:
    has_texts = any(own_texts(workbench, column) for column in workbench.columns)
    with_texts = has_texts and st.checkbox(_("Put my code and system prompts in the link"))
    with showing_faults():
        link, omissions = share_link(controls, workbench, with_texts)
        st.code(link, language=None)
        draw(note("warning", omission) for omission in omissions)
    st.caption(
        _(
            "The link replays this scenario, with these users and policies, in the recipient's"
            " own workspace, and opens this turn, step and tab. It holds no key, nothing that"
            " you said or guessed, and no facts that you chose to watch."
        )
        if workbench.source
        else _("The link holds only the users and policies. Send the scenario file for the lines.")
    )


def enter_projector() -> None:
    st.button(_("Projector"), icon=":material/present_to_all:", on_click=_project, args=(True,))


def projector_title(title: str) -> None:
    draw(
        text("name", title),
        text("dim", "" if settings.own_agent() else model_name()),
        classes="heading",
    )


def leave_projector(*page_keys: Key, tabs: bool = True) -> None:
    """The way out, and the bar that lists the keys."""
    st.button(_("Leave"), key="leave", icon=":material/close:", on_click=_project, args=(False,))
    key_bar(*page_keys, tabs=tabs)


def _project(on: bool) -> None:
    if on:
        st.query_params["projector"] = "1"
    else:
        st.query_params.pop("projector", None)


def _file_name(workbench: Workbench) -> str:
    words = re.findall(r"\w+", workbench.source or workbench.title.removesuffix(".toml").lower())
    return "-".join([*words[:8], "scenario"]) + ".toml"


def _load_file() -> None:
    if upload := visitor.widget_value("scenario-file"):
        language = visitor.session().language
        try:
            tell = partial(visitor.tell, "warning", place="share")
            scenario = read_scenario(upload.getvalue(), language, tell)
        except Problem as cause:
            raise Problem("{name}: {cause}", name=upload.name, cause=cause) from None
        scenario.title = scenario.title or upload.name[:100]
        earlier = load_workbench(HOME.workspace, LOADED_FILE)
        HOME.open(Workbench.of(scenario, language))
        visitor.tell("success", _("Loaded. Press Step or Play."), "share")
        if earlier:
            replaced = _(
                "It replaces the file that you loaded before, “{title}”.", title=earlier.title
            )
            visitor.tell("info", replaced, "share")


def _is_untouched(controls: Controls, workbench: Workbench) -> bool:
    """Whether it can be played again in another language with nothing of the visitor's lost."""
    if not workbench.source or controls.workspace.is_busy or not visitor.session().model.is_offline:
        return False
    original = Workbench.named(workbench.source, workbench.language)
    if workbench.has_own_agent:
        original = original.for_own_agent()
        if workbench.position:
            return False
    ignored = {"position": True, "set_aside": True, "columns": {"__all__": {"key", "lines"}}}
    if original.model_dump(exclude=ignored) != workbench.model_dump(exclude=ignored):  # type: ignore[arg-type]
        return False
    return all(
        is_scripted(controls.workspace, column.memory, column.thread)
        for column in workbench.columns
    )
