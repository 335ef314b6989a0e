"""What all code needs: calls of the host, properties, and the watch on the code's variables."""

import json
from collections import deque
from functools import partial
from typing import Any

EXPORTS: dict[str, Any] = {}
"""All that rewritten code can reach."""

attribute_names: list[str] = []
"""The attributes that the code assigns. Monty cannot list an object's attributes."""
real_owners: dict[str, list[str]] = {}
"""For each name that the code gives to `hasattr` or `getattr`, the real classes that have it."""
definitions: dict[Any, Any] = {}
"""The line of each function that the code has defined, and whether it is async."""
watched: list[Any] = []
"""The names of the values that outlive a call, each with a function that reads it."""
loaded: dict[str, Any] = {}
"""Once the top level has run: the objects that it made, and how the watched values looked."""


def call_host(function: str, text: str) -> Any:
    """Pause until the host has run one of its functions, from JSON to JSON."""
    return _threadglass_host(function, text)  # type: ignore[name-defined]  # noqa: F821


def ask_host(function: str, *arguments: Any) -> Any:
    return json.loads(call_host(function, json.dumps(arguments, ensure_ascii=False)))


class Namespace:
    """A module."""

    def __init__(self, **names: Any) -> None:
        for name, value in names.items():
            setattr(self, name, value)


class Property:
    """A computed attribute. Rewritten code reads such a name through `get_attribute`."""

    def __init__(self, compute: Any) -> None:
        self.compute = compute

    def __str__(self) -> str:
        raise NotImplementedError('a property inside "{...}".format → f"{...}"')


def has_attribute(owner: Any, name: str) -> bool:
    return hasattr(owner, name) or type(owner).__name__ in real_owners.get(name, ())


def get_attribute(owner: Any, name: str, *default: Any) -> Any:
    if default and not has_attribute(owner, name):
        return default[0]
    value = getattr(owner, name)
    return value.compute(owner) if isinstance(value, Property) else value


def defined(line: int, is_async: bool, variables: dict[str, Any]) -> Any:
    """Return the decorator that notes a function, and the outer variables that it uses."""

    def note(function: Any) -> Any:
        if not loaded:
            definitions[function] = (line, is_async)
            watched.extend(variables.items())
        return function

    return note


def kept(name: str, value: Any) -> Any:
    """Watch a value that no variable holds, such as a default argument."""
    if not loaded:
        watched.append((name, lambda: value))
    return value


def value_of(read: Any) -> Any:
    try:
        return read()
    except NameError:  # Only a hook assigns the variable.
        return None


def attributes_of(owner: Any) -> list[Any]:
    return [getattr(owner, name, None) for name in attribute_names]


def finish_loading() -> None:
    """Note how all that the top level has left behind looks."""
    objects = {}
    pending = [(name, value_of(read)) for name, read in watched]
    while pending:
        name, value = pending.pop()
        kind = type(value).__name__
        if id(value) in objects or kind in ("str", "int", "float", "NoneType", "function"):
            continue
        if "iterator" in kind or kind in ("count", "cycle", "chain", "Random"):
            ask_host("not_kept", name)  # Its position could change unseen.
        objects[id(value)] = value
        if isinstance(value, (dict, list, tuple, set, deque)):
            items = value.values() if isinstance(value, dict) else value
            pending += [(name, item) for item in items]
        else:
            pending += zip(attribute_names, attributes_of(value))  # noqa: B905
            watched.extend([(n, partial(getattr, value, n, None)) for n in attribute_names])
    loaded["objects"] = objects
    loaded["looks"] = [repr(value_of(read)) for _, read in watched]


def check_unchanged() -> None:
    """Refuse a change that the next call would not see, since each starts from the loaded code."""
    for at, look in enumerate(loaded["looks"]):
        name, read = watched[at]
        if repr(value_of(read)) != look:
            ask_host("not_kept", name)


def start_loading(names: list[str], owners: dict[str, list[str]]) -> None:
    attribute_names.extend(names)
    real_owners.update(owners)


def refuse_value(value: Any) -> Any:
    kind = type(value).__name__
    raise TypeError(f"Only messages and plain data can be returned, and this is a {kind}.")


EXPORTS.update(
    getattr=get_attribute,
    hasattr=has_attribute,
    property=Property,
    _defined=defined,
    _kept=kept,
    _slice=slice,
    _start_loading=start_loading,
)
