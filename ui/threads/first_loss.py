"""The First loss button: a watched fact's first loss in each column, or else the audit's worst."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from threadglass.agent.analysis.audit.doubts import Doubt
from threadglass.agent.analysis.audit.losses import Loss, audit_thread
from threadglass.agent.analysis.audit.ranking import rank
from threadglass.agent.analysis.reasons import Place
from threadglass.agent.workspace.columns.view import view_thread
from threadglass.agent.workspace.columns.workbench import Column, Workbench

from .. import visitor
from ..explanations import doubt_texts, inner_loss_text, loss_text
from ..language import _, number
from ..visitor import Selection
from .controls import HOME
from .thread_panel import column_with

_NAMED_VALUES = 6
# The step of such a loss does not show the fact.
_UNSEEN = ("abandoned_branch", "provider_edited")


class _Found(NamedTuple):
    place: Place
    notice: str = ""
    """What was lost, unless the column's own chip and step show that."""


def show_first_loss() -> None:
    workbench = HOME.workbench() or Workbench(columns=[])
    doubts: Counter[Doubt] = Counter()
    found: list[tuple[Column, _Found]] = []
    is_unchecked = False
    for column in workbench.columns:
        memory = HOME.workspace.memory(column.memory)
        if watched := _watched_loss(column):
            found.append((column, watched))
        elif memory.checkpoints:
            audit = audit_thread(memory.history(), column.thread)
            doubts.update(audit.doubts)
            is_unchecked = is_unchecked or audit.is_unchecked
            if audit.losses:
                found.append((column, _worst(column.thread, audit.losses)))

    # A column's own loss comes later, and so wins over a step that another column points to.
    for column, (place, _notice) in sorted(found, key=lambda pair: not pair[1].place.other_thread):
        if target := column_with(workbench, column, place):
            visitor.session().selections[target.key] = Selection(
                place.turn, choice=place.checkpoint
            )
    for notice in dict.fromkeys(f"{c.thread} · {loss.notice}" for c, loss in found if loss.notice):
        visitor.tell("warning", notice)
    if not found:
        if is_unchecked:
            said = _("No watched fact is lost, but the audit could not check every thread.")
        else:
            said = _("No watched fact is lost, and the audit found no other loss.")
        visitor.tell("warning" if is_unchecked else "info", " ".join([said, *doubt_texts(doubts)]))


def _watched_loss(column: Column) -> _Found | None:
    view = view_thread(HOME.workspace, column.memory, column.thread, None, column.watch)
    losses = []
    for fact, trace in view.traces.items():
        if trace.is_kept_for_recall:
            continue  # The audit tells whether a call then lacked it.
        if inner := trace.inner_loss:
            losses.append(_Found(inner, f"{fact}. {inner_loss_text(inner)}"))
        if first := trace.first_loss:
            is_elsewhere = bool(first.other_thread or trace.subgraph)
            notice = ""
            if first == trace.loss and trace.reason and (is_elsewhere or trace.reason in _UNSEEN):
                notice = f"{fact}. {loss_text(first, trace.reason)}"
            losses.append(_Found(first, notice))
    return min(losses, key=lambda loss: loss.place.checkpoint, default=None)


def _worst(thread: str, losses: Sequence[Loss]) -> _Found:
    """Return the loss that Inspect opens first."""
    loss = min(losses, key=lambda loss: rank(thread, loss))
    values = ", ".join(loss.values[:_NAMED_VALUES])
    if len(loss.values) > _NAMED_VALUES:
        values += f" +{number(len(loss.values) - _NAMED_VALUES)}"
    notice = f"{values}. {loss_text(loss.place, loss.reason)}"
    if loss.subgraph:
        notice += " " + _("That step is in a subgraph, which Inspect opens.")
    return _Found(loss.place, notice)
