"""The text that the sandbox runs, with the way back from its lines to the visitor's."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..problems import Problem
from .rewrite import rewrite
from .source import parse, reading
from .survey import Survey


@dataclass(frozen=True, slots=True)
class Program:
    text: str
    lines: Mapping[int, int]
    """The visitor's line for each line of the text."""
    assigned_at: Mapping[str, int]
    """The last line that assigns each variable or attribute."""
    lacking: Mapping[str, Problem]
    """Why each name that the sandbox leaves undefined cannot be used."""


def program_of(tree: ast.Module) -> Program:
    """Return the program for a tree, which this uses up."""
    with reading():
        survey = Survey(tree)
        lacking = rewrite(tree, survey)
        text = ast.unparse(tree)
        pairs = zip(_placed(parse(text, any_size=True)), _placed(tree), strict=True)
        lines = {ours.lineno: theirs.lineno for ours, theirs in pairs}
    return Program(text, lines, survey.assigned_at, lacking)


def _placed(tree: ast.Module) -> Iterator[Any]:
    """Yield the nodes that `ast.unparse` starts a line with."""
    pending: list[Any] = list(tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt):
            yield node
            yield from getattr(node, "decorator_list", ())
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, block, ())
