"""From a policy to the middleware that runs it."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from .clear_tools import ContextEditingMiddleware
from .hooks import Middleware, renamed
from .python_file import load_file, run_file
from .rule import MODEL, Call
from .spec import FileRule, Policy, unused_name
from .summarize import SummarizationMiddleware

# Files that earlier releases exported import these from here.
__all__ = [
    "ContextEditingMiddleware",
    "Middleware",
    "SummarizationMiddleware",
    "build_middleware",
    "load_file",
    "renamed",
    "run_file",
]


def build_middleware(policy: Policy, summarizer: BaseChatModel) -> list[Middleware]:
    named: dict[str, Middleware] = {}
    for rule in policy.rules:
        if isinstance(rule, FileRule):
            items = load_file(rule)[1]
        else:
            made = _made(rule.constructor(), summarizer)
            items = made if isinstance(made, list) else [made]
        for item in items:
            name = unused_name(item.name, named)
            named[name] = item if name == item.name else renamed(item, name)
    return list(named.values())


def _made(value: Any, model: BaseChatModel) -> Any:
    if isinstance(value, Call):
        kwargs = {name: _made(argument, model) for name, argument in value.kwargs.items()}
        return value.function(*_made(list(value.args), model), **kwargs)
    if isinstance(value, list):
        return [_made(item, model) for item in value]
    return model if value is MODEL else value
