"""Importing a project's modules into this process, and importing them afresh."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from ..problems import Problem
from .project import Project

_OURS = Path(__file__).resolve().parents[2]
# Our own checkout, or Python itself, may lie within the project's folder.
_NEVER_OWN = (
    *(f"{_OURS / name}{os.sep}" for name in ("agent", "pages", "ui")),
    str(_OURS / "threadglass.py"),
    f"{Path(os.__file__).parent}{os.sep}",
)
_ALIAS = "your_project"
"""The package that holds a project's modules whose names are taken, as `email` is."""
_roots: list[Path] = []
_from_env_file: set[str] = set()


@contextmanager
def importing(project: Project) -> Iterator[ModuleType]:
    """Its module, read anew. If the block fails, the modules from before are back."""
    _set_environment(project.environment)
    old = {name: sys.modules.pop(name) for name in own_modules()}
    _add_roots(project)
    module = project.module
    top = module.partition(".")[0]
    if top in sys.modules or top in sys.stdlib_module_names:
        module = f"{_ALIAS}.{module}"
    # An edit that keeps a file's size, within the second, would not outdate its bytecode.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        importlib.invalidate_caches()
        yield importlib.import_module(module)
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
    # Streamlit puts our folder on the path, where our `agent/` could hide the project's.
    outdated = {str(root) for root in (*_roots, _OURS)}
    sys.path[:] = [entry for entry in sys.path if entry not in outdated]
    _roots[:] = [root for root in project.roots if root != _OURS or root == project.roots[0]]
    sys.path[:0] = map(str, _roots)
    sys.modules[_ALIAS] = alias = ModuleType(_ALIAS)
    alias.__path__ = list(map(str, _roots))


def _set_environment(values: dict[str, str]) -> None:
    """A variable that the shell has set wins, as with `load_dotenv`."""
    for key in _from_env_file:
        os.environ.pop(key, None)
    _from_env_file.clear()
    _from_env_file.update(values.keys() - os.environ.keys())
    os.environ.update({key: values[key] for key in _from_env_file})
