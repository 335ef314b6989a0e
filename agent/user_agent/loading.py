"""The graph that `--agent` names. It is loaded once, and again when the user asks."""

import inspect
import os
import threading
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..event_loop import wait_for
from ..middleware.messages import compact_json
from ..problems import Problem
from ..workspace.turns.agent import Graph, messages_field
from .importing import fault_in_own_code, importing, own_modules
from .project import Project, read_project

OWN_REVISION = "own-"
"""Starts the revision of every turn that a user's own agent ran."""
_GIVEN_LATER = ("checkpointer", "store")
_loaded: dict[str, "Loaded"] = {}
_lock = threading.RLock()


class Loaded:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._graphs: dict[str, Graph] = {}
        self._opened, self._opened_async = ExitStack(), AsyncExitStack()
        try:
            with importing(project) as module:
                self._source = _named(vars(module), project)
                self._arguments = self._factory_arguments()
                if "config" not in self._arguments.values():
                    self.graph({})
        except (Exception, SystemExit) as error:
            self.close()
            raise self.explained(error) from None
        self._files = sorted(set(own_modules().values()))
        self.revision = self._revision()

    @property
    def is_outdated(self) -> bool:
        return self._revision() != self.revision

    def graph(self, config: RunnableConfig) -> Graph:
        """A factory that takes the config is called once for each config."""
        key = compact_json(config) if "config" in self._arguments.values() else ""
        with _lock:
            if key not in self._graphs:
                self._graphs[key] = self._checked(self._made(config))
            return self._graphs[key]

    def explained(self, error: BaseException) -> Problem:
        if isinstance(error, Problem):
            return error
        problem = fault_in_own_code(error) or Problem(
            "{path} failed to load: {cause}",
            path=self.project.label,
            cause=f"{type(error).__name__}: {error}",
        )
        return self.without_secrets(problem)

    def without_secrets(self, problem: Problem) -> Problem:
        for name, value in problem.values.items():
            for secret in self.project.environment.values():
                if len(secret) >= 12 and name != "path" and secret in str(value):
                    problem.values[name] = value = str(value).replace(secret, "[key]")
        return problem

    def close(self) -> None:
        with suppress(Exception):
            self._opened.close()
        with suppress(Exception):
            wait_for(self._opened_async.aclose())

    def _factory_arguments(self) -> dict[str, str]:
        """What each parameter gets: the config, or nothing."""
        if isinstance(self._source, CompiledStateGraph | StateGraph) or not callable(self._source):
            return {}
        arguments = {}
        for name, parameter in inspect.signature(self._source).parameters.items():
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name in ("config", "cfg") or "RunnableConfig" in str(parameter.annotation):
                arguments[name] = "config"
            elif parameter.default is parameter.empty and not is_variadic:
                if name not in _GIVEN_LATER:
                    raise Problem(
                        "{agent} needs the argument {name}. A factory may take only a config.",
                        agent=self.project.label,
                        name=name,
                    )
                arguments[name] = "nothing"
        return arguments

    def _made(self, config: RunnableConfig) -> Any:
        made = self._source
        if callable(made) and not isinstance(made, CompiledStateGraph | StateGraph):
            made = made(
                **{n: config if to == "config" else None for n, to in self._arguments.items()}
            )
        if inspect.isawaitable(made):
            made = wait_for(made)
        if hasattr(made, "__aenter__"):
            made = wait_for(self._opened_async.enter_async_context(made))
        elif hasattr(made, "__enter__"):
            made = self._opened.enter_context(made)
        return made.compile() if isinstance(made, StateGraph) else made

    def _checked(self, made: Any) -> Graph:
        label = self.project.label
        if not isinstance(made, CompiledStateGraph):
            raise Problem(
                "{agent} is a {type}, not a graph or a function that returns one.",
                agent=label,
                type=type(made).__name__,
            )
        if messages_field(made) not in made.channels:
            raise Problem("The state of {agent} has no list of messages.", agent=label)
        return made

    def _revision(self) -> str:
        digest = 0
        for file in filter(os.path.isfile, self._files):
            digest = crc32(Path(file).read_bytes(), digest)
        return f"{OWN_REVISION}{digest:x}"


def loaded(spec: str) -> Loaded:
    with _lock:
        return _loaded.get(spec) or reload(spec)


def reload(spec: str) -> Loaded:
    """If the new code does not load, the old graph stays."""
    with _lock:
        new = Loaded(read_project(spec))
        for old in _loaded.values():
            old.close()
        _loaded.clear()
        _loaded[spec] = new
        return new


def _named(names: dict[str, Any], project: Project) -> Any:
    if project.name in names:
        return names[project.name]
    graphs = [n for n, value in names.items() if isinstance(value, CompiledStateGraph | StateGraph)]
    own = (n for n, v in names.items() if getattr(v, "__module__", None) == names["__name__"])
    offered = ", ".join(graphs or [name for name in own if inspect.isfunction(names[name])]) or "-"
    path = names.get("__file__") or project.module
    if not project.name:
        raise Problem("Name the graph, as {path}:NAME. It has: {names}.", path=path, names=offered)
    raise Problem(
        "{path} defines no “{name}”. It has: {names}.", path=path, name=project.name, names=offered
    )
