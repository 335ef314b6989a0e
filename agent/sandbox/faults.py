"""What went wrong in a visitor's code, at which of their lines."""

import builtins
import re

from langchain.agents import middleware
from langchain_core import messages
from pydantic_monty import MontyError, MontyRuntimeError, MontySyntaxError

from ..problems import Problem

SECONDS = 0.5
MEMORY_MB = 32
_LONGEST_CAUSE = 300
# Monty names code by its place in the session, and the stand-ins come first.
_VISITORS_FILE = "<python-input-1>"
_LACKING = re.compile(r"not (yet )?support|^(NotImplemented|Import|ModuleNotFound)Error")
_MISSING = re.compile(r"(?:'(\w+)' object has no attribute|NameError: name) '(\w+)'")
_MISSING_IN_MODULE = re.compile(r"(module|type object) '[a-z]+' has no attribute")


class CodeProblem(Problem):
    printed = ""

    @property
    def line(self) -> int | None:
        return int(str(self.values["line"])) if "line" in self.values else None


def at_line(line: int, cause: Problem) -> CodeProblem:
    return CodeProblem("Line {line} of your code: {cause}", line=line, cause=cause)


def raised(error: str) -> Problem:
    return Problem("{error}", error=error[:_LONGEST_CAUSE])


def unsupported(what: str) -> Problem:
    return Problem(
        "The sandbox does not support this, though Python may: {what}", what=what[:_LONGEST_CAUSE]
    )


def out_of_time() -> Problem:
    return Problem(
        "It ran for more than {limit} ms, and was stopped. Does a loop never end?",
        limit=int(SECONDS * 1000),
    )


def out_of_memory() -> Problem:
    return Problem("It needed more than {limit} MB of memory, and was stopped.", limit=MEMORY_MB)


def explained(error: MontyError, source: str, default_line: int) -> CodeProblem:
    has_frames = isinstance(error, MontyRuntimeError | MontySyntaxError)
    frames = error.traceback() if has_frames else []  # type: ignore[attr-defined]
    last = source.count("\n") + 1
    lines = [f.line for f in frames if f.filename == _VISITORS_FILE and f.line <= last]
    return at_line(lines[-1] if lines else default_line, _cause(error))


def _cause(error: MontyError) -> Problem:
    said = str(error)[:_LONGEST_CAUSE]
    if said.startswith("TimeoutError: feed") or getattr(error, "timed_out", False):
        return out_of_time()
    if said.startswith("MemoryError"):
        return out_of_memory()
    if said.startswith("PermissionError") or "not supported in this environment" in said:
        return Problem("The sandbox has no files, network or environment.")
    shown = said.replace("'ReModule' object", "module 're'")
    if not isinstance(error, MontyRuntimeError) or _is_lacking(said):
        return unsupported(shown.removeprefix("NotImplementedError: "))
    return raised(shown)


def _real_owners(name: str | None) -> list[object]:
    """What Python has in place of the sandbox's class of that name."""
    if name in (None, "ReModule"):
        return [re if name else builtins]
    homes = (builtins, messages, middleware, re)
    return [getattr(home, str(name)) for home in homes if hasattr(home, str(name))]


def _is_lacking(said: str) -> bool:
    """Whether the fault is the sandbox's own, and not one that Python would report too."""
    if said.startswith(("TimeoutError: sleep", "RuntimeError: suspension")):
        return True
    if missing := _MISSING.search(said):
        owner, name = missing.groups()
        return any(hasattr(real, name) for real in _real_owners(owner))
    is_pythons = "object does not support" in said or "not supported between" in said
    return bool(_MISSING_IN_MODULE.search(said) or (_LACKING.search(said) and not is_pythons))
