"""What one call is made of, for the panel that a click on its bar opens."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ...middleware.tokens import tool_tokens
from ...middleware.values import Message
from ...values import ModelCall, Step
from ..requests import model_reply
from .bars import Bar, graph_of

ToolKind = Literal["called", "never_called", "provider", "output_schema"]
"""A provider runs some tools itself, and we do not see their calls."""

# A tool that the provider runs is only named, and has none of these fields.
_FUNCTION_FIELDS = ("description", "parameters", "input_schema", "inputSchema")


class Tool(NamedTuple):
    name: str
    tokens: int
    kind: ToolKind


class OpenCall(NamedTuple):
    """The texts behind one bar."""

    call: ModelCall
    stored: Sequence[Message] = ()
    """The messages that the state held when the call was made."""
    previous: ModelCall | None = None
    """The call whose start this one was to repeat. It is given only if the bar is broken."""


def open_call(bar: Bar, step: Step, previous_step: Step | None) -> OpenCall | None:
    """Find a bar's call in its step. `previous_step` is that of `bar.broken.previous`."""
    call = call_of(bar, step)
    if call is None:
        return None
    # An attempt that left no step started from the state after this one.
    stored = step.after if call in step.unfinished_calls else step.before
    if bar.broken and previous_step and bar.broken.previous.at < len(previous_step.all_calls):
        return OpenCall(call, stored, previous_step.all_calls[bar.broken.previous.at])
    return OpenCall(call, stored)


def call_of(bar: Bar, step: Step) -> ModelCall | None:
    """Return the call of a bar in its step. With no record, it has the stored messages."""
    if bar.is_recorded:
        calls = step.all_calls
        return calls[bar.place.at] if bar.place.at < len(calls) else None
    reply = model_reply(step)
    return ModelCall("reply", "", step.after[: step.after.index(reply)], reply) if reply else None


def called_tools(bars: Iterable[Bar], subgraph: str) -> set[str]:
    """Return the tools that one graph ever called. `bars` must be the whole branch's."""
    graph = graph_of(subgraph)
    return {name for bar in bars for name in bar.called if graph_of(bar.subgraph) == graph}


def defined_tools(call: ModelCall, called: set[str]) -> list[Tool]:
    """Return the tools that the call defined, the largest first."""
    tools = []
    for definition, fields in _definitions(call.tools or ()):
        name = str(fields.get("name") or fields.get("server_label") or fields.get("type") or "?")
        kind: ToolKind
        if fields.get("type") == "response_format":
            kind = "output_schema"
        elif name in called:
            kind = "called"
        elif any(key in fields for key in _FUNCTION_FIELDS):
            kind = "never_called"
        else:
            kind = "provider"
        tools.append(Tool(name, tool_tokens([definition]), kind))
    return sorted(tools, key=lambda tool: -tool.tokens)


def _definitions(tools: Iterable[Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each tool's definition, and the part of it that has the name."""
    for tool in tools:
        match tool:
            case {"function_declarations": list(listed)} | {"functionDeclarations": list(listed)}:
                yield from _definitions(listed)
            case {"function": dict(fields)} | {"toolSpec": dict(fields)} | dict(fields):
                yield tool, fields
            case _:
                yield tool, {}
