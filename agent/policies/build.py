"""From a policy to its middleware: as objects that run, or as Python for lessons and exports."""

import asyncio
import copy
import json
import runpy
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import middleware as langchain_middleware
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from ..event_loop import wait_for
from ..problems import Problem
from ..sandbox.export import stands_alone
from ..sandbox.hooks import sandboxed_hooks
from ..sandbox.names import HOOKS, NODE_HOOKS
from ..sandbox.script import FUNCTION, read_script
from .code import Code
from .rule import MODEL, Call
from .spec import FileRule, Policy, unused_name

Middleware = AgentMiddleware[Any, Any, Any]


def build_middleware(policy: Policy, summarizer: BaseChatModel) -> list[Middleware]:
    """Return the policy's middleware in order, each under a name of its own."""
    by_name: dict[str, Middleware] = {}
    for rule in policy.rules:
        if isinstance(rule, FileRule):
            _, items = _load_file(rule)
        else:
            built = _evaluate(rule.constructor(), summarizer)
            items = built if isinstance(built, list) else [built]
        for item in items:
            name = unused_name(item.name, by_name)
            by_name[name] = item if name == item.name else renamed(item, name)
    return list(by_name.values())


def _evaluate(value: Any, model: BaseChatModel) -> Any:
    """Make each `Call` in the value, with `model` in place of `MODEL`."""
    if value is MODEL:
        return model
    if isinstance(value, list):
        return [_evaluate(item, model) for item in value]
    if isinstance(value, Call):
        args = [_evaluate(argument, model) for argument in value.args]
        kwargs = {name: _evaluate(argument, model) for name, argument in value.kwargs.items()}
        return value.function(*args, **kwargs)
    return value


def run_file(path: str) -> dict[str, Any]:
    """Run a Python file, and return its names. The file can import the modules beside it."""
    folder = str(Path(path).resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)
    return runpy.run_path(path)


def _load_file(rule: FileRule) -> tuple[object, list[Middleware]]:
    """Return the value that the rule names in its file, and that value as a list of middleware."""
    path = Path(rule.path).expanduser()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=rule.path)
    try:
        value = run_file(str(path)).get(rule.name)
        listed = value if isinstance(value, list | tuple) else [value]
        items: list[Any] = [item() if isinstance(item, type) else item for item in listed]
    except Exception as error:
        raise Problem(
            "{path} failed to load: {cause}",
            path=rule.path,
            cause=f"{type(error).__name__}: {error}",
        ) from error
    if not all(isinstance(item, AgentMiddleware) for item in items):
        raise Problem(
            "{path} has no middleware, or list of them, named “{name}”.",
            path=rule.path,
            name=rule.name,
        )
    return value, items


def renamed(middleware: Middleware, name: str) -> Middleware:
    """Return a copy under another name. `create_agent` refuses two middlewares of one name."""
    return _copy_with(middleware, name, hooks={})


def with_sync_hooks(middleware: Middleware) -> Middleware:
    """Return the middleware with a sync form of each hook that is only async.

    LangChain runs a hook only in its own mode, so a chain with both kinds would run in neither.
    """

    def overrides(hook: str) -> bool:
        return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)

    hooks = {}
    for hook in HOOKS:
        if overrides(f"a{hook}") and not overrides(hook):
            hooks[hook] = _sync_node(hook) if hook in NODE_HOOKS else _sync_wrapper(hook)
    return _copy_with(middleware, middleware.name, hooks) if hooks else middleware


def _sync_node(hook: str) -> Callable[..., Any]:
    def node(self: Middleware, state: Any, runtime: Any) -> Any:
        return wait_for(getattr(self, f"a{hook}")(state, runtime))

    return node


def _sync_wrapper(hook: str) -> Callable[..., Any]:
    def wrapper(self: Middleware, request: Any, handler: Callable[[Any], Any]) -> Any:
        async def async_handler(request: Any) -> Any:
            return await asyncio.to_thread(handler, request)

        return wait_for(getattr(self, f"a{hook}")(request, async_handler))

    return wrapper


def _copy_with(middleware: Middleware, name: str, hooks: dict[str, Any]) -> Middleware:
    # `create_agent` looks for the name and the hooks on the class, so the copy gets a subclass.
    duplicate = copy.copy(middleware)
    duplicate.__class__ = type(name, (type(middleware),), {"name": name, **hooks})
    return duplicate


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
                items = self._write_code(rule.source)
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
            name = str(value.__name__)
            is_from_langchain = getattr(langchain_middleware, name, None) is value
            module = langchain_middleware.__name__ if is_from_langchain else "threadglass.agent"
            self._import_lines.append(f"from {module} import {name}")
            return name
        return literal(value)

    def _write_code(self, source: str) -> list[tuple[str, str]]:
        """Define the user's hooks, and return each middleware's name and expression."""
        names = [item.name for item in sandboxed_hooks(source)]
        script = read_script(source)
        if script.hooks and stands_alone(script.text):
            self.definitions = script.text.strip("\n")
            return list(zip(names, script.hooks, strict=True))
        # A script's own agent must not run, so only what its chain needs is written.
        self.definitions = script.function
        items = [f"{FUNCTION}(model)[{at}]" for at in range(len(names))]
        if "async def" in self.definitions:
            items = [f"{self._write(with_sync_hooks)}({item})" for item in items]
        return list(zip(names, items, strict=True))

    def _write_file_rule(self, rule: FileRule) -> Iterator[tuple[str, str]]:
        """Yield the name of each middleware that the rule stands for, and its expression."""
        value, items = _load_file(rule)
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
