"""The user's own middleware, from a Python file."""

import runpy
import sys
from pathlib import Path
from typing import Any

from langchain.agents.middleware import AgentMiddleware

from ..problems import Problem
from .hooks import Middleware
from .spec import FileRule


def run_file(path: str) -> dict[str, Any]:
    """The names that a Python file binds. Like a script, it can import the modules beside it."""
    if (folder := str(Path(path).resolve().parent)) not in sys.path:
        sys.path.append(folder)
    return runpy.run_path(path)


def load_file(rule: FileRule) -> tuple[object, list[Middleware]]:
    """What the file binds to the rule's name, and the middleware that this stands for."""
    path = Path(rule.path).expanduser()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=rule.path)
    try:
        found = run_file(str(path)).get(rule.name)
        listed = found if isinstance(found, list | tuple) else [found]
        items: list[Any] = [item() if isinstance(item, type) else item for item in listed]
    except Exception as error:
        raise Problem(
            "{path} failed to load: {cause}",
            path=rule.path,
            cause=f"{type(error).__name__}: {error}",
        ) from error
    if not all(isinstance(item, AgentMiddleware) for item in items):
        raise Problem(
            "{path} has no middleware, or list of them, named “{name}”.",
            path=rule.path,
            name=rule.name,
        )
    return found, items
