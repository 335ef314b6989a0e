"""Parsing a visitor's text. It is never run in this process."""

import ast
import builtins
import threading
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress

from .faults import CodeProblem, at_line, python_error
from .needs import Function, bound_names

MAX_CHARS = 10_000
_PARSE_TRIES = 5
# All threads share the warning filters, so two parses at once could leave them switched off.
_parse_lock = threading.Lock()


def check_size(text: str) -> str:
    """Return the text, or raise a `CodeProblem` if it is too long."""
    if len(text) > MAX_CHARS:
        raise CodeProblem(
            "The code has {size} characters, and the limit is {limit}.",
            size=len(text),
            limit=MAX_CHARS,
        )
    return text


@contextmanager
def reading() -> Iterator[None]:
    """Blame the visitor's text for an error in parsing it or in walking its tree."""
    try:
        yield
    except SyntaxError as error:
        cause = python_error(f"{type(error).__name__}: {error.msg}")
        raise at_line(error.lineno or 1, cause) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise at_line(1, python_error(f"{type(error).__name__}: {error}")) from None


def parse(text: str, *, any_size: bool = False) -> ast.Module:
    if not any_size:
        check_size(text)
    with reading(), _parse_lock, warnings.catch_warnings(action="ignore"):
        for _ in range(_PARSE_TRIES):
            # Before Python 3.11.8, a parse in another thread can make this one fail.
            with suppress(SystemError):
                return ast.parse(text)
        return ast.parse(text)


def check_annotations(tree: ast.Module, known: Container[str]) -> None:
    """Raise the `NameError` that Python would. Monty does not evaluate annotations."""
    with reading():
        defined = bound_names(tree) | set(dir(builtins))
    if "annotations" in defined:
        return  # After `from __future__ import annotations`, Python evaluates none of them.
    for function in (node for node in tree.body if isinstance(node, Function)):
        for annotation in (function.returns, *(arg.annotation for arg in function.args.args)):
            for node in ast.walk(annotation) if annotation else ():
                if isinstance(node, ast.Name) and node.id not in defined and node.id not in known:
                    cause = python_error(f"NameError: name '{node.id}' is not defined")
                    raise at_line(node.lineno, cause)


def code_at(line: int, text: str) -> list[ast.stmt]:
    """Return statements of ours, whose faults are blamed on one of the visitor's lines."""
    tree = parse(text, any_size=True)
    for node in ast.walk(tree):
        node.lineno = line  # type: ignore[attr-defined]
    return tree.body
