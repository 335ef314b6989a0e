"""Importing a project's modules into this process, and importing them afresh."""

import builtins
import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from ..problems import Problem
from .project import Project

_OURS = Path(__file__).resolve().parents[2]
_OUR_NAMES = ("agent", "app", "pages", "ui")
# Our own checkout, or Python itself, may lie within the project's folder.
_NEVER_OWN = (
    *(f"{_OURS / name}{os.sep}" for name in _OUR_NAMES),
    str(_OURS / "__init__.py"),
    f"{Path(os.__file__).parent}{os.sep}",
)
_ALIAS = "your_project"
"""The package that holds a project's modules whose names are taken, as `agent` often is."""
_plain_import = builtins.__import__
_roots: list[Path] = []
_aliased: set[str] = set()
_from_env_file: set[str] = set()


@contextmanager
def importing(project: Project) -> Iterator[ModuleType]:
    """Its module, read anew. If the block fails, the modules from before are back."""
    _set_environment(project.environment)
    old = {name: sys.modules.pop(name) for name in own_modules()}
    _add_roots(project)
    top = project.module.partition(".")[0]
    # An edit that keeps a file's size, within the second, would not outdate its bytecode.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        importlib.invalidate_caches()
        yield importlib.import_module(f"{_ALIAS}." * (top in _aliased) + project.module)
    except BaseException:
        for name in own_modules():
            del sys.modules[name]
        sys.modules |= old
        raise
    finally:
        sys.dont_write_bytecode = wrote_bytecode


def own_modules() -> dict[str, str]:
    """By name, the file of each of the project's modules that has been imported."""
    places = ((name, _place_of(module)) for name, module in sys.modules.copy().items())
    return {name: place for name, place in places if name != "__main__" and _is_own(place)}


def fault_in_own_code(error: BaseException) -> Problem | None:
    """With the project's last line that led to it, if one did."""
    places = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places, cause = [*places, (error.filename, error.lineno or 1)], error.msg
    for file, line in reversed(places):
        if _is_own(file):
            cause = f"{type(error).__name__}: {cause}".replace(f"{_ALIAS}.", "").removesuffix(": ")
            return Problem("{path}, line {line}: {cause}", path=file, line=line, cause=cause)
    return None


def _place_of(module: object) -> str:
    names = getattr(module, "__dict__", {})
    if file := names.get("__file__"):
        return str(file)
    # A folder without `__init__.py` would go on offering its old modules.
    with suppress(Exception):
        return f"{next(iter(names['__spec__'].submodule_search_locations))}{os.sep}"
    return ""


def _is_own(file: object) -> bool:
    if not isinstance(file, str) or "site-packages" in file or "dist-packages" in file:
        return False
    return file.startswith(tuple(f"{root}{os.sep}" for root in _roots)) and not file.startswith(
        _NEVER_OWN
    )


def _add_roots(project: Project) -> None:
    sys.path[:] = [entry for entry in sys.path if entry not in map(str, _roots)]
    _roots[:] = [root for root in project.roots if root != _OURS or root == project.roots[0]]
    sys.path[1:1] = [str(root) for root in _roots if root != _OURS]
    sys.modules[_ALIAS] = alias = ModuleType(_ALIAS)
    alias.__path__ = list(map(str, _roots))
    top = project.module.partition(".")[0]
    taken = {*_OUR_NAMES, *[top] * (top in sys.modules or top in sys.stdlib_module_names)}
    _aliased.clear()
    _aliased.update(
        name
        for name in taken
        for r in _roots
        if (r / name).is_dir() or (r / f"{name}.py").is_file()
    )
    builtins.__import__ = _import if _aliased else _plain_import


def _import(
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    top = name.partition(".")[0]
    if level or top not in _aliased or not _is_own((globals or {}).get("__file__")):
        return _plain_import(name, globals, locals, fromlist, level)
    module = _plain_import(f"{_ALIAS}.{name}", globals, locals, fromlist, 0)
    return module if fromlist else sys.modules[f"{_ALIAS}.{top}"]


def _set_environment(values: dict[str, str]) -> None:
    """A variable that the shell has set wins, as with `load_dotenv`."""
    for key in _from_env_file:
        os.environ.pop(key, None)
    _from_env_file.clear()
    _from_env_file.update(values.keys() - os.environ.keys())
    os.environ.update({key: values[key] for key in _from_env_file})
