"""The graph that `--agent` names. It is loaded once, and again when the user asks."""

import dataclasses
import inspect
import sys
import threading
from contextlib import AsyncExitStack, ExitStack, suppress
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from ..event_loop import wait_for
from ..middleware.messages import compact_json
from ..problems import Problem
from ..workspace.turns.agent import Graph, messages_field
from .importing import ALIAS, fault_in_own_code, importing, own_modules
from .project import Project, read_project

OWN_REVISION = "own-"
"""The start of the revision of every turn that a user's own agent ran."""

_GRAPH_TYPES = (CompiledStateGraph, StateGraph)
# A shorter value, such as `true` or a port, is no key, and hiding it would garble the message.
_SHORTEST_SECRET = 12
_ONCE_ALIASED = ("agent", "app", "pages", "ui")

_loaded: dict[str, "LoadedAgent"] = {}
_lock = threading.RLock()


class LoadedAgent:
    """A project's graph, or the factory that makes it, as the project's files were when loaded."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._graphs: dict[str, Graph] = {}
        self._opened = ExitStack()
        self._opened_async = AsyncExitStack()
        try:
            with importing(project) as module:
                self._source = _named_object(module, project)
                self._config_parameters, self._other_parameters = _parameters(self._source, project)
                if not self._config_parameters:
                    self.graph({})
        except (Exception, SystemExit) as error:
            self.close()
            raise self.explained(error) from None
        self._files = [Path(path) for path in sorted(set(own_modules().values()))]
        self.revision = self._revision_on_disk()
        self.former_class_names = _register_former_names()

    @property
    def is_outdated(self) -> bool:
        return self._revision_on_disk() != self.revision

    def graph(self, config: RunnableConfig) -> Graph:
        """Return the graph. A factory that takes the config is called once for each config."""
        key = compact_json(config) if self._config_parameters else ""
        with _lock:
            if key not in self._graphs:
                self._graphs[key] = _checked_graph(self._build(config), self.project)
            return self._graphs[key]

    def explained(self, error: BaseException) -> Problem:
        """Return an error of loading as a `Problem`, with the project's line if it has one."""
        if isinstance(error, Problem):
            return error
        problem = fault_in_own_code(error) or Problem(
            "{path} failed to load: {cause}",
            path=self.project.label,
            cause=f"{type(error).__name__}: {error}",
        )
        return self.without_secrets(problem)

    def without_secrets(self, problem: Problem) -> Problem:
        """Hide the values of the project's `.env` in the problem, and return the problem."""
        for secret in self.project.environment.values():
            if len(secret) < _SHORTEST_SECRET:
                continue
            for name, value in problem.values.items():
                if name != "path" and secret in str(value):
                    problem.values[name] = str(value).replace(secret, "[key]")
        return problem

    def close(self) -> None:
        """Leave the context managers that the factory returned."""
        with suppress(Exception):
            self._opened.close()
        with suppress(Exception):
            wait_for(self._opened_async.aclose())

    def _build(self, config: RunnableConfig) -> Any:
        built = self._source
        if _is_factory(built):
            for_config = dict.fromkeys(self._config_parameters, config)
            built = built(**for_config, **dict.fromkeys(self._other_parameters))
        if inspect.isawaitable(built):
            built = wait_for(built)
        if hasattr(built, "__aenter__"):
            built = wait_for(self._opened_async.enter_async_context(built))
        elif hasattr(built, "__enter__"):
            built = self._opened.enter_context(built)
        return built.compile() if isinstance(built, StateGraph) else built

    def _revision_on_disk(self) -> str:
        digest = 0
        for file in self._files:
            if file.is_file():
                digest = crc32(file.read_bytes(), digest)
        return f"{OWN_REVISION}{digest:x}"


def loaded(spec: str) -> LoadedAgent:
    """Return the agent, and load it if this is the first time."""
    with _lock:
        return _loaded.get(spec) or reload(spec)


def reload(spec: str) -> LoadedAgent:
    """Load the agent from its files. If the new code does not load, the old graph stays."""
    with _lock:
        new = LoadedAgent(read_project(spec))
        for old in _loaded.values():
            old.close()
        _loaded.clear()
        _loaded[spec] = new
        return new


def _named_object(module: ModuleType, project: Project) -> Any:
    """Return what the project names in its module, or raise a `Problem` that offers other names."""
    defined = vars(module)
    if project.name in defined:
        return defined[project.name]
    graphs = [name for name, value in defined.items() if isinstance(value, _GRAPH_TYPES)]
    functions = [
        name
        for name, value in defined.items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]
    offered = ", ".join(graphs or functions) or "-"
    path = defined.get("__file__") or project.module
    if not project.name:
        raise Problem("Name the graph, as {path}:NAME. It has: {names}.", path=path, names=offered)
    raise Problem(
        "{path} defines no “{name}”. It has: {names}.", path=path, name=project.name, names=offered
    )


def _is_factory(source: Any) -> bool:
    return callable(source) and not isinstance(source, _GRAPH_TYPES)


def _parameters(source: Any, project: Project) -> tuple[list[str], list[str]]:
    """Return the factory's parameters that get the config, and those that get None."""
    if not _is_factory(source):
        return [], []
    for_config, for_none = [], []
    for name, parameter in inspect.signature(source).parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name in ("config", "cfg") or "RunnableConfig" in str(parameter.annotation):
            for_config.append(name)
        elif is_variadic or parameter.default is not parameter.empty:
            continue
        elif name in ("checkpointer", "store"):  # The graph is given ours before each turn.
            for_none.append(name)
        else:
            raise Problem(
                "{agent} needs the argument {name}. A factory may take only a config.",
                agent=project.label,
                name=name,
            )
    return for_config, for_none


def _checked_graph(built: Any, project: Project) -> Graph:
    if not isinstance(built, CompiledStateGraph):
        raise Problem(
            "{agent} is a {type}, not a graph or a function that returns one.",
            agent=project.label,
            type=type(built).__name__,
        )
    if messages_field(built) not in built.channels:
        raise Problem("The state of {agent} has no list of messages.", agent=project.label)
    return built


def _register_former_names() -> list[tuple[str, str]]:
    """Let stored states find their classes, and return those classes' stored modules and names.

    Earlier releases imported a project's `app.py` as `your_project.app`, and so on, and a stored
    object names the module of its class.
    """
    names = []
    for module_name in own_modules():
        if module_name.partition(".")[0] not in _ONCE_ALIASED:
            continue
        module = sys.modules[module_name]
        former_name = f"{ALIAS}.{module_name}"
        sys.modules[former_name] = module
        names += [(former_name, name) for name, value in vars(module).items() if _holds_data(value)]
    return names


def _holds_data(value: object) -> bool:
    if not isinstance(value, type):
        return False
    return dataclasses.is_dataclass(value) or issubclass(value, BaseModel | Enum | tuple)
