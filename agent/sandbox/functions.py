"""A visitor's plain function, such as a graph's node, called with data."""

import json
from dataclasses import dataclass
from typing import Any

from .exchange import parsed
from .faults import CodeProblem
from .source import prepare
from .workers import Refused, Run


@dataclass(frozen=True, slots=True)
class Called:
    value: Any
    printed: str


def function_name(source: str) -> str:
    """Of the last function at the top level."""
    if not (functions := prepare(source).functions):
        raise CodeProblem("The code defines no function.")
    return max(functions, key=functions.__getitem__)


def call_function(source: str, argument: object) -> Called:
    prepared, name = prepare(source), function_name(source)
    run = Run(prepared, prepared.functions[name], json.dumps(argument, ensure_ascii=False))
    try:
        return Called(parsed(run.call("_run_function", name)), run.printed)
    except Refused as refusal:
        raise run.failed(refusal.args[0]) from None
