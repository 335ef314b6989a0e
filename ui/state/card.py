"""Pictures of one step of the ticket graph: where it is, and what it did to the card."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.graph import END

from threadglass.agent.classroom.tickets.graph import edges
from threadglass.agent.values import INPUT_NODE, Step

from ..language import _
from ..markup import escape, tag, text
from ..messages import prose
from ..printed import printed_note
from ..steps import value_text


def graph_picture(step: Step, own_node: str | None) -> str:
    order = list(dict.fromkeys(node for edge in edges(own_node) for node in edge[:2]))
    labels = {INPUT_NODE: "START", END: "END"}
    parts = []
    for row, node in enumerate(order):
        current = "step" if node in step.nodes else None
        place = f"grid-row:{2 * row + 1}"
        classes = "vertex own" if node == own_node else "vertex"
        name = escape(labels.get(node, node))
        parts.append(tag("div", classes, name, style=place, aria_current=current))
    for source, target, verdict in edges(own_node):
        start, end = order.index(source), order.index(target)
        is_next = source in step.nodes and target in (step.next_nodes or (END,))
        classes = ("edge" if end > start else "loop") + " next" * is_next
        rows = f"{2 * start + 2}" if end > start else f"{2 * end + 1} / {2 * start + 2}"
        if is_next and verdict and verdict != step.fields_after.get("verdict"):
            verdict = _("no tries left")
        label = f"↓ {verdict or ''}" if end > start else f"↑ {verdict}"
        parts.append(tag("div", classes, escape(label), style=f"grid-row:{rows}"))
    return "".join(parts)


def cards(step: Step, fields: Sequence[str]) -> list[str]:
    return [*heads(step), *(cell for name in fields for cell in row(step, name, name))]


def heads(step: Step) -> list[str]:
    titles = (
        _("Card before"),
        _("The input") if INPUT_NODE in step.nodes else _("{node} returned", node=step.nodes[0]),
        _("Card after"),
    )
    return [tag("div", "", "")] + [text("head", title, "b") for title in titles]


def row(step: Step, name: str, label: str) -> list[str]:
    update = {write.field: write.value for write in step.returned}
    short = 110 if name in update else 30
    return [
        text("field-name", label, "div"),
        _value(step.fields_before, name, "", short),
        _value(update, name, "returned" if name in update else "blank", short),
        _value(step.fields_after, name, "changed" if name in step.changed_fields else "", short),
    ]


def printout(node: str, printed: str) -> str:
    return printed_note(node, printed) if printed else ""


def _value(card: Mapping[str, Any], name: str, classes: str, short: int) -> str:
    value = card.get(name)
    items = value if isinstance(value, list) else [] if value is None else [value]
    bullet = "• " if isinstance(value, list) else ""
    lines = (tag("div", "", prose(bullet + value_text(item), short=short)) for item in items)
    return tag("div", f"value {classes}", lines, data_field=name)
