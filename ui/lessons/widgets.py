"""The parts of the lessons page."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.lesson_hook import keep_hook, kept_hook
from threadglass.agent.workspace.columns.snippet import agent_source
from threadglass.agent.workspace.columns.workbench import Workbench

from .. import visitor
from ..guard import guarded
from ..keys import Key, letter, widget
from ..language import _, worded
from ..markup import draw, draw_code_shortcut, escape, note, text, toolbar_row
from ..model_form import model_menu
from ..room import presence
from ..switching import switch_page
from ..threads.controls import HOME, LESSONS, tell_kept
from ..threads.playback_bar import playback_bar
from ..threads.sharing import leave_projector, projector_title, share_menu
from .lesson import Lesson, lessons, title
from .opening import open_lesson
from .verdict import draw_verdict

_GUESS_KEYS = ("A", "B", "C", "D")


def toolbar(lesson: Lesson, workbench: Workbench) -> None:
    language, names = visitor.session().language, list(lessons())
    at, projector = names.index(lesson.scenario), visitor.session().projector

    def go_to(label: str, key: str, to: int) -> None:
        is_there = to in range(len(names))
        go = guarded(lambda: open_lesson(names[to]))
        st.button(label, key=key, disabled=not is_there, on_click=go)

    with toolbar_row(wrap=not projector):
        if projector:
            projector_title(f"{at + 1}. {workbench.title}")
            playback_bar(LESSONS, workbench)
            go_to(_("Previous lesson"), "previous", at - 1)
            go_to(_("Next lesson"), "next", at + 1)
            leave_projector(*_keys(lesson, workbench))
            return
        st.selectbox(
            _("Lesson"),
            format_func=lambda name: f"{names.index(name) + 1}. {title(name, language)}",
            label_visibility="collapsed",
            width=300,
            **visitor.bound_menu(
                f"lesson-{language}", names, lesson.scenario, guarded(open_lesson)
            ),
        )
        playback_bar(LESSONS, workbench)
        go_to(_("Next lesson"), "next", at + 1)
        draw_code_shortcut()
        st.space("stretch")
        model_menu(LESSONS, workbench)
        share_menu(LESSONS, workbench)


def guide(lesson: Lesson, workbench: Workbench, is_busy: bool) -> None:
    """The lesson's text, the guess, and once its lines are played, the verdict."""
    projector, is_over = visitor.session().projector, workbench.is_finished and not is_busy
    # The projector has room for the text or for the verdict.
    draw("" if projector and is_over else text("", lesson.text, "p"), classes="lesson")
    if lesson.fix:
        switch = guarded(partial(_switch_mistake, lesson))
        is_made = not lesson.is_mended(workbench)
        st.toggle(_("Make the mistake"), **visitor.bound("mistake", is_made, switch))
    if workbench.restart_after:
        icon = ":material/power_settings_new:"
        st.button(_("Restart"), key="restart", icon=icon, on_click=guarded(LESSONS.restart))
    if workbench.position and workbench.rounds[workbench.position - 1] is None:
        draw(note("info", _("Restarted: the savers were dropped and opened again.")))
    guess = LESSONS.workspace.memory().ledger.parsed(f"guess-{lesson.scenario}", json.loads)
    guess = guess if guess in lesson.options else None
    with st.container(key=None if is_over else "first-action", gap="xsmall"):
        draw(text("", lesson.question, "b"), classes="lesson")
        if not is_over:
            _ask_for_guess(lesson, guess)
        elif not draw_verdict(lesson, workbench, guess):
            st.button(_("Start it again"), on_click=guarded(partial(open_lesson, lesson.scenario)))
    presence.at_lesson(lesson.scenario, workbench.position, guess, is_over)
    if lesson.without_code and settings.may_run_code() and not projector:
        _offer_hook(lesson, workbench)
    icon = ":material/open_in_new:"
    if not projector and st.button(_("Open in Threads"), type="tertiary", icon=icon):
        tell_kept(layout.transplant(LESSONS.workspace, HOME.workspace))
        switch_page("threads")


def code(workbench: Workbench) -> None:
    model = replace(visitor.session().model, context_window=workbench.context_window)
    labels = [_("Code of agent {n}", n=n) for n in range(1, len(workbench.columns) + 1)]
    tabs = st.container(key="code").tabs(labels if len(labels) > 1 else [_("The agent's code")])
    for tab, column in zip(tabs, workbench.columns, strict=True):
        with tab:
            try:
                file = workbench.source or "memory"
                st.code(agent_source(column, model, file, workbench.restart_after))
            except Problem as problem:
                draw(note("info", _("There is no code to copy. {cause}", cause=worded(problem))))


def _offer_hook(lesson: Lesson, workbench: Workbench) -> None:
    column = next((column for column in workbench.columns if column.origin == 0), None)
    hook = lesson.workbench(workbench.language).columns[0].code

    def offer(label: str, code: str) -> None:
        def run() -> None:
            # Read now, as an edit may have come with the click.
            if column and (latest := LESSONS.workbench()):
                keep_hook(LESSONS.workspace, latest)
                LESSONS.change(column.key, policy="code")
                LESSONS.run_code(column, code)

        st.button(label, type="tertiary", icon=":material/replay:", on_click=guarded(run))

    if column and column.has_code and column.code == hook:
        draw(text("dim", _("The hook is yours to change. Try another LIMIT, and press Run.")))
        if kept := kept_hook(LESSONS.workspace, lesson.scenario):
            offer(_("Run my earlier hook"), kept)
    elif column:
        offer(_("Run the lesson's hook"), hook)


def _ask_for_guess(lesson: Lesson, guess: str | None) -> None:
    @guarded
    def choose(option: str | None) -> None:
        ledger = LESSONS.workspace.memory().ledger
        ledger.save_document(f"guess-{lesson.scenario}", json.dumps(option))

    if visitor.session().projector:
        # Pills are walked with the arrow keys, which step here.
        for sign, (option, label) in zip(_GUESS_KEYS, lesson.options.items(), strict=False):
            st.button(
                f"`{sign}` {label}",
                key=f"guess-{sign}",
                type="primary" if option == guess else "secondary",
                on_click=partial(choose, option),
            )
    else:
        key = f"guess-{lesson.scenario}-{visitor.session().language}"
        st.pills(
            _("Your guess"),
            list(lesson.options),
            format_func=lesson.options.__getitem__,
            label_visibility="collapsed",
            **visitor.bound_choice(key, guess, choose),
        )
    draw(escape(_("Guess, then press Step or Play.")), classes="hint")


def _keys(lesson: Lesson, workbench: Workbench) -> Iterator[Key]:
    if not workbench.is_finished:
        *others, last = _GUESS_KEYS[: len(lesson.options)]
        yield from (letter(sign, f"guess-{sign}") for sign in others)
        yield letter(last, f"guess-{last}", _("guess"))
    if lesson.fix:
        yield letter("M", "mistake", _("mistake"))
    if workbench.restart_after:
        yield letter("R", "restart", _("restart"))
    yield Key("Backspace", "Backspace", widget("previous"), _("previous lesson"))
    yield Key("Enter", "Enter", widget("next"), _("next lesson"))


def _switch_mistake(lesson: Lesson, on: bool) -> None:
    workbench = lesson.workbench(visitor.session().language, mended=not on)
    LESSONS.open(workbench, len(workbench.rounds))
