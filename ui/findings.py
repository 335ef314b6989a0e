"""The verdict on a fact, and an audit's losses. Inspect and the report both draw them."""

from collections.abc import Iterable, Sequence

from threadglass.agent.analysis.audit.losses import Loss
from threadglass.agent.analysis.reasons import Place
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.inspection.calls import subgraph_name

from .explanations import reason_text, standing
from .language import _, ngettext, number
from .markup import Target, link, tag, text
from .selection import Selection
from .steps import node_name

VALUES_IN_A_ROW = 6
VALUES_OF_A_STEP = 200
_NAME_CHARS = 200


def fact_verdict(fact: str, trace: Trace, story: Sequence[str], jumps: Iterable[str]) -> str:
    """Return the fact's status above its story. `jumps` come from `jump_link`."""
    kind, label = standing(trace)
    sign, _space, status = label.partition(" ")
    return finding(kind, f"{sign} {fact}: {status}", story, jumps, status=trace.status)


def finding(
    kind: str,
    headline: str,
    story: Sequence[str],
    jumps: Iterable[str] = (),
    status: str | None = None,
) -> str:
    head = tag("div", "route", text("headline", headline, "b"), jumps)
    return tag("div", f"finding {kind}", head, text("", " ".join(story), "div"), data_status=status)


def jump_places(trace: Trace) -> dict[str, Place]:
    """Return the steps that a verdict leads to, by the names that `jump_link` takes."""
    places = {
        "entered": trace.entered,
        "first_loss": trace.first_loss if trace.first_loss != trace.loss else None,
        "loss": trace.loss,
        "inner_loss": trace.inner_loss,
        "ignored": trace.ignored,
    }
    return {name: place for name, place in places.items() if place}


def jump_link(target: Target, selection: Selection, name: str) -> str:
    labels = {
        "entered": _("Entry"),
        "first_loss": _("First loss"),
        "loss": _("Loss"),
        "inner_loss": _("Open the run that lost it"),
        "ignored": _("Answer"),
    }
    return link(target, selection, "chip", text("", labels[name], "u"), " →")


def loss_row(target: Target, selection: Selection, loss: Loss, thread: str) -> str:
    """Return a line of an audit's list. An empty `thread` is not named."""
    values = [text("", value, "mark") for value in loss.values[:VALUES_IN_A_ROW]]
    if more := len(loss.values) - len(values):
        values.append(text("dim", f"+{number(more)}"))
    return link(
        target,
        selection,
        "lead",
        text("where", thread[:_NAME_CHARS], "b") if thread else "",
        text("dim", _("Turn {turn}", turn=loss.place.turn)),
        tag("span", "values", values),
        text("fact lost", _("asked again")) if loss.asked else "",
        text("dim why", _cause(loss)),
    )


def step_loss(loss: Loss, shown: Sequence[str], paging: str) -> str:
    """Return what a step lost, and why. `shown` are the values to list, and `paging` is HTML."""
    count = ngettext("{n} value lost here", "{n} values lost here", len(loss.values))
    head = text("", f"✕ {count}", "b") + text("why", _cause(loss))
    values = tag("div", "values", (text("", value, "mark") for value in shown))
    return tag("div", "step-loss removed", head, paging, values)


def _cause(loss: Loss) -> str:
    node = node_name(loss.place.node)[:_NAME_CHARS] if loss.place.node else _("an unknown node")
    if loss.subgraph:
        node = f"{subgraph_name(loss.subgraph)} › {node}"
    return f"{node}: {reason_text(loss.reason)}"
