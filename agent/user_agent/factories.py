"""Calling a graph's factory with the arguments that LangGraph's server would give it."""

import inspect
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Literal, get_type_hints

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.store.base import BaseStore

# The SDK exports only the union of this class and another, and a union cannot be built.
from langgraph_sdk.runtime import ServerRuntime, _ExecutionRuntime

from ..event_loop import entered, wait_for
from ..problems import Problem
from .project import Project

Argument = Literal["config", "runtime", "nothing"]

_RUNTIME_TYPE = re.compile(r"\b(ServerRuntime|_ExecutionRuntime|_ReadRuntime)\b")


class Factory:
    """A function that returns or yields a graph."""

    def __init__(self, function: Callable[..., Any], project: Project) -> None:
        self._function = function
        self._arguments = _arguments(function, project)

    def takes(self, argument: Argument) -> bool:
        return argument in self._arguments.values()

    def call(self, config: RunnableConfig, context: dict[str, Any], store: BaseStore) -> Any:
        runtime: ServerRuntime[Any] = _ExecutionRuntime(
            access_context="threads.create_run", store=store, context=context
        )
        values = {"config": ensure_config(config), "runtime": runtime, "nothing": None}
        return self._function(**{name: values[kind] for name, kind in self._arguments.items()})


def unwrap(result: Any, stack: ExitStack) -> Any:
    """Await a function's result, or enter it if it is a context manager. `stack` leaves it."""
    if inspect.isawaitable(result):
        result = wait_for(result)
    if hasattr(result, "__aenter__"):
        return stack.enter_context(entered(result))
    if hasattr(result, "__enter__"):
        return stack.enter_context(result)
    return result


def _arguments(function: Callable[..., Any], project: Project) -> dict[str, Argument]:
    """Return what to pass for each parameter. One that is left out keeps its default."""
    parameters = {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    types = {name: parameter.annotation for name, parameter in parameters.items()}
    with suppress(Exception):  # A type may be imported only for the type checker.
        types |= get_type_hints(function)
    runtimes = [name for name in parameters if _RUNTIME_TYPE.search(str(types[name]))]
    # The server passes the config as the one other argument, whatever that is called.
    follows_server = project.has_server_config or bool(runtimes)
    other_is_config = follows_server and len(parameters) - len(runtimes) == 1

    arguments: dict[str, Argument] = {}
    for name, parameter in parameters.items():
        is_required = parameter.default is parameter.empty
        if name in runtimes:
            arguments[name] = "runtime"
        elif name in ("config", "cfg") or "RunnableConfig" in str(types[name]):
            arguments[name] = "config"
        elif name in ("checkpointer", "store"):  # The graph is given ours before each turn.
            if is_required:
                arguments[name] = "nothing"
        elif other_is_config:
            arguments[name] = "config"
        elif is_required:
            raise Problem(
                "{agent} needs the argument {name}. A factory may take only a RunnableConfig and"
                " a ServerRuntime, annotated as such.",
                agent=project.label,
                name=name,
            )
    return arguments
