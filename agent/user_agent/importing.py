"""Import a project's modules into this process, and import them afresh after an edit."""

import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ..problems import Problem
from .project import Project

ALIAS = "your_project"
"""A package that holds the project's modules, for a file whose name is taken, as `email.py` is."""

_OUR_FOLDER = Path(__file__).resolve().parents[2]
# Our own checkout, or Python itself, may lie within the project's folder.
_NEVER_THE_PROJECTS = (
    *(f"{_OUR_FOLDER / name}{os.sep}" for name in ("agent", "pages", "ui")),
    str(_OUR_FOLDER / "threadglass.py"),
    f"{Path(os.__file__).parent}{os.sep}",
)
_roots: list[str] = []
"""The project's folders on `sys.path`."""


class _OurFolderLast:
    """An import finder that tries every folder of `sys.path` but ours.

    Streamlit keeps our folder on the path. From any place there, our `agent/`, `app.py`, `pages/`
    or `ui/` would hide a project's folder of that name that has no `__init__.py`.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, _target: object = None) -> ModuleSpec | None:
        if path is not None:  # A submodule is looked for in its package.
            return None
        folders = [entry for entry in sys.path if Path(entry).resolve() != _OUR_FOLDER]
        return PathFinder.find_spec(name, folders)


@contextmanager
def importing(project: Project) -> Iterator[Callable[[str], ModuleType]]:
    """Yield a function that imports the project's modules anew.

    If the block fails, the modules from before are back.
    """
    old_modules = _forget_modules()
    _set_roots(project.roots)
    taken = sys.modules.keys() | sys.stdlib_module_names

    def import_module(name: str) -> ModuleType:
        package = name.partition(".")[0]
        if package in taken and PathFinder.find_spec(package, _roots):
            name = f"{ALIAS}.{name}"
        return importlib.import_module(name)

    # An edit that keeps a file's size, within the second, would not outdate its bytecode.
    setting_before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        importlib.invalidate_caches()
        yield import_module
    except BaseException:
        _forget_modules()
        sys.modules.update(old_modules)
        raise
    finally:
        sys.dont_write_bytecode = setting_before


def own_modules() -> dict[str, str]:
    """Return the path of each of the project's modules that has been imported, by its name."""
    paths = {name: _path_of(module) for name, module in sys.modules.copy().items()}
    return {
        name: path for name, path in paths.items() if name != "__main__" and is_in_project(path)
    }


def fault_in_own_code(error: BaseException, is_own: Callable[[str], bool]) -> Problem | None:
    """Describe the error with the project's last line that led to it. Return None if none did."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    detail = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 1))
        detail = error.msg
    cause = type(error).__name__
    if detail:
        cause += ": " + detail.replace(f"{ALIAS}.", "")
    for file, line in reversed(places):
        if is_own(file):
            return Problem("{path}, line {line}: {cause}", path=file, line=line, cause=cause)
    return None


def _forget_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in own_modules()}


def _path_of(module: object) -> str:
    """Return a module's file, the folder of a package without `__init__.py`, or else ""."""
    attributes = getattr(module, "__dict__", {})  # `getattr` would wake a lazy module.
    if file := attributes.get("__file__"):
        return str(file)
    with suppress(Exception):  # Libraries put all sorts of objects into `sys.modules`.
        folder = next(iter(attributes["__spec__"].submodule_search_locations))
        return f"{folder}{os.sep}"
    return ""


def is_library(path: str) -> bool:
    """Return True for a file of Python, of Threadglass or of an installed package."""
    return (
        "site-packages" in path or "dist-packages" in path or path.startswith(_NEVER_THE_PROJECTS)
    )


def is_in_project(path: str) -> bool:
    return not is_library(path) and any(path.startswith(root + os.sep) for root in _roots)


def _set_roots(roots: tuple[Path, ...]) -> None:
    """Put the project's folders first on `sys.path`, in place of those of the last load."""
    for root in _roots:
        if root in sys.path:
            sys.path.remove(root)
    _roots[:] = [str(root) for root in roots]
    sys.path[:0] = _roots
    if _OurFolderLast not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _OurFolderLast)
    alias = ModuleType(ALIAS)
    alias.__path__ = list(_roots)
    sys.modules[ALIAS] = alias
