"""Find the code, environment and Store that `app.py:agent` or `langgraph.json` stands for."""

import io
import json
import os
import re
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from dotenv import dotenv_values

from ..decoding import as_utf8
from ..problems import Problem, Sentence
from .environment import Variables, is_our_setting

_SPEC = re.compile(r"(?P<path>.+\.(?:py|json))(?::(?P<name>.*))?", re.IGNORECASE)


class Reference(NamedTuple):
    """Something that a module defines."""

    module: str
    name: str


class IndexSettings(NamedTuple):
    embed: Reference | str
    """The project's own function or object, or a `provider:model`."""
    fields: list[str]


@dataclass(frozen=True, slots=True)
class Project:
    label: str
    """What messages call the agent, such as `app.py:agent`."""
    graph_id: str
    graph: Reference
    """The graph or its factory."""
    roots: tuple[Path, ...]
    """The folders that the project's modules are imported from."""
    environment: Variables
    """The variables to set on top of the shell's."""
    secrets: tuple[str, ...]
    """The values to hide in errors."""
    notes: tuple[Sentence, ...]
    """What the user should know about settings that have no effect."""
    has_server_config: bool = False
    """Whether it comes from a `langgraph.json`, and so runs as under `langgraph dev`."""
    index: IndexSettings | None = None
    store: Reference | None = None
    """The Store that `store.path` puts in place of the server's."""


def absolute(spec: str) -> str:
    """Return the value of `--agent` with an absolute path."""
    path, name = _split_spec(spec)
    return f"{path}:{name}" if name else str(path)


def read_project(spec: str) -> Project:
    """Read the value of `--agent`, and the files of settings that it leads to. Import nothing."""
    path, name = _split_spec(spec)
    if not path.is_file():
        raise Problem("There is no file {path}.", path=path)
    if path.suffix.lower() == ".json":
        return _from_config(path, name)
    return _from_python_file(path, name)


def _split_spec(spec: str) -> tuple[Path, str]:
    found = _SPEC.fullmatch(spec.strip())
    if not found:
        raise Problem("--agent takes FILE.py:NAME or langgraph.json, not “{spec}”.", spec=spec)
    return Path(found["path"]).expanduser().resolve(), found["name"] or ""


def _from_python_file(path: Path, name: str) -> Project:
    module, root = _module_and_root(path)
    roots = [root, Path.cwd(), path.parent]
    if root.parent.name == "src":  # The file is in a package that has no `__init__.py`.
        roots.append(root.parent)
    project_folder = root.parent if root.name == "src" else root
    env_files = [folder / ".env" for folder in (path.parent, root, project_folder, Path.cwd())]
    nearest = next((file for file in env_files if file.is_file()), None)
    written = _read_env_file(nearest) if nearest else {}
    variables, notes = _without_our_settings(written)
    return Project(
        label=f"{path.name}:{name}",
        graph_id=name,
        graph=Reference(module, name),
        roots=tuple(dict.fromkeys(roots)),
        # The shell wins, as with `load_dotenv`.
        environment={key: value for key, value in variables.items() if key not in os.environ},
        secrets=tuple(filter(None, written.values())),
        notes=tuple(notes),
    )


def _from_config(path: Path, graph_name: str) -> Project:
    try:
        config = json.loads(_read_text(path))
    except json.JSONDecodeError as error:
        raise Problem(
            "{path}, line {line}: {cause}", path=path, line=error.lineno, cause=error.msg
        ) from None
    graph_name, location = _chosen_graph(config, path, graph_name)
    roots = _dependency_roots(config, path.parent)
    graph = _locate(location, path.parent, roots)
    if graph is None:
        raise Problem("The graph {name} must be given as FILE.py:NAME.", name=graph_name)
    index, store = _store_settings(config.get("store") or {}, path, roots)
    written, env_notes = _config_variables(config.get("env"), path)
    variables, notes = _without_our_settings(written)
    if unused := _server_only_settings(config):
        notes.append(
            Sentence(
                "Only LangGraph's server runs these parts of {file}: {names}.",
                file=path.name,
                names=", ".join(unused),
            )
        )
    return Project(
        label=f"{path.name}:{graph_name}",
        graph_id=graph_name,
        graph=graph,
        roots=tuple(dict.fromkeys(roots)),
        environment=variables,
        secrets=tuple(filter(None, written.values())),
        notes=(*env_notes, *notes),
        has_server_config=True,
        index=index,
        store=store,
    )


