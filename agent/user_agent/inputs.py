"""Where a turn's text goes in a graph's input."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, get_origin, get_type_hints

from langchain_core.messages import convert_to_messages, convert_to_openai_messages
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel
from typing_extensions import is_typeddict

from ..problems import Problem
from ..workspace.turns.agent import Graph, is_text, messages_field, schema_fields

_WHOLE_INPUT = "__root__"
"""LangGraph's name for the one field of a schema that has no fields, such as `list`."""


def graph_input(graph: Graph, messages: list[Any], context: Mapping[str, Any]) -> Any:
    """Return the input that carries a turn's messages, or else the text of the last one.

    The context fills the input's fields of the same names.
    """
    fields = _input_fields(graph)
    name = _message_list(graph, fields)
    value: Any
    if name is None:
        name = _text_field(fields, context)
        value = convert_to_messages(messages)[-1].text
    elif _wants_dicts(graph, fields[name]):
        value = convert_to_openai_messages(messages)
    else:
        value = messages
    if name == _WHOLE_INPUT:
        return value
    return {key: context[key] for key in context if key in fields} | {name: value}


def check_input(graph: Graph) -> None:
    """Raise if the graph could not take a text, whatever the context."""
    fields = _input_fields(graph)
    if _message_list(graph, fields) is None and not any(map(is_text, fields.values())):
        raise _no_text_field()


def field_types(schema: Any) -> dict[str, Any] | None:
    """Return the fields of a pydantic model, a dataclass or a `TypedDict`, or else None."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {name: field.annotation for name, field in schema.model_fields.items()}
    if is_dataclass(schema) or is_typeddict(schema):
        return _type_hints(schema)
    return None


def _message_list(graph: Graph, fields: Mapping[str, Any]) -> str | None:
    """Return the name of the input's field that takes messages, if it has one."""
    name = messages_field(graph)
    if name in fields and not is_text(fields[name]):
        return name
    for name, kind in fields.items():
        if _is_list(kind) and "Message" in str(kind):
            return name
    whole = fields.get(_WHOLE_INPUT)
    if _is_list(whole) and not str(whole).endswith(("[str]", "[int]", "[float]")):
        return _WHOLE_INPUT
    return None


def _text_field(fields: Mapping[str, Any], context: Mapping[str, Any]) -> str:
    names = [name for name, kind in fields.items() if is_text(kind) and name not in context]
    if not names:
        raise _no_text_field()
    if len(names) > 1:
        raise Problem(
            "The graph's input has no messages, and several text fields: {names}. Give the graph"
            " an input schema with one of them, or set the others in the context.",
            names=", ".join(names),
        )
    return names[0]


def _no_text_field() -> Problem:
    return Problem(
        "The graph's input has no place for the text. Annotate it with a list of messages, or"
        " with one str field that the context does not set."
    )


def _wants_dicts(graph: Graph, kind: Any) -> bool:
    """Return True if the code expects messages as a client of the server would send them."""
    if "Message" in str(kind):
        return False
    return "dict" in str(kind).lower() or not isinstance(graph, CompiledStateGraph)


def _input_fields(graph: Graph) -> dict[str, Any]:
    """Return the type of each field of the input."""
    if isinstance(graph, CompiledStateGraph):
        return schema_fields(graph, graph.builder.input_schema)
    # An `@entrypoint` is a graph of one node, whose first parameter is the input.
    bound = next(iter(graph.nodes.values())).bound
    function = getattr(bound, "func", None) or getattr(bound, "afunc", None)
    if function is None or len(graph.nodes) > 1:
        return {}
    parameter = next(iter(inspect.signature(function).parameters))
    kind = _type_hints(function).get(parameter, Any)
    if (fields := field_types(kind)) is not None:
        return fields
    if is_text(kind) or _is_list(kind):
        return {_WHOLE_INPUT: kind}
    if keys := _keys_read(function, parameter):
        return {key: list if key == "messages" else str for key in keys}
    return {_WHOLE_INPUT: list} if parameter == "messages" else {}


def _keys_read(function: Callable[..., Any], parameter: str) -> list[str]:
    """Return each key that the function reads as `parameter["key"]` or `parameter.get("key")`."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return []
    keys = []
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) | ast.Call(
                ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(key)), *_]
            ) if name == parameter:
                keys.append(key)
    return keys


def _is_list(kind: Any) -> bool:
    return (get_origin(kind) or kind) in (list, Sequence)


def _type_hints(annotated: Any) -> dict[str, Any]:
    with suppress(NameError):  # A type may be imported only for the type checker.
        return get_type_hints(annotated)
    return dict(annotated.__annotations__)
