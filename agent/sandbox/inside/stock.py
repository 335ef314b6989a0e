"""LangChain's own middleware, as the arguments that the host builds the real class from."""

from functools import partial
from typing import Any

from .core import EXPORTS, attribute_names
from .functions import check_counter, count_tokens_approximately
from .middleware import add_entry
from .regex import compile_pattern


def find_pattern(pattern: Any, text: str) -> list[Any]:
    found = pattern.finditer(text)
    return [{"value": m.group(), "start": m.start(), "end": m.end()} for m in found]


def call_back(function: Any, values: Any) -> Any:
    return function(values["argument"])


def argument_as_data(name: str, value: Any) -> Any:
    """Return an argument as plain data. A function stays here, and the host gets its position."""
    if name == "edits" and value is not None:
        return [edit._as_data() if isinstance(edit, Stock) else None for edit in value]
    if name == "detector" and (isinstance(value, str) or hasattr(value, "finditer")):
        value = partial(find_pattern, compile_pattern(value))
    if name in ("detector", "token_counter") and value is not None:
        check_counter(value)
        return add_entry(partial(call_back, value))
    return value


class Stock:
    def __init__(self, kind: str, first: str, /, *args: Any, **options: Any) -> None:
        if len(args) > 1:
            raise TypeError(f"Give {kind} its options by name.")
        self._kind = kind
        self._options = options | ({first: args[0]} if args else {})
        if options.get("token_counter") is count_tokens_approximately:
            self._options.pop("token_counter")

    def _as_data(self) -> Any:
        for name in attribute_names:
            if name not in ("_kind", "_options") and hasattr(self, name):
                raise NotImplementedError(f".{name} = ... → {self._kind}({name}=...)")
        options = {
            name: argument_as_data(name, value)
            for name, value in self._options.items()
            if name not in ("model", "summarizer")
        }
        return {"stock": self._kind, "options": options}


FIRST_ARGUMENTS = {
    "ClearToolUsesEdit": "trigger",
    "ContextEditingMiddleware": "",
    "HumanInTheLoopMiddleware": "interrupt_on",
    "ModelCallLimitMiddleware": "",
    "PIIMiddleware": "pii_type",
    "SummarizationMiddleware": "model",
    "ToolCallLimitMiddleware": "",
}
EXPORTS.update({kind: partial(Stock, kind, first) for kind, first in FIRST_ARGUMENTS.items()})
EXPORTS.update(PIIMatch=dict)
