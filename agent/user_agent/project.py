"""From `app.py:agent` or `langgraph.json` to a module, a name and an environment."""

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
    module: str
    name: str
    roots: tuple[Path, ...]
    """The folders that its modules are imported from."""
    environment: dict[str, str]


def absolute(spec: str) -> str:
    path, name = _parts(spec)
    return f"{path}:{name}" if name else str(path)


def read_project(spec: str) -> Project:
    path, name = _parts(spec)
    if not path.is_file():
        raise Problem("There is no file {path}.", path=path)
    if path.suffix.lower() == ".json":
        return _from_config(path, name)
    module, root = _module_of(path)
    folders = (path.parent, root, root.parent if root.name == "src" else root, Path.cwd())
    env_file = next((f / ".env" for f in folders if (f / ".env").is_file()), None)
    roots = tuple(dict.fromkeys((root, Path.cwd(), path.parent)))
    return Project(f"{path.name}:{name}", module, name, roots, _environment(env_file))


def _parts(spec: str) -> tuple[Path, str]:
    if not (found := _SPEC.fullmatch(spec.strip())):
        raise Problem("--agent takes FILE.py:NAME or langgraph.json, not “{spec}”.", spec=spec)
    return Path(found["path"]).expanduser().resolve(), found["name"] or ""


def _from_config(path: Path, chosen: str) -> Project:
    try:
        config = json.loads(_text(path))
    except json.JSONDecodeError as error:
        raise Problem(
            "{path}, line {line}: {cause}", path=path, line=error.lineno, cause=error.msg
        ) from None
    graphs = config.get("graphs") if isinstance(config, dict) else None
    if not graphs or not isinstance(graphs, dict):
        raise Problem("{path} lists no graphs.", path=path)
    chosen = chosen or (next(iter(graphs)) if len(graphs) == 1 else "")
    if chosen not in graphs:
        raise Problem(
            "Name one of the graphs in {path}, as {file}:NAME: {names}.",
            path=path,
            file=path.name,
            names=", ".join(graphs),
        )
    entry = graphs[chosen].get("path") if isinstance(graphs[chosen], dict) else graphs[chosen]
    module, _, name = str(entry).rpartition(":")
    folder = path.parent
    roots = [folder / each for each in _listed(config.get("dependencies")) if each.startswith(".")]
    roots = [inner for root in (*roots, folder) for inner in (root, root / "src") if inner.is_dir()]
    if module.endswith(".py"):
        if not (file := (folder / module).resolve()).is_file():
            raise Problem("There is no file {path}.", path=file)
        module, root = _module_of(file)
        roots = [root, *roots]
    elif not all(part.isidentifier() for part in module.split(".")):
        raise Problem("The graph {name} must be given as FILE.py:NAME.", name=chosen)
    env = config.get("env", ".env")
    environment = env if isinstance(env, dict) else _environment(folder / str(env))
    return Project(
        label=f"{path.name}:{chosen}",
        module=module,
        name=name,
        roots=tuple(dict.fromkeys(root.resolve() for root in roots)),
        environment={str(key): str(value) for key, value in environment.items()},
    )


def _module_of(file: Path) -> tuple[str, Path]:
    """Within its package, if it has one, so that relative imports work."""
    parts, root = [file.stem] * (file.stem != "__init__"), file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        parts, root = [root.name, *parts], root.parent
    return ".".join(parts), root


def _environment(file: Path | None) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(_text(file))) if file and file.is_file() else {}
    return {key: value for key, value in values.items() if value is not None}


def _text(file: Path) -> str:
    return as_utf8(file.read_bytes(), "strict")[0].decode()


def _listed(value: Any) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else []
