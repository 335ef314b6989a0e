"""The instructor's tools: links, scenario files and the projector."""

import re

import streamlit as st

from agent.problems import Problem
from agent.scenarios.bench import LOADED_FILE, Bench, load_bench
from agent.scenarios.files import read_scenario, write_scenario
from agent.scenarios.layout import is_scripted
from agent.scenarios.saving import conversation_as_scenario

from . import visitor
from .guard import guarded, showing_faults
from .keys import Key, key_bar
from .language import _
from .markup import draw, draw_notices, note, text
from .model_form import model_name
from .share_link import open_link, share_link
from .stage import HOME, Stage


def current_bench(stage: Stage, default: str, *, played: bool) -> Bench:
    """What a link asks for, else the stored bench, else the default scenario."""
    session = visitor.session()
    with stage.workspace.editing:
        token = st.query_params.get("share")
        if token is not None:
            guarded(open_link)(stage, token)
            del st.query_params["share"]  # A reload must not start it over.
        bench = stage.bench()
        if bench is None:
            bench = Bench.named(default, session.language)
            stage.open(bench, len(bench.beats) if played else 0)
        elif bench.language != session.language and _is_untouched(stage, bench):
            translated = Bench.named(bench.source or default, session.language)
            for new, old in zip(translated.seats, bench.seats, strict=True):
                new.key = old.key  # Their message boxes, and any drafts in them, stay.
            stage.open(translated, bench.position)
        else:
            return bench
        return stage.bench() or bench


def share_menu(stage: Stage, bench: Bench) -> None:
    menu = st.popover(_("Share"), key="share", icon=":material/share:", on_change="rerun")
    if not menu.open:
        return
    with menu, st.container(width=420):
        with showing_faults():
            link, omissions = share_link(stage, bench)
            st.code(link, language=None)
            draw(note("warning", omission) for omission in omissions)
        st.caption(
            _(
                "The link replays this scenario, with these users and policies, in the recipient's"
                " own workspace, and opens this turn, step and tab. It holds no key, nothing that"
                " you said or guessed, and no facts that you chose to watch."
            )
            if bench.source
            else _(
                "The link holds only the users and policies. Send the scenario file for the lines."
            )
        )
        with st.container(horizontal=True):
            with showing_faults():
                st.download_button(
                    _("Save as a scenario"),
                    write_scenario(conversation_as_scenario(stage.workspace, bench)),
                    _file_name(bench),
                    "application/toml",
                    icon=":material/download:",
                    on_click="ignore",
                )
            enter_projector()
        if stage is HOME:
            st.file_uploader(
                _("Load a scenario file"),
                key="scenario-file",
                max_upload_size=2,
                on_change=guarded(_load_file, "share"),
            )
            draw_notices("share")


def enter_projector() -> None:
    st.button(_("Projector"), icon=":material/present_to_all:", on_click=_project, args=(True,))


def projector_title(title: str) -> None:
    draw(text("name", title), text("dim", model_name()), classes="seat")


def leave_projector(*page_keys: Key, tabs: bool = True) -> None:
    """The way out, and the bar that lists the keys."""
    st.button(_("Leave"), key="leave", icon=":material/close:", on_click=_project, args=(False,))
    key_bar(*page_keys, tabs=tabs)


def _project(on: bool) -> None:
    if on:
        st.query_params["projector"] = "1"
    else:
        st.query_params.pop("projector", None)


def _file_name(bench: Bench) -> str:
    words = re.findall(r"\w+", bench.source or bench.title.removesuffix(".toml").lower())
    return "-".join([*words[:8], "scenario"]) + ".toml"


def _load_file() -> None:
    if upload := visitor.widget_value("scenario-file"):
        language = visitor.session().language
        try:
            scenario = read_scenario(upload.getvalue(), language)
        except Problem as cause:
            raise Problem("{name}: {cause}", name=upload.name, cause=cause) from None
        scenario.title = scenario.title or upload.name[:100]
        earlier = load_bench(HOME.workspace, LOADED_FILE)
        HOME.open(Bench.of(scenario, language))
        visitor.tell("success", _("Loaded. Press Step or Play."), "share")
        if earlier:
            replaced = _(
                "It replaces the file that you loaded before, “{title}”.", title=earlier.title
            )
            visitor.tell("info", replaced, "share")


def _is_untouched(stage: Stage, bench: Bench) -> bool:
    """Whether it can be played again in another language with nothing of the visitor's lost."""
    if not bench.source or stage.workspace.is_busy or not visitor.session().model.is_offline:
        return False
    ignored = {"position": True, "set_aside": True, "seats": {"__all__": {"key"}}}
    original = Bench.named(bench.source, bench.language)
    if original.model_dump(exclude=ignored) != bench.model_dump(exclude=ignored):  # type: ignore[arg-type]
        return False
    return all(is_scripted(stage.workspace, seat.memory, seat.thread) for seat in bench.seats)
