"""The parts of the lessons page."""

from dataclasses import dataclass, field, replace
from functools import partial

import streamlit as st

from agent.scenarios import player
from agent.scenarios.bench import Bench
from agent.scenarios.outcome import outcomes
from agent.scenarios.snippet import agent_source

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, note, tag, text
from ..model_form import model_menu
from ..sharing import current_bench, leave_projector, projector_title, share_menu
from ..shell import page_file
from ..stage import HOME, LESSONS, tell_kept
from ..transport import transport
from .lesson import Lesson
from .path import lessons, title


@dataclass
class _Guesses:
    by_lesson: dict[str, int | None] = field(default_factory=dict)


def current_lesson() -> tuple[Lesson, Bench]:
    path = lessons()
    asked = st.query_params.pop("lesson", None)
    first = asked if asked in path else next(iter(path))
    bench = current_bench(LESSONS, first, played=False)
    if bench.source not in path or (asked in path and asked != bench.source):
        _open(first)
        bench = current_bench(LESSONS, first, played=False)
    return path[bench.source or first], bench


def toolbar(lesson: Lesson, bench: Bench) -> None:
    language, names = visitor.session().language, list(lessons())
    following = names[names.index(lesson.scenario) + 1 :]
    projector = visitor.session().projector
    with st.container(
        key="toolbar",
        horizontal=True,
        vertical_alignment="center",
        gap="xsmall",
        wrap=not projector,
    ):
        if projector:
            projector_title(f"{names.index(lesson.scenario) + 1}. {bench.title}")
        else:
            st.selectbox(
                _("Lesson"),
                format_func=lambda name: f"{names.index(name) + 1}. {title(name, language)}",
                label_visibility="collapsed",
                width=300,
                **visitor.bound_menu(f"lesson-{language}", names, lesson.scenario, guarded(_open)),
            )
        transport(LESSONS, bench)
        st.button(
            _("Next lesson"),
            key="next",
            disabled=not following,
            on_click=guarded(lambda: _open(following[0])),
        )
        if projector:
            leave_projector()
        else:
            st.space("stretch")
            model_menu(LESSONS, bench)
            share_menu(LESSONS, bench)


def guide(lesson: Lesson, bench: Bench, is_busy: bool) -> None:
    """The lesson's text, the guess, and once its lines are played, the reveal."""
    projector, is_over = visitor.session().projector, bench.is_finished and not is_busy
    guesses = visitor.page_state(_Guesses).by_lesson
    guess = guesses.get(lesson.scenario)
    draw(text("", lesson.text, "p"), classes="lesson")
    is_fixed = bool(lesson.fix) and all(
        getattr(bench.seats[-1], name) == value for name, value in lesson.fix.items()
    )
    if lesson.fix:
        switch = guarded(partial(_switch_mistake, lesson))
        st.toggle(_("Make the mistake"), **visitor.bound("mistake", not is_fixed, switch))
    if bench.restart_after and not projector:
        st.button(
            _("Restart"), icon=":material/power_settings_new:", on_click=guarded(LESSONS.restart)
        )
    if bench.position and bench.beats[bench.position - 1] is None:
        draw(note("info", _("Restarted: the savers were dropped and opened again.")))
    draw(text("", lesson.question, "b"), classes="lesson")
    if not is_over:
        st.pills(
            _("Your guess"),
            range(len(lesson.options)),
            format_func=lesson.options.__getitem__,
            label_visibility="collapsed",
            **visitor.bound_choice(
                f"guess-{lesson.scenario}-{visitor.session().language}",
                guess,
                partial(guesses.__setitem__, lesson.scenario),
            ),
        )
        st.caption(_("Guess, then press Step or Play."))
    else:
        _reveal(lesson, bench, None if is_fixed else guess)
    if not projector and st.button(
        _("Open in Threads"), type="tertiary", icon=":material/open_in_new:"
    ):
        tell_kept(player.transplant(LESSONS.workspace, HOME.workspace))
        st.switch_page(page_file("threads"))


def code(bench: Bench) -> None:
    model = replace(visitor.session().model, context_window=bench.context_window)
    labels = [_("Code of agent {n}", n=n) for n in range(1, len(bench.seats) + 1)]
    for tab, seat in zip(
        st.tabs(labels if len(labels) > 1 else [_("The agent's code")]), bench.seats, strict=True
    ):
        tab.code(agent_source(seat, model, bench.source or "memory"))


def _reveal(lesson: Lesson, bench: Bench, guess: int | None) -> None:
    played = outcomes(LESSONS.workspace, bench)
    if played is None:
        draw(note("info", _("The lesson's threads have changed, so there is nothing to reveal.")))
        st.button(_("Start it again"), on_click=guarded(partial(_open, lesson.scenario)))
        return
    reveal = lesson.reveal(*played)
    findings = list(reveal.findings)
    if any(user.went_off_script for user in played):
        findings.append(
            _("Your own lines are not listed here, but they may have changed the result.")
        )
    verdict = _("None of the options came true.")
    if reveal.right is not None:
        verdict = lesson.options[reveal.right]
    if guess is not None and guess == reveal.right:
        verdict += " — " + _("you guessed it")
    elif guess is not None:
        verdict += " — " + _("your guess was “{guess}”", guess=lesson.options[guess])
    draw(
        text("verdict", verdict, "div"),
        reveal.chart,
        tag("ul", "", (text("", finding, "li") for finding in findings)),
        text("moral", lesson.moral, "p"),
        classes="reveal",
    )


def _open(scenario: str) -> None:
    LESSONS.open(Bench.named(scenario, visitor.session().language))


def _switch_mistake(lesson: Lesson, on: bool) -> None:
    bench = Bench.named(lesson.scenario, visitor.session().language)
    if not on:
        bench.change(bench.seats[-1].key, **lesson.fix)
    LESSONS.open(bench, len(bench.beats))
