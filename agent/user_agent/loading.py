"""The graph that `--agent` names. It is loaded once, and again when the user asks."""

import dataclasses
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import UUID, uuid5
from zlib import crc32

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, ensure_embeddings
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

from ..middleware.messages import compact_json
from ..problems import Problem
from ..workspace.database.base import Database
from ..workspace.database.store_entries import StoreEntries
from ..workspace.turns.agent import Graph
from .environment import keeping_our_settings, set_variables
from .factories import Factory, unwrap
from .importing import ALIAS, fault_in_own_code, importing, is_in_project, own_modules
from .inputs import check_input
from .project import Project, Reference, read_project
from .server_store import Index, ServerStore
from .store import LayeredStore

OWN_REVISION = "own-"
"""The start of the revision of every turn that a user's own agent ran."""

_GRAPH_TYPES = (Pregel, StateGraph)
# The server makes the id of a graph's default assistant from this and the graph's name.
_ASSISTANT_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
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
        try:
            set_variables(project.environment)
            with keeping_our_settings(), importing(project) as import_module:
                self._load(import_module)
        except (Exception, SystemExit) as error:
            self.close()
            raise self.explained(error) from None
        self._files = [Path(path) for path in sorted(set(own_modules().values()))]
        self.revision = self._revision_on_disk()
        self.former_class_names = _register_former_names()

    @property
    def is_outdated(self) -> bool:
        return self._revision_on_disk() != self.revision

    @contextmanager
    def open_graph(
        self, config: RunnableConfig, context: dict[str, Any], store: BaseStore
    ) -> Iterator[Graph]:
        """Yield the graph for one turn. `store` is for a factory that takes a `ServerRuntime`."""
        factory = self._factory
        if factory and (self.project.has_server_config or factory.takes("runtime")):
            # The server calls a factory for each run, and leaves its context manager after it.
            stack = ExitStack()
            try:
                yield self._build(config, context, store, stack)
            finally:
                _close(stack)
            return
        key = compact_json(config) if factory and factory.takes("config") else ""
        with _lock:
            if key not in self._graphs:
                self._graphs[key] = self._build(config, context, store, self._opened)
        yield self._graphs[key]

    def store(self, home: Database, graphs_own: BaseStore | None = None) -> BaseStore:
        """Return the Store for a turn. It writes only to `home`."""
        theirs = self._own_store or graphs_own
        store = LayeredStore(home.agent_store, theirs)
        if self._index or (self.project.has_server_config and theirs is None):
            return ServerStore(store, StoreEntries(home.sql), self._index)
        return store

    def explained(self, error: BaseException) -> Problem:
        """Return an error of loading as a `Problem`, with the project's line if it has one."""
        if isinstance(error, Problem):
            return error
        problem = fault_in_own_code(error, is_in_project) or Problem(
            "{path} failed to load: {cause}",
            path=self.project.label,
            cause=f"{type(error).__name__}: {error}",
        )
        return self.without_secrets(problem)

    def without_secrets(self, problem: Problem) -> Problem:
        """Hide the values of the project's `.env` in the problem, and return the problem."""
        for secret in self.project.secrets:
            if len(secret) < _SHORTEST_SECRET:
                continue
            for name, value in problem.values.items():
                if name != "path" and secret in str(value):
                    problem.values[name] = str(value).replace(secret, "[key]")
        return problem

    def close(self) -> None:
        """Leave the context managers that were to stay open until the next load."""
        _close(self._opened)

    def _load(self, import_module: Callable[[str], ModuleType]) -> None:
        def find(reference: Reference) -> Any:
            return _named_object(import_module(reference.module), reference)

        project = self.project
        self._source = find(project.graph)
        self._factory = Factory(self._source, project) if callable(self._source) else None
        self._index = None
        if project.index:
            embed, fields = project.index
            embeddings = ensure_embeddings(find(embed) if isinstance(embed, Reference) else embed)
            self._index = Index(embeddings, fields)
        self._own_store = self._open_store(find(project.store)) if project.store else None
        if not (
            self._factory and (self._factory.takes("config") or self._factory.takes("runtime"))
        ):
            with self.open_graph({}, {}, InMemoryStore()):
                pass  # A fault in the graph is reported now, and not at the first turn.

    def _open_store(self, source: Any) -> BaseStore:
        if (
            callable(source)
            and not hasattr(source, "__aenter__")
            and not hasattr(source, "__enter__")
        ):
            source = source()
        store = source if isinstance(source, BaseStore) else unwrap(source, self._opened)
        if not isinstance(store, BaseStore):
            raise Problem("store.path gives a {type}, not a Store.", type=type(store).__name__)
        return store

    def _build(
        self, config: RunnableConfig, context: dict[str, Any], store: BaseStore, stack: ExitStack
    ) -> Graph:
        graph_id = self.project.graph_id
        # LangGraph makes `runtime.server_info` from these.
        ids = {"graph_id": graph_id, "assistant_id": str(uuid5(_ASSISTANT_NAMESPACE, graph_id))}
        built = self._source
        if self._factory:
            config = {"configurable": ids | config.get("configurable", {}), "metadata": dict(ids)}
            built = self._factory.call(config, context, store)
        built = unwrap(built, stack)
        if isinstance(built, StateGraph):
            built = built.compile()
        if not isinstance(built, Pregel):
            raise Problem(
                "{agent} is a {type}, not a graph or a function that returns one.",
                agent=self.project.label,
                type=type(built).__name__,
            )
        check_input(built)
        return built.with_config({"configurable": ids})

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
        set_variables({})  # The project's `.env` may refer to the shell's values.
        try:
            new = LoadedAgent(read_project(spec))
        except BaseException:
            old = next(iter(_loaded.values()), None)
            set_variables(old.project.environment if old else {})
            raise
        for old in _loaded.values():
            old.close()
        _loaded.clear()
        _loaded[spec] = new
        return new


def _close(stack: ExitStack) -> None:
    with suppress(Exception, SystemExit):
        stack.close()


def _named_object(module: ModuleType, reference: Reference) -> Any:
    """Return what the project names in its module, or raise a `Problem` that offers other names."""
    defined = vars(module)
    if reference.name in defined:
        return defined[reference.name]
    graphs = [name for name, value in defined.items() if isinstance(value, _GRAPH_TYPES)]
    functions = [
        name
        for name, value in defined.items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]
    offered = ", ".join(graphs or functions) or "-"
    path = defined.get("__file__") or reference.module
    if not reference.name:
        raise Problem("Name the graph, as {path}:NAME. It has: {names}.", path=path, names=offered)
    raise Problem(
        "{path} defines no “{name}”. It has: {names}.",
        path=path,
        name=reference.name,
        names=offered,
    )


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
