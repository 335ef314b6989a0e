"""What rewritten code calls in place of the features that Monty lacks or runs differently."""

import json
from itertools import chain, count, takewhile
from typing import Any

from .core import (
    EXPORTS,
    ask_host,
    attribute_names,
    check_unchanged,
    finish_loading,
    get_attribute,
    loaded,
    refuse_value,
)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if not loaded:
        attribute_names.append(name)
    elif id(owner) in loaded["objects"]:
        ask_host("not_kept", name)
    setattr(owner, name, value)


def call_text(owner: Any) -> Any:
    """LangChain's `text` is a string that can also be called."""
    value = get_attribute(owner, "text")
    return value if isinstance(value, str) else value()


def lazily(items_for: Any, items: Any) -> Any:
    """Take the place of a generator expression, which Monty would compute all at once."""
    return chain.from_iterable(map(items_for, items))


def lazy_zip(*iterables: Any, strict: bool = False) -> Any:
    """Monty makes lists of this and the next two, so a loop would not see its own changes."""
    if strict or not iterables:
        return iter(zip(*iterables, strict=strict))
    return map(lambda *items: items, *iterables)


def lazy_enumerate(iterable: Any, start: int = 0) -> Any:
    return lazy_zip(count(start), iterable)


def lazy_reversed(items: Any) -> Any:
    if not isinstance(items, list):
        return iter(reversed(items))
    positions = takewhile(lambda at: at < len(items), range(len(items) - 1, -1, -1))
    return map(lambda at: items[at], positions)  # noqa: C417


def in_order(items: Any) -> Any:
    """Monty's sets keep the order of adding. Python orders whole numbers by their values."""
    if isinstance(items, (set, frozenset)) and {type(item) for item in items} == {int}:
        return ask_host("set_order", *items)
    return items


def is_limit(error: Any) -> bool:
    """Return whether the error is the sandbox's own, which the code's `except` must not hide."""
    if isinstance(error, (NameError, NotImplementedError, ImportError, MemoryError)):
        return True
    if isinstance(error, (AttributeError, RuntimeError, TypeError, OSError)):
        return bool(ask_host("is_limit", f"{type(error).__name__}: {error}"))
    return False


def run_function(function: Any, text: str) -> str:
    finish_loading()
    result = function(json.loads(text))
    check_unchanged()
    return json.dumps(result, default=refuse_value, ensure_ascii=False)


EXPORTS.update(
    enumerate=lazy_enumerate,
    reversed=lazy_reversed,
    setattr=set_attribute,
    zip=lazy_zip,
    _call_text=call_text,
    _in_order=in_order,
    _is_limit=is_limit,
    _lazily=lazily,
    _run_function=run_function,
)
