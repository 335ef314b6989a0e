"""LangChain's middleware: the class, the decorators and the calls of a hook."""

import asyncio
import json
import random
from functools import partial
from typing import Any

from .core import (
    EXPORTS,
    Property,
    check_unchanged,
    definitions,
    finish_loading,
    get_attribute,
    kept,
)
from .messages import given, known_to_host, read, shared_lists, write

NODES = ("before_agent", "before_model", "after_model", "after_agent")
HOOKS = (*NODES, "wrap_model_call", "wrap_tool_call")

jumps: dict[Any, Any] = {}
"""Where each function may jump."""
originals: dict[Any, Any] = {}
"""The function that each wrapper stands for, by `functools.wraps`."""
entries: list[Any] = []
"""The functions that the host may call, by position. Each takes the host's values."""


def name_of(function: Any) -> str:
    """Monty's functions have no `__name__`."""
    words = repr(originals.get(function, function)).split()
    return words[1] if words[0] == "<function" and words[1].isidentifier() else "hook"


class AgentState:
    pass


class AgentMiddleware:
    name: Any = Property(lambda self: type(self).__name__)
    state_schema = AgentState
    context_schema = None


class Decorated(AgentMiddleware):
    """What a decorator such as `before_model` returns."""

    def __init__(self, hook: str, function: Any, name: Any, can_jump_to: Any, schema: Any) -> None:
        self.name = name or name_of(function)
        self.state_schema = schema or AgentState
        self._function = function
        setattr(self, hook, function)
        if can_jump_to is not None:
            jumps[function] = can_jump_to


def decorate(
    hook: str,
    func: Any = None,
    *,
    name: Any = None,
    can_jump_to: Any = None,
    state_schema: Any = None,
    tools: Any = None,  # noqa: ARG001  The tools are the column's.
) -> Any:
    if func is None:
        return lambda function: Decorated(hook, function, name, can_jump_to, state_schema)
    return Decorated(hook, func, name, can_jump_to, state_schema)


def hook_config(*, can_jump_to: Any = None) -> Any:
    def note(function: Any) -> Any:
        jumps[function] = can_jump_to
        return function

    return note


class Runtime:
    def __init__(self, context_schema: Any) -> None:
        self.stream_writer = lambda _: None
        if "_fill_runtime" in EXPORTS:  # It is loaded only for code that names a part of it.
            EXPORTS["_fill_runtime"](self, context_schema)


def finished(result: Any) -> Any:
    return asyncio.run(result) if type(result).__name__ == "coroutine" else result


def run_node(function: Any, _is_async: bool, _values: Any, state: Any, runtime: Any) -> Any:
    update = finished(function(state, runtime))
    if isinstance(update, dict):
        for name, value in update.items():
            if name != "messages" and json.loads(json.dumps(value, default=str)) != value:
                raise NotImplementedError(f"{name}={value!r} → str, int, float, list, dict")
        if not isinstance(update.get("messages", []), (list, type(None))):
            return update | {"messages": [update["messages"]]}  # LangGraph takes one message too.
    return update


def run_hook(run: Any, function: Any, is_async: bool, context_schema: Any, values: Any) -> Any:
    shared_lists.append(values["stored"])
    fields = json.loads(values["fields"])
    state = {"messages": values["stored"], **fields}
    result = run(function, is_async, values, state, Runtime(context_schema))
    for name, value in json.loads(values["fields"]).items():
        if fields[name] != value and not (isinstance(result, dict) and name in result):
            raise NotImplementedError(f'state[{name!r}] → return {{"{name}": ...}}')
    return result


def add_entry(function: Any) -> int:
    entries.append(function)
    return len(entries) - 1


def describe_hook(item: Any, hook: str, context_schema: Any) -> Any:
    """Return what the host needs to know of the item's hook, or `None` if it has no such hook."""
    method = hook if hasattr(item, hook) else f"a{hook}"
    if not hasattr(item, method):
        return None
    function = item._function if isinstance(item, Decorated) else getattr(type(item), method, None)
    line, is_async = definitions.get(function, (None, False))
    run = run_node if hook in NODES else EXPORTS[f"_run_{hook}"]
    entry = partial(
        run_hook, run, getattr(item, method), is_async or method != hook, context_schema
    )
    return {
        "entry": add_entry(entry),
        "line": line,
        "can_jump_to": jumps.get(function) or jumps.get(originals.get(function)) or [],
    }


def describe_item(item: Any, context_schema: Any) -> Any:
    if hasattr(item, "_as_data"):  # It is one of LangChain's own.
        return item._as_data()
    if not isinstance(item, AgentMiddleware):
        return None
    kept("self", item)
    fields: dict[str, Any] = {}
    for schema in reversed(item.state_schema.__mro__):
        fields.update(getattr(schema, "__annotations__", {}))
    hooks = {hook: describe_hook(item, hook, context_schema) for hook in HOOKS}
    hooks = {hook: described for hook, described in hooks.items() if described}
    return {"name": get_attribute(item, "name"), "fields": fields, "hooks": hooks}


def describe_chain(chain: list[Any]) -> str:
    """Return the chain as JSON. It holds each middleware with the line that added it."""
    context_schema = None
    for _, item in chain:
        context_schema = getattr(item, "context_schema", None) or context_schema
    described = [(line, describe_item(item, context_schema)) for line, item in chain]
    given.clear()
    known_to_host.clear()
    finish_loading()
    return json.dumps(described, ensure_ascii=False)


def run_entry(at: int, seed: int, text: str) -> str:
    random.seed(seed)  # Every call starts from the same saved interpreter.
    result = entries[at](read(text))
    check_unchanged()
    return write(result)


EXPORTS.update({hook: partial(decorate, hook) for hook in HOOKS})
EXPORTS.update(
    AgentMiddleware=AgentMiddleware,
    AgentState=AgentState,
    MessagesState=AgentState,
    Runtime=Runtime,
    hook_config=hook_config,
    _describe_chain=describe_chain,
    _run_entry=run_entry,
)
