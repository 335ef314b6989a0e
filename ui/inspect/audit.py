"""With no fact to trace: the values that steps lost, by the middleware that lost them."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from threadglass.agent.analysis.audit.losses import Audit, Loss, audit_thread
from threadglass.agent.checkpoints.keeper import TooLarge
from threadglass.agent.checkpoints.reader import History

from ..explanations import reason_text
from ..language import _, ngettext, number
from ..markup import link, tag, text
from ..messages import left_out
from ..steps import node_name
from ..visitor import Selection

SLICE_SECONDS = 1.0
LONG_STEPS = 200
NAME_CHARS = 200
_KEPT_LOSSES = 20
_KEPT_VALUES = 6
_SHOWN_GROUPS = 10
_SHOWN_ROWS = 30


@dataclass(frozen=True, slots=True)
class Audited:
    """As little of a thread's audit as the page shows, since there may be thousands."""

    head: str
    audit: Audit
    steps_by_node: Counter[str | None]
    more_values: tuple[int, ...] = ()

    @property
    def harm(self) -> tuple[bool, bool, int]:
        return self.audit.losses[0].harm if self.audit.losses else (False, False, 0)


def audit_some(
    known: dict[str, Audited], history: History, heads: Mapping[str, str], *, long_too: bool
) -> dict[str, Audited]:
    """For a moment only: the page runs again for the rest, and stays usable meanwhile."""
    deadline = time.monotonic() + SLICE_SECONDS
    for thread, head in heads.items():
        is_due = (thread not in known or known[thread].head != head) and time.monotonic() < deadline
        if is_due and (long_too or history.length(thread) < LONG_STEPS):
            try:
                audit = audit_thread(history, thread)
            except TooLarge:
                history.keeper.clear()
                audit = Audit(has_gaps=True)
            kept = audit.losses[:_KEPT_LOSSES]
            known[thread] = Audited(
                head,
                replace(audit, losses=[replace(x, values=x.values[:_KEPT_VALUES]) for x in kept]),
                Counter(loss.place.node for loss in audit.losses),
                tuple(len(loss.values[_KEPT_VALUES:]) for loss in kept),
            )
    return {t: known[t] for t, head in heads.items() if t in known and known[t].head == head}


def badge(audited: Audited) -> str:
    if not audited.audit.losses:
        return ""
    if audited.audit.losses[0].asked:
        return text("fact lost", "✕ " + _("asked again"))
    return text("fact removed", ngettext("{n} loss", "{n} losses", audited.steps_by_node.total()))


def thread_handle(thread: str) -> str:
    """What a click sends back. A stranger's thread id can be of any length."""
    return thread if len(thread) <= NAME_CHARS else str(hash(thread))


def audit_panel(target: str, audits: Mapping[str, Audited], threads: int) -> str:
    losing = sum(bool(audited.audit.losses) for audited in audits.values())
    if losing:
        headline = "✕ " + ngettext(
            "Values were lost in {losing} of {n} thread",
            "Values were lost in {losing} of {n} threads",
            len(audits),
            losing=number(losing),
        )
    else:
        headline = ngettext(
            "No loss found in {n} thread", "No loss found in {n} threads", len(audits)
        )
    if len(audits) < threads:
        headline = (headline + " · ") * bool(audits) + _(
            "{n} more to read…", n=number(threads - len(audits))
        )
    caveats = []
    if blind := sum(audited.audit.is_blind for audited in audits.values()):
        caveats.append(
            _(
                "In {n}, what was sent is unknown, so more may be hidden. CallRecorder records it.",
                n=number(blind),
            )
        )
    if gaps := sum(audited.audit.has_gaps for audited in audits.values()):
        caveats.append(_("In {n}, some steps could not be read.", n=number(gaps)))
    head = tag("div", "route", text("headline", headline, "b"), text("dim", " ".join(caveats)))
    groups = tag("div", "groups", _groups(target, audits)) if losing else ""
    return tag("div", "audit removed" if losing else "audit", head, groups)


def _groups(target: str, audits: Mapping[str, Audited]) -> Iterator[str]:
    totals: Counter[str | None] = Counter()
    for audited in audits.values():
        totals.update(audited.steps_by_node)
    rows = [(t, at, loss) for t, a in audits.items() for at, loss in enumerate(a.audit.losses)]
    by_node: dict[str | None, list[tuple[str, int, Loss]]] = {}
    for row in sorted(rows, key=lambda row: row[2].harm, reverse=True):
        by_node.setdefault(row[2].place.node, []).append(row)
    # The groups share the room of six rows, so that a third is not out of sight.
    style = f"--rows:{max(6 // len(by_node), 1)}"
    for node, found in list(by_node.items())[:_SHOWN_GROUPS]:
        name = text("", node_name(node)[:NAME_CHARS] if node else _("an unknown node"), "b")
        count = text("dim", ngettext("{n} step", "{n} steps", totals[node]))
        shown = [_row(target, audits[t], t, at, loss) for t, at, loss in found[:_SHOWN_ROWS]]
        more = left_out(totals[node] - len(shown))
        yield tag(
            "div",
            "group",
            tag("div", "culprit", name, count),
            tag("div", "rows", shown, more, style=style),
        )


def _row(target: str, audited: Audited, thread: str, at: int, loss: Loss) -> str:
    values = [text("", value, "mark") for value in loss.values]
    values += [text("dim", f"+{number(more)}") for more in audited.more_values[at : at + 1] if more]
    return link(
        target,
        Selection(step=at, choice=thread_handle(thread)),
        "lead",
        text("where", thread[:NAME_CHARS], "b"),
        text("dim", _("Turn {turn}", turn=loss.place.turn)),
        tag("span", "values", values),
        text("fact lost", _("asked again")) if loss.asked else "",
        text("dim why", reason_text(loss.reason)),
    )
