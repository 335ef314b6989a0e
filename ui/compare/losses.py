"""What one policy lost, and the step that lost it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import streamlit as st

from threadglass.agent.compare.caveats import conversation_name
from threadglass.agent.compare.jobs import can_open_in_server, open_loss
from threadglass.agent.compare.scores import LostValue, Score
from threadglass.agent.compare.steps import LossSteps
from threadglass.agent.problems import Sentence

from .. import visitor
from ..drawing import draw
from ..language import _, number, worded
from ..markup import escape, link, note, tag, text
from ..steps import step_browser
from ..visitor import Selection
from .choices import Choices
from .replays import close_replay, replayed

PAGE = 100

# All visitors share the sample's results, and so they share its replays too.
_open_sample_loss = cache(open_loss)


def draw_losses(choices: Choices, slot: int, *, is_contrast: bool) -> None:
    """List the losses of policy number `slot`, and open the chosen one."""
    score = choices.results.scores[slot]
    if score.failed and score.retention < 1:
        said = _("What was to be kept after a failure counts as lost, and is not listed.")
        draw(note("info", said))
    if not score.losses:
        close_replay()
        if score.is_sound and score.has_checks and (score.is_tested or not score.policy.rules):
            draw(note("success", _("It lost nothing that was needed, watched or probed.")))
        return
    selection = visitor.selection("losses")
    # A file's middleware may call a model of its own, so only a click runs it again.
    chosen = None if score.policy.has_file else 0
    if selection.choice == str(score.policy) and selection.step in range(len(score.losses)):
        chosen = selection.step
    side, main = st.columns([1, 4])
    contrast = ""
    if is_contrast:
        contrast = note(
            "warning", _("For contrast, this is what {policy} lost:", policy=score.policy)
        )
    with side:
        draw(contrast, _list(score, choices.results.dataset.names, chosen), classes="losses")
    if chosen is not None:
        with main:
            _draw_loss(choices, slot, score.losses[chosen])


def _list(score: Score, names: Sequence[str], chosen: int | None) -> Iterator[str]:
    count = len(score.losses)
    first = (chosen or 0) // PAGE * PAGE
    yield text("dim", _("Losses: {n}", n=number(count)), "div")
    if count > PAGE:
        yield _pager(score, first)
    entries = []
    for at in range(first, min(first + PAGE, count)):
        loss = score.losses[at]
        value = text("", loss.value, "b")
        where = text("dim", _where(loss, names), "small")
        selection = Selection(step=at, choice=str(score.policy))
        pressed = str(at == chosen).lower()
        entries.append(link("losses", selection, "entry", value, where, aria_pressed=pressed))
    yield tag("div", "entries", entries)


def _pager(score: Score, first: int) -> str:
    count = len(score.losses)
    last_page = (count - 1) // PAGE * PAGE

    def button(sign: str, pages: int, label: str) -> str:
        start = min(max(first + pages * PAGE, 0), last_page)
        selection = None if start == first else Selection(step=start, choice=str(score.policy))
        return link("losses", selection, "", sign, aria_label=label)

    # Jumps of a tenth of the list keep any page of 100,000 losses within reach.
    jump = max(count // PAGE // 10, 10)
    return tag(
        "div",
        "pager",
        button("«", -jump, _("Much earlier losses")),
        button("‹", -1, _("Earlier losses")),
        text("", f"{number(first + 1)}–{number(min(first + PAGE, count))}", "b"),
        button("›", 1, _("Later losses")),
        button("»", jump, _("Much later losses")),
    )


def name_of_conversation(name: str) -> str:
    shown = conversation_name(name)
    return worded(shown) if isinstance(shown, Sentence) else shown


def _where(loss: LostValue, names: Sequence[str]) -> str:
    name = name_of_conversation(names[loss.conversation])
    if not loss.ask:
        return _("{name}, call {n}", name=name, n=loss.call + 1)
    question = loss.ask[:200]
    return f"{name}: {question}" if len(names) > 1 else question


def _draw_loss(choices: Choices, slot: int, loss: LostValue) -> None:
    results = choices.results
    in_server = can_open_in_server(results, slot, loss.conversation)
    opener = _open_sample_loss if in_server and not choices.own else open_loss
    waiting = _("Finding the step that lost it…")
    if steps := replayed(opener, results, slot, loss, in_server=in_server, waiting=waiting):
        draw(_browser(steps, loss))


def _browser(found: LossSteps, loss: LostValue) -> Iterator[str]:
    selection = visitor.selection("loss-step")
    if selection.step not in range(len(found.steps)):
        selection = replace(selection, step=found.cause)
    if loss.ask:
        probe = Selection(step=len(found.steps) - 1, choice="sent")
        yield link("loss-step", probe, "chip to-probe", escape(_("The probe's call")))
    yield from step_browser(
        "loss-step", found.steps, selection, [loss.value], last_turn=found.turns
    )
