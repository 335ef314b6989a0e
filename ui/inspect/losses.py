"""The audit: its list of losses, and what the open step lost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from threadglass.agent.analysis.audit.losses import Audit, Loss
from threadglass.agent.analysis.audit.ranking import ListedLoss, LossList
from threadglass.agent.inspection.thread import Spot

from .. import visitor
from ..explanations import doubt_texts
from ..findings import VALUES_OF_A_STEP, loss_row, step_loss
from ..language import _, ngettext, number
from ..markup import tag, text
from ..visitor import Selection
from .paging import Pages
from .results import ResultCache
from .source import LOSS_PAGES, LOSSES, VALUE_PAGES, Inspection

_LOSSES_ON_A_PAGE = 50


def open_clicked_loss(inspection: Inspection, losses: LossList) -> None:
    clicked = visitor.session().selections.pop(LOSSES, Selection()).step
    if listed := (losses.get(clicked) if clicked else None):
        loss = listed.loss
        inspection.open_step(listed.thread, Spot(loss.subgraph, loss.place.checkpoint))
        inspection.focus.lost_value = loss.values[0]


def audit_panel(results: ResultCache, thread_count: int) -> str:
    audits, losses = results.audits, results.losses
    totals = [found.total for thread in audits if (found := losses.threads.get(thread))]
    doubts = Counter(doubt for audit in audits.values() for doubt in audit.doubts)
    pages = Pages(LOSS_PAGES, sum(totals), _LOSSES_ON_A_PAGE)
    shown = pages.shown()
    headline = text("headline", _headline(len(totals), audits, thread_count), "b")
    caveats = text("dim", " ".join(doubt_texts(doubts)))
    head = tag("div", "route", headline, caveats, pages.buttons(shown))
    if not totals:
        is_unchecked = any(audit.is_unchecked for audit in audits.values())
        return tag("div", "audit warning" if is_unchecked else "audit", head)
    listed = filter(None, map(losses.get, losses.page(audits, shown)))
    return tag("div", "audit removed", head, tag("div", "rows", map(_row, listed)))


def _headline(losing: int, audits: Mapping[str, Audit], thread_count: int) -> str:
    parts, audited = [], len(audits)
    if losing:
        lost = ngettext(
            "Values were lost in {losing} of {n} thread",
            "Values were lost in {losing} of {n} threads",
            audited,
            losing=number(losing),
        )
        parts.append(f"✕ {lost}")
    elif unchecked := sum(1 for audit in audits.values() if audit.is_unchecked):
        doubt = ngettext(
            "Could not check {unchecked} of {n} thread",
            "Could not check {unchecked} of {n} threads",
            audited,
            unchecked=number(unchecked),
        )
        parts.append(f"? {doubt}")
    elif audited:
        parts.append(
            ngettext("No loss found in {n} thread", "No loss found in {n} threads", audited)
        )
    if audited < thread_count:
        parts.append(_("{n} more to read…", n=number(thread_count - audited)))
    return " · ".join(parts)


def _row(listed: ListedLoss) -> str:
    return loss_row(LOSSES, Selection(step=listed.id), listed.loss, listed.thread)


def shown_values(loss: Loss) -> Sequence[str]:
    """Return as many of the open step's lost values as the page lists and marks."""
    shown = _value_pages(loss).shown()
    return loss.values[shown.start : shown.stop]


def step_losses(losses: Sequence[Loss]) -> Iterator[str]:
    """Yield what the open step lost, and why."""
    for loss in losses:
        pages = _value_pages(loss)
        yield step_loss(loss, shown_values(loss), pages.buttons(pages.shown()))


def _value_pages(loss: Loss) -> Pages:
    return Pages(VALUE_PAGES, len(loss.values), VALUES_OF_A_STEP)
