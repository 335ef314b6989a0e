"""What the chart and the panel both call a call, its parts and its limit."""

from threadglass.agent.analysis.window.bars import Bar, Part
from threadglass.agent.inspection.calls import subgraph_name

from ..language import _, number
from ..steps import node_name

_NAME_CHARS = 200


def part_names() -> dict[Part, str]:
    """Return the names in the order of `Parts`."""
    return {
        "system": _("system"),
        "tools": _("tools"),
        "added": _("added text"),
        "tool_results": _("results"),
        "messages": _("messages"),
    }


def call_name(bar: Bar) -> str:
    nodes = [subgraph_name(bar.subgraph), node_name((bar.node or "")[:_NAME_CHARS])]
    names = [_("Turn {turn}", turn=bar.place.turn), " › ".join(filter(None, nodes))]
    return " · ".join(filter(None, names))


def breaker_name(bar: Bar) -> str:
    """Return who made the call stop repeating the previous one."""
    name = bar.broken and (bar.broken.middleware or bar.broken.node)
    return node_name(name[:_NAME_CHARS]) if name else _("An unknown step")


def limit_text(bar: Bar) -> str:
    if bar.limit_skips_tools and bar.parts.tools:
        return _("limit {n}, tools aside", n=number(bar.limit or 0))
    return _("limit {n}", n=number(bar.limit or 0))
