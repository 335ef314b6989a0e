"""The HTML of one step of the ticket graph: where the step is, and what it did to the card."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.graph import END

from threadglass.agent.classroom.tickets.script import Script, edges
from threadglass.agent.values import INPUT_NODE, Step

from ..language import _
from ..markup import escape, printed_note, tag, text
from ..messages import prose
from ..steps import value_text

# A longer value is folded. A field that the node returned gets more room than the others.
_RETURNED_CHARS = 110
_OTHER_CHARS = 30


def graph_picture(step: Step, script: Script) -> list[str]:
    """Return the cells of a CSS grid. Nodes take the odd rows, and edges lie between them."""
    arrows = edges(script.language, script.own)
    own_node = script.own.name if script.own else None
    nodes = [INPUT_NODE, *(target for _source, target, verdict in arrows if not verdict), END]
    rows = {node: 2 * index + 1 for index, node in enumerate(nodes)}
    labels = {INPUT_NODE: "START", END: "END"}
    cells = []
    for node, row in rows.items():
        vertex = tag(
            "div",
            "vertex own" if node == own_node else "vertex",
            escape(labels.get(node, node)),
            style=f"grid-row:{row}",
            aria_current="step" if node in step.nodes else None,
        )
        cells.append(vertex)
    return cells + [_arrow(step, rows, *arrow) for arrow in arrows]


def _arrow(step: Step, rows: dict[str, int], source: str, target: str, verdict: str) -> str:
    is_next = source in step.nodes and target in (step.next_nodes or (END,))
    label = verdict
    if is_next and verdict and verdict != step.fields_after.get("verdict"):
        label = _("no tries left")

    source_row, target_row = rows[source], rows[target]
    if target_row > source_row:
        classes, label, grid_rows = "edge", f"↓ {label}", f"{source_row + 1}"
    else:
        classes, label, grid_rows = "loop", f"↑ {label}", f"{target_row} / {source_row + 1}"
    if is_next:
        classes += " next"
    return tag("div", classes, escape(label), style=f"grid-row:{grid_rows}")


def card_table(step: Step, fields: Sequence[str]) -> list[str]:
    """Return the cells of a CSS grid: the card before the step, the update, and the card after."""
    cells = header_cells(step)
    for field in fields:
        cells += field_cells(step, field, label=field)
    return cells


def header_cells(step: Step) -> list[str]:
    node = step.nodes[0]
    update = _("The input") if node == INPUT_NODE else _("{node} returned", node=node)
    titles = (_("Card before"), update, _("Card after"))
    return [tag("div", "", "")] + [text("head", title, "b") for title in titles]


def field_cells(step: Step, field: str, label: str) -> list[str]:
    update = {write.field: write.value for write in step.returned}
    chars = _RETURNED_CHARS if field in update else _OTHER_CHARS
    is_changed = field in step.changed_fields
    return [
        text("field-name", label, "div"),
        _value_cell(step.fields_before, field, "", chars),
        _value_cell(update, field, "returned" if field in update else "blank", chars),
        _value_cell(step.fields_after, field, "changed" if is_changed else "", chars),
    ]


def _value_cell(card: Mapping[str, Any], field: str, classes: str, chars: int) -> str:
    value = card.get(field)
    if value is None:
        lines = []
    elif isinstance(value, list):
        lines = ["• " + value_text(item) for item in value]
    else:
        lines = [value_text(value)]
    content = [tag("div", "", prose(line, short=chars)) for line in lines]
    return tag("div", f"value {classes}", content, data_field=field)


def printout(node: str, printed: str) -> str:
    return printed_note(node, printed) if printed else ""