def _locate(location: str, folder: Path, roots: list[Path]) -> Reference | None:
    """Read `./file.py:name` or `package.module:name`, and add a file's root to `roots`."""
    module, _, name = location.rpartition(":")
    if not module.endswith(".py"):
        is_module = all(part.isidentifier() for part in module.split("."))
        return Reference(module, name) if is_module else None
    file = (folder / module).resolve()
    if not file.is_file():
        raise Problem("There is no file {path}.", path=file)
    module, root = _module_and_root(file)
    if module == root.name and root not in roots and root.parent in roots:
        # As a top-level module, `shop/shop.py` would hide its own folder.
        return Reference(f"{module}.{module}", name)
    # The server would not import from this root at all, so it comes first only if it must.
    others = [str(other) for other in roots if other != root]
    is_hidden = PathFinder.find_spec(module.partition(".")[0], others) is not None
    roots.insert(0 if is_hidden else len(roots), root)
    return Reference(module, name)


def _store_settings(
    store: Any, path: Path, roots: list[Path]
) -> tuple[IndexSettings | None, Reference | None]:
    """Return the config's `store.index` or its `store.path`. The server never uses both."""
    match store:
        case {"path": str(location)} if own := _locate(location, path.parent, roots):
            return None, own
        case {"index": {"embed": str(embed)} as index} if not store.get("path"):
            own = _locate(embed, path.parent, roots) if ".py:" in embed else None
            fields = index.get("fields") or ["$"]
            if isinstance(fields, list):
                return IndexSettings(own or embed, list(map(str, fields))), None
        case dict() if not store.get("path") and not store.get("index"):
            return None, None
    raise Problem(
        "The “store” of {path} must look like {example}.",
        path=path,
        example='{"index": {"embed": "./embed.py:embed", "dims": 384, "fields": ["text"]}}',
    )


def _config_variables(env: Any, path: Path) -> tuple[Variables, list[Sentence]]:
    """Return the variables that the config's `env` gives, and a note if a file was not read."""
    if isinstance(env, dict):
        return {name: None if value is None else str(value) for name, value in env.items()}, []
    if env:
        file = path.parent / str(env)
        if file.is_file():
            return _read_env_file(file), []
        missing = Sentence(
            "The “env” of {file} is {path}, which does not exist.", file=path.name, path=file
        )
        return {}, [missing]
    if (path.parent / ".env").is_file():
        unread = Sentence(
            "{file} has no “env”, so .env is not read, as under “langgraph dev”.", file=path.name
        )
        return {}, [unread]
    return {}, []


def _without_our_settings(written: Variables) -> tuple[Variables, list[Sentence]]:
    ours = [name for name in written if is_our_setting(name)]
    if not ours:
        return written, []
    note = Sentence("A project cannot set {names}. Use the shell.", names=", ".join(ours))
    return {name: value for name, value in written.items() if name not in ours}, [note]


def _server_only_settings(config: dict[str, Any]) -> list[str]:
    """Return the config's keys that name code which could change a reply, and is not run here."""
    names = []
    for section, key in (("auth", "path"), ("http", "app")):
        if isinstance(config.get(section), dict) and config[section].get(key):
            names.append(f"{section}.{key}")
    return names


def _chosen_graph(config: Any, path: Path, name: str) -> tuple[str, str]:
    """Return the graph's name and its `FILE.py:NAME`. A config's only graph need not be named."""
    graphs = config.get("graphs") if isinstance(config, dict) else None
    if not graphs or not isinstance(graphs, dict):
        raise Problem("{path} lists no graphs.", path=path)
    if not name and len(graphs) == 1:
        [name] = graphs
    if name not in graphs:
        raise Problem(
            "Name one of the graphs in {path}, as {file}:NAME: {names}.",
            path=path,
            file=path.name,
            names=", ".join(graphs),
        )
    entry = graphs[name]
    location = entry.get("path") if isinstance(entry, dict) else entry
    return name, str(location)


def _dependency_roots(config: dict[str, Any], folder: Path) -> list[Path]:
    """Return the config's own folder and its local dependencies, each with its `src/`."""
    listed = config.get("dependencies")
    dependencies = listed if isinstance(listed, list) else []
    # The other dependencies are names or URLs of packages, and so are not folders.
    packages = [folder, *(folder / str(entry) for entry in dependencies)]
    roots = []
    for package in packages:
        roots += [root.resolve() for root in (package, package / "src") if root.is_dir()]
    return roots


def _module_and_root(file: Path) -> tuple[str, Path]:
    """Return the file's name within its package, so that relative imports work, and the root."""
    parts = [] if file.stem == "__init__" else [file.stem]
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        parts.insert(0, root.name)
        root = root.parent
    return ".".join(parts), root


def _read_env_file(file: Path) -> Variables:
    return dotenv_values(stream=io.StringIO(_read_text(file)))


def _read_text(file: Path) -> str:
    return as_utf8(file.read_bytes(), "strict")[0].decode()
