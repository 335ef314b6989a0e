"""Find the module, name and environment that `app.py:agent` or `langgraph.json` stands for."""

import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from ..decoding import as_utf8
from ..problems import Problem

_SPEC = re.compile(r"(?P<path>.+\.(?:py|json))(?::(?P<name>.*))?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Project:
    label: str
    """What messages call the agent, such as `app.py:agent`."""
    module: str
    name: str
    """The name of the graph or its factory in that module."""
    roots: tuple[Path, ...]
    """The folders that the project's modules are imported from."""
    environment: dict[str, str]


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
    return Project(
        label=f"{path.name}:{name}",
        module=module,
        name=name,
        roots=tuple(dict.fromkeys(roots)),
        environment=_read_env_file(nearest) if nearest else {},
    )


def _from_config(path: Path, graph_name: str) -> Project:
    try:
        config = json.loads(_read_text(path))
    except json.JSONDecodeError as error:
        raise Problem(
            "{path}, line {line}: {cause}", path=path, line=error.lineno, cause=error.msg
        ) from None
    graph_name, location = _chosen_graph(config, path, graph_name)
    module, _, name = location.rpartition(":")
    folder = path.parent
    roots = _dependency_roots(config, folder)
    if module.endswith(".py"):
        file = (folder / module).resolve()
        if not file.is_file():
            raise Problem("There is no file {path}.", path=file)
        module, root = _module_and_root(file)
        roots.insert(0, root)
    elif not all(part.isidentifier() for part in module.split(".")):
        raise Problem("The graph {name} must be given as FILE.py:NAME.", name=graph_name)
    env = config.get("env", ".env")
    variables = env if isinstance(env, dict) else _read_env_file(folder / str(env))
    return Project(
        label=f"{path.name}:{graph_name}",
        module=module,
        name=name,
        roots=tuple(dict.fromkeys(roots)),
        environment={str(key): str(value) for key, value in variables.items()},
    )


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
    """Return the config's local dependencies and its own folder, each with its `src/`."""
    listed = config.get("dependencies")
    dependencies = listed if isinstance(listed, list) else []
    local = [folder / str(entry) for entry in dependencies if str(entry).startswith(".")]
    roots = []
    for package in (*local, folder):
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


def _read_env_file(file: Path) -> dict[str, str]:
    if not file.is_file():
        return {}
    values = dotenv_values(stream=io.StringIO(_read_text(file)))
    return {name: value for name, value in values.items() if value is not None}


def _read_text(file: Path) -> str:
    return as_utf8(file.read_bytes(), "strict")[0].decode()
