"""From a policy to the Python that builds its middleware, for lessons and exports."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import middleware as langchain_middleware

from ..sandbox.hooks import hook_functions
from .build import load_file, renamed, run_file
from .code import Code
from .rule import MODEL, Call
from .spec import FileRule, Policy, unused_name


class PolicyCode:
    """A policy as Python source, in three parts.

    Attributes:
        imports: The import lines.
        definitions: The user's own hooks, which go above the expressions.
        expressions: One for each middleware, in order. An expression may span lines, and may use
            a variable `model`.
    """

    def __init__(self, policy: Policy) -> None:
        self._import_lines: list[str] = []
        self.definitions = ""
        by_name: dict[str, str] = {}
        for rule in policy.rules:
            if isinstance(rule, FileRule):
                items = list(self._write_file_rule(rule))
            elif isinstance(rule, Code):
                items = hook_functions(rule.source)
                self.definitions = rule.source.strip("\n")
            else:
                items = [(rule.middleware_name, self._write(rule.constructor()))]
            for own_name, expression in items:
                name = unused_name(own_name, by_name)
                if name != own_name:
                    expression = f'{self._write(renamed)}({expression}, "{name}")'
                by_name[name] = expression
        self.expressions = list(by_name.values())
        self.imports = merged_imports(self._import_lines)

    def _write(self, value: Any) -> str:
        """Return the value as Python, and note the imports that it needs."""
        if value is MODEL:
            return "model"
        if isinstance(value, Call):
            arguments = [self._write(argument) for argument in value.args]
            for name, argument in value.kwargs.items():
                arguments.append(f"{name}={self._write(argument)}")
            return bracketed(f"{self._write(value.function)}(", arguments, ")", width=72)
        if isinstance(value, list | tuple):
            items = ", ".join(map(self._write, value))
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if hasattr(value, "__name__"):
            return self._import(value)
        return literal(value)

    def _import(self, value: Any) -> str:
        """Note the import of a class or a function, and return its name."""
        name: str = value.__name__
        is_from_langchain = getattr(langchain_middleware, name, None) is value
        module = langchain_middleware.__name__ if is_from_langchain else "threadglass.agent"
        self._import_lines.append(f"from {module} import {name}")
        return name

    def _write_file_rule(self, rule: FileRule) -> Iterator[tuple[str, str]]:
        """Yield the name of each middleware that the rule stands for, and its expression."""
        value, items = load_file(rule)
        path = str(Path(rule.path).expanduser().resolve())
        for at, item in enumerate(items):
            expression = f"{self._write(run_file)}({path!r})[{rule.name!r}]"
            entry = value
            if isinstance(value, list | tuple):
                expression += f"[{at}]"
                entry = value[at]
            if isinstance(entry, type):
                expression += "()"
            yield item.name, expression


def literal(value: object) -> str:
    """Return a plain value as Python, with double quotes around a string."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def bracketed(opening: str, items: Sequence[str], closing: str, width: int = 60) -> str:
    """Put the items between brackets: on one line if that fits, and otherwise one to a line."""
    line = opening + ", ".join(items) + closing
    if len(line) <= width:
        return line
    lines = [textwrap.indent(f"{item},", "    ") for item in items]
    return "\n".join([opening, *lines, closing])


def merged_imports(lines: Iterable[str]) -> list[str]:
    """Return the import lines sorted, with one line for each module."""
    names: dict[str, set[str]] = {}
    for line in lines:
        start, _, listed = line.partition("import ")
        names.setdefault(start, set()).update(listed.split(", "))
    return [f"{start}import {', '.join(sorted(names[start]))}" for start in sorted(names)]
