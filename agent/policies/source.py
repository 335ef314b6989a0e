"""From a policy to the Python that builds its middleware, for lessons and exports."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import middleware as langchains

from ..sandbox.hooks import hook_functions
from .code import Code
from .hooks import renamed
from .python_file import load_file, run_file
from .rule import MODEL, Call
from .spec import FileRule, Policy, unused_name


class PolicyCode:
    def __init__(self, policy: Policy) -> None:
        self._imports: list[str] = []
        self.definitions = ""
        """The user's own hooks, which go above the expressions."""
        named: dict[str, str] = {}
        for rule in policy.rules:
            if isinstance(rule, FileRule):
                items = list(self._file_items(rule))
            elif isinstance(rule, Code):
                items, self.definitions = hook_functions(rule.source), rule.source.strip("\n")
            else:
                items = [(rule.middleware_name, self._written(rule.constructor()))]
            for own_name, code in items:
                name = unused_name(own_name, named)
                is_own = name == own_name
                named[name] = code if is_own else f'{self._written(renamed)}({code}, "{name}")'
        self.expressions = list(named.values())
        """One a middleware, in order. They may span lines, and may use a variable `model`."""
        self.imports = merged_imports(self._imports)

    def _written(self, value: Any) -> str:
        if isinstance(value, Call):
            named = (f"{name}={self._written(item)}" for name, item in value.kwargs.items())
            arguments = [*map(self._written, value.args), *named]
            return bracketed(f"{self._written(value.function)}(", arguments, ")", width=72)
        if isinstance(value, list | tuple):
            items = ", ".join(map(self._written, value))
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if name := str(getattr(value, "__name__", "")):
            is_langchains = getattr(langchains, name, None) is value
            home = langchains.__name__ if is_langchains else "threadglass.agent"
            self._imports.append(f"from {home} import {name}")
            return name
        return "model" if value is MODEL else literal(value)

    def _file_items(self, rule: FileRule) -> Iterator[tuple[str, str]]:
        found, items = load_file(rule)
        path = str(Path(rule.path).expanduser().resolve())
        whole = f"{self._written(run_file)}({path!r})[{rule.name!r}]"
        for at, item in enumerate(items):
            bound, code = (
                (found[at], f"{whole}[{at}]") if isinstance(found, list | tuple) else (found, whole)
            )
            yield item.name, code + "()" * isinstance(bound, type)


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def bracketed(opening: str, items: Sequence[str], closing: str, width: int = 60) -> str:
    if len(line := opening + ", ".join(items) + closing) <= width:
        return line
    return "\n".join([opening, *(textwrap.indent(f"{item},", "    ") for item in items), closing])


def merged_imports(lines: Iterable[str]) -> list[str]:
    names: dict[str, set[str]] = {}
    for line in lines:
        start, _, listed = line.partition("import ")
        names.setdefault(start, set()).update(listed.split(", "))
    return [f"{start}import {', '.join(sorted(names[start]))}" for start in sorted(names)]
