"""Saying what went wrong in a visitor's code, and at which of the visitor's lines."""

import builtins
import re

from langchain.agents import middleware
from langchain_core import messages
from pydantic_monty import MontyError, MontyRuntimeError, MontySyntaxError

from ..problems import Problem

MAX_SECONDS = 0.5
MAX_MEMORY_MB = 32
LONGEST_CAUSE = 300

# Monty names code by its place in the session, and the stand-ins come first.
_VISITORS_FILE = "<python-input-1>"
_UNSUPPORTED = re.compile(r"not (yet )?support|^(NotImplemented|Import|ModuleNotFound)Error")
_MISSING_NAME = re.compile(r"(?:'(\w+)' object has no attribute|NameError: name) '(\w+)'")
_MISSING_IN_MODULE = re.compile(r"(module|type object) '[a-z]+' has no attribute")


class CodeProblem(Problem):
    """A fault in a visitor's code."""

    printed = ""
    """What the code printed before it failed."""

    @property
    def line(self) -> int | None:
        return int(str(self.values["line"])) if "line" in self.values else None


class Refused(Problem):
    """The code asked for or returned something that is not allowed. The run adds the line."""


def at_line(line: int, cause: Problem) -> CodeProblem:
    return CodeProblem("Line {line} of your code: {cause}", line=line, cause=cause)


def python_error(text: str) -> Problem:
    """Return an error that Python would report too. Its text is not translated."""
    return Problem("{error}", error=text[:LONGEST_CAUSE])


def unsupported(what: str) -> Problem:
    return Problem(
        "The sandbox does not support this, though Python may: {what}", what=what[:LONGEST_CAUSE]
    )


def not_kept(name: str) -> Refused:
    return Refused(
        "The sandbox starts afresh at each call, so it cannot keep changes to {name}."
        " In a real agent, all users would share them. Keep what you need in the state.",
        name=name,
    )


def out_of_time() -> Refused:
    return Refused(
        "It ran for more than {limit} ms, and was stopped. Does a loop never end?",
        limit=int(MAX_SECONDS * 1000),
    )


def out_of_memory() -> Refused:
    return Refused(
        "It needed more than {limit} MB of memory, and was stopped.", limit=MAX_MEMORY_MB
    )


def innermost_line(error: MontyError, code: str) -> int | None:
    """Return the innermost line of the error's traceback that is in the visitor's code."""
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return None
    last_line = code.count("\n") + 1  # The line after it is our call of the code.
    lines = [frame.line for frame in error.traceback() if frame.filename == _VISITORS_FILE]
    return next((line for line in reversed(lines) if line <= last_line), None)


def explain_monty_error(error: MontyError) -> Problem:
    text = str(error)[:LONGEST_CAUSE]
    if text.startswith("TimeoutError: feed") or getattr(error, "timed_out", False):
        return out_of_time()
    if text.startswith("MemoryError"):
        return out_of_memory()
    if text.startswith("PermissionError") or "not supported in this environment" in text:
        return Problem("The sandbox has no files, network or environment.")
    shown = text.replace("'ReModule' object", "module 're'")
    if not isinstance(error, MontyRuntimeError) or _is_sandbox_limit(text):
        return unsupported(shown.removeprefix("NotImplementedError: "))
    return python_error(shown)


def _is_sandbox_limit(text: str) -> bool:
    """Return whether the error is the sandbox's own, and not one that Python would report too."""
    if text.startswith(("TimeoutError: sleep", "RuntimeError: suspension")):
        return True
    if missing := _MISSING_NAME.search(text):
        return _exists_in_python(missing[1], missing[2])
    if _MISSING_IN_MODULE.search(text):
        return True
    if "object does not support" in text or "not supported between" in text:
        return False  # Python words two of its own errors like this.
    return bool(_UNSUPPORTED.search(text))


def _exists_in_python(class_name: str | None, name: str) -> bool:
    """Return whether the real class has that attribute. With no class, look for a built-in."""
    if class_name is None:
        return hasattr(builtins, name)
    if class_name == "ReModule":
        return hasattr(re, name)
    return any(
        hasattr(module, class_name) and hasattr(getattr(module, class_name), name)
        for module in (builtins, messages, middleware, re)
    )
