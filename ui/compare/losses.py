"""What one policy lost, and the step that lost it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import streamlit as st

from threadglass.agent.compare.background import Comparison, Opening
from threadglass.agent.compare.choice import retention
from threadglass.agent.compare.scores import Loss, Score
from threadglass.agent.compare.steps import Scene
from threadglass.agent.problems import Problem

from .. import shell, visitor
from ..language import _, number
from ..markup import draw, escape, link, note, tag, text
from ..steps import pager, step_panel, strip
from ..visitor import Selection
from .choices import Choices
from .progress import await_replay, tell_end
from .results import conversation_name

PAGE = 100
_NEAR = 6
# A short replay is painted once, with no bar before it.
_PATIENCE_SECONDS = 0.4


@dataclass
class _Opened:
    last: Opening | None = None


def losses(choices: Choices, score: Score, slot: int) -> None:
    if score.failed and retention(score) < 1:
        said = _("What was to be kept after a failure counts as lost, and is not listed.")
        draw(note("info", said))
    if not score.losses:
        close_loss()
        if score.is_sound and score.has_checks and not score.is_idle:
            draw(note("success", _("It lost nothing that was needed, watched or probed.")))
        return
    selection = visitor.selection("losses")
    # A file's middleware may call a model of its own, so only a click runs it again.
    at = None if score.policy.has_file else 0
    if selection.choice == str(score.policy) and selection.step in range(len(score.losses)):
        at = selection.step
    side, main = st.columns([1, 4])
    with side:
        draw(_list(choices.shown, score, at), classes="losses")
    if at is not None:
        with main:
            _open(choices, slot, score.losses[at])


def _list(comparison: Comparison, score: Score, shown: int | None) -> Iterator[str]:
    count, first = len(score.losses), (shown or 0) // PAGE * PAGE
    end = min(first + PAGE, count)

    def selection(at: int) -> Selection:
        return Selection(step=at, choice=str(score.policy))

    def turn(sign: str, pages: int, label: str) -> str:
        start = min(max(first + pages * PAGE, 0), (count - 1) // PAGE * PAGE)
        return link(
            "losses", None if start == first else selection(start), "", sign, aria_label=label
        )

    yield text("dim", _("Losses: {n}", n=number(count)), "div")
    if count > PAGE:
        # Jumps of a tenth of the list keep any page of 100,000 losses within reach.
        jump = max(count // PAGE // 10, 10)
        yield tag(
            "div",
            "pager",
            turn("«", -jump, _("Much earlier losses")),
            turn("‹", -1, _("Earlier losses")),
            text("", f"{number(first + 1)}–{number(end)}", "b"),
            turn("›", 1, _("Later losses")),
            turn("»", jump, _("Much later losses")),
        )
    entries = []
    for at in range(first, end):
        loss = score.losses[at]
        name = conversation_name(comparison, loss.conversation)
        where = _("{name}, call {n}", name=name, n=loss.call + 1)
        if loss.ask:
            where = f"{name}: " * (score.conversations > 1) + loss.ask[:200]
        place = text("dim", where, "small")
        pressed = str(at == shown).lower()
        value = text("", loss.value, "b")
        entries.append(link("losses", selection(at), "entry", value, place, aria_pressed=pressed))
    yield tag("div", "entries", entries)


def _open(choices: Choices, slot: int, loss: Loss) -> None:
    opened, comparison = visitor.page_state(_Opened), choices.shown
    opening = opened.last
    if not opening or (opening.comparison, opening.slot, opening.loss) != (comparison, slot, loss):
        visitor.session().selections.pop("loss-step", None)
        close_loss()
        try:
            opening = (_start if choices.own else _sample_opening)(comparison, slot, loss)
        except Problem:
            draw(note("info", _("Waiting for another comparison to finish…")))
            shell.keep_refreshing(2)
            return
        opened.last = opening
    opening.looked_at = time.monotonic()
    if opening.is_running:
        await_replay(opening, "cancel-loss")
    elif opening.scene:
        draw(_browser(opening.scene, loss))
    else:
        tell_end(opening)
        st.button(_("Retry"), on_click=partial(setattr, opened, "last", None))


def close_loss() -> None:
    """Give back its memory, and its place among the replays."""
    opened = visitor.page_state(_Opened)
    if opened.last and opened.last.is_running:
        opened.last.cancel()
        opened.last.finished.wait(_PATIENCE_SECONDS)
    opened.last = None


def _start(comparison: Comparison, slot: int, loss: Loss) -> Opening:
    opening = Opening(comparison, slot, loss, choice=comparison.choice)
    opening.start()
    opening.finished.wait(_PATIENCE_SECONDS)
    return opening


@cache
def _sample_opening(comparison: Comparison, slot: int, loss: Loss) -> Opening:
    """Once for all visitors, so that a whole room can look while the replays are taken."""
    opening = Opening(comparison, slot, loss, choice=comparison.choice)
    opening.run()
    return opening


def _browser(scene: Scene, loss: Loss) -> Iterator[str]:
    steps, selection = scene.steps, visitor.selection("loss-step")
    at = selection.step if selection.step in range(len(steps)) else scene.cause
    assert at is not None
    turn = steps[at].turn
    near = [n for n, step in enumerate(steps) if step.turn == turn and abs(n - at) <= _NEAR]
    earlier = Selection(step=near[0] - 1) if near[0] else None
    later = Selection(step=near[-1] + 1) if near[-1] + 1 < len(steps) else None
    selections = [Selection(step=n) for n in near]
    chips = strip("loss-step", [steps[n] for n in near], selections, near.index(at))
    turns = pager("loss-step", turn, scene.turns, earlier, later)
    probe = Selection(step=len(steps) - 1, choice="sent")
    to_probe = link("loss-step", probe, "chip", escape(_("The probe's call"))) if loss.ask else ""
    yield tag("div", "route", turns, chips, to_probe)
    yield step_panel("loss-step", replace(selection, step=at), steps[at], [loss.value])
