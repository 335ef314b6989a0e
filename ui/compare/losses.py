"""What one policy lost, and the step that lost it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import streamlit as st

from threadglass.agent.compare.caveats import conversation_name
from threadglass.agent.compare.jobs import (
    Results,
    can_open_in_server,
    open_loss,
    open_loss_in_worker,
)
from threadglass.agent.compare.scores import LostValue, Score
from threadglass.agent.compare.steps import LossSteps
from threadglass.agent.problems import Problem, Sentence
from threadglass.agent.scratch import ScratchFolder
from threadglass.agent.worker import Job

from .. import visitor
from ..language import _, number, worded
from ..markup import draw, escape, link, note, tag, text
from ..steps import step_browser
from ..visitor import Selection
from .choices import Choices
from .progress import draw_progress, explain_end

PAGE = 100

# All visitors share the sample's results, and so they share its replays too.
_open_sample_loss = cache(open_loss)


@dataclass
class _OpenLoss:
    """The loss that this tab shows. It has either its `steps`, or a `job` that finds them."""

    key: tuple[Results, int, LostValue] | None = None
    steps: LossSteps | None = None
    job: Job[Sequence[LossSteps]] | None = None
    folder: ScratchFolder | None = None


def draw_losses(choices: Choices, slot: int) -> None:
    """List the losses of policy number `slot`, and open the chosen one."""
    score = choices.results.scores[slot]
    if score.failed and score.retention < 1:
        said = _("What was to be kept after a failure counts as lost, and is not listed.")
        draw(note("info", said))
    if not score.losses:
        close_loss()
        if score.is_sound and score.has_checks and (score.is_tested or not score.policy.rules):
            draw(note("success", _("It lost nothing that was needed, watched or probed.")))
        return
    selection = visitor.selection("losses")
    # A file's middleware may call a model of its own, so only a click runs it again.
    chosen = None if score.policy.has_file else 0
    if selection.choice == str(score.policy) and selection.step in range(len(score.losses)):
        chosen = selection.step
    side, main = st.columns([1, 4])
    with side:
        draw(_list(score, choices.results.dataset.names, chosen), classes="losses")
    if chosen is not None:
        with main:
            _draw_loss(choices, slot, score.losses[chosen])


def close_loss() -> None:
    """Forget the open loss, and end its job if it has one."""
    opened = visitor.page_state(_OpenLoss)
    if opened.job:
        opened.job.cancel()
    opened.key = opened.steps = opened.job = opened.folder = None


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


def _where(loss: LostValue, names: Sequence[str]) -> str:
    name = conversation_name(names[loss.conversation])
    if isinstance(name, Sentence):
        name = worded(name)
    if not loss.ask:
        return _("{name}, call {n}", name=name, n=loss.call + 1)
    question = loss.ask[:200]
    return f"{name}: {question}" if len(names) > 1 else question


def _draw_loss(choices: Choices, slot: int, loss: LostValue) -> None:
    opened, results = visitor.page_state(_OpenLoss), choices.results
    if opened.key != (results, slot, loss):
        visitor.session().selections.pop("loss-step", None)
        close_loss()
        if can_open_in_server(results, slot, loss):
            replay = open_loss if choices.own else _open_sample_loss
            try:
                opened.steps = replay(results, slot, loss)
            except Problem as problem:
                draw(note("error", problem))
                return
        else:
            opened.folder = ScratchFolder()
            opened.job = open_loss_in_worker(opened.folder.path, results, slot, loss)
        opened.key = (results, slot, loss)

    job = opened.job
    if opened.steps:
        draw(_browser(opened.steps, loss))
    elif job and not job.poll():
        draw_progress(job, "cancel-loss", _("Finding the step that lost it…"))
    elif job and job.result:
        draw(_browser(job.result[0], loss))
    elif job:
        explain_end(job)
        st.button(_("Retry"), on_click=close_loss)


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
