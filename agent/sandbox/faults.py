"""Saying what went wrong in a visitor's code, and at which of the visitor's lines."""

import builtins
import logging
import operator
import pprint
import re
import string
import uuid
from collections.abc import Mapping

from langchain.agents.middleware import ModelRequest, ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from pydantic_monty import MontyError, MontyRuntimeError, MontySyntaxError

from ..problems import Problem

MAX_SECONDS = 0.5
MAX_MEMORY_MB = 32
LONGEST_CAUSE = 300

# Monty names code by its place in the session, and the stand-ins come first.
_VISITORS_FILE = "<python-input-1>"
_UNSUPPORTED = re.compile(r"not (yet )?support|^(NotImplemented|Import|ModuleNotFound)Error")
_MISSING_ATTRIBUTE = re.compile(r"'(?:re\.)?(\w+)' object has no attribute '(\w+)'")
_MISSING_IN_MODULE = re.compile(r"(module|type object) '[a-z]+' has no attribute")
_STAND_IN_MODULES = (logging, logging.Logger, operator, pprint, re, string, uuid)
_INSTEAD_OF_ATTRIBUTE = {
    "format_map": "format(**values)",
    "get_num_tokens": "count_tokens_approximately(messages)",
    "get_num_tokens_from_messages": "count_tokens_approximately(messages)",
    "model_dump_json": "json.dumps(message.model_dump())",
    "pretty_repr": "pretty_print()",
    "stream": "model.invoke(...)",
    "with_structured_output": "json.loads(model.invoke(...).text)",
}
_OF_THE_COLUMN = ("bind_tools", "model_settings", "response_format", "tool", "tool_choice", "tools")
_REAL_CLASSES = (
    *(str, list, dict, tuple, set, int, float, re.Match, re.Pattern),
    *(AIMessage, HumanMessage, SystemMessage, ToolMessage),
    *(ModelRequest, ToolCallRequest, Runtime, BaseStore, BaseChatModel),
)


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
        "The sandbox does not support this, though Python may: {what}. Remove it here, or"
        " name your file as a policy in local mode.",
        what=what[:LONGEST_CAUSE].removesuffix("."),
    )


def instead(what: str, replacement: str) -> Problem:
    return Problem(
        "The sandbox does not support {what}. Write {replacement} instead.",
        what=what[:LONGEST_CAUSE],
        replacement=replacement[:LONGEST_CAUSE],
    )


def _of_the_column(what: str) -> Problem:
    return Problem(
        "The model and the tools are the column's, so a hook cannot use {what}. Remove the part"
        " that uses it, or name your file as a policy in local mode.",
        what=what,
    )


def _not_in_context(name: str) -> Problem:
    return Problem(
        "The context has no {name}: a column gives user_id. To give more, add a field with a"
        " plain default to a @dataclass, and pass that to create_agent as context_schema. Or set"
        " context in a scenario file, or --context in a terminal.",
        name=name,
    )


def not_kept(name: str) -> Refused:
    return Refused(
        "The sandbox starts afresh at each call, so it cannot keep changes to {name}."
        " In a real agent, all users would share them. Use a local variable, or keep what must"
        " last in the state or in runtime.store.",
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


def innermost_line(error: MontyError, lines: Mapping[int, int]) -> int | None:
    """Return the visitor's innermost line in the traceback. `lines` maps the rewritten ones."""
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return None
    frames = [frame.line for frame in error.traceback() if frame.filename == _VISITORS_FILE]
    return next((lines[line] for line in reversed(frames) if line in lines), None)


def explain_monty_error(error: MontyError, lacking: Mapping[str, Problem]) -> Problem:
    text = str(error)[:LONGEST_CAUSE]
    if text.startswith("TimeoutError: feed") or getattr(error, "timed_out", False):
        return out_of_time()
    if text.startswith("MemoryError"):
        return out_of_memory()
    if _is_closed(text):
        return Problem(
            "The sandbox has no files, network or environment. Put the value in the code."
        )
    if undefined := re.match(r"NameError: name '(\w+)'", text):
        name = undefined[1]
        if name in lacking:
            return lacking[name]
        if name == "vars":
            return instead(name, "message.model_dump()")
        if not hasattr(builtins, name):
            return Problem(
                "NameError: {name} is not defined. Give it a value in this code.", name=name
            )
    if missing := _explain_missing(error, text):
        return missing
    if text.startswith("NotImplementedError: an empty match"):
        return Problem(
            "The sandbox does not support a pattern that can match nothing here."
            " Make it match at least one character, as with + in place of *."
        )
    shown = text.replace("'Namespace' object", "the module").removeprefix("NotImplementedError: ")
    if text.startswith("NotImplementedError: ") and " → " in text:
        return instead(*shown.split(" → ", 1))
    if not isinstance(error, MontyRuntimeError) or is_sandbox_limit(text):
        return unsupported(shown)
    return python_error(shown)


def _explain_missing(error: MontyError, text: str) -> Problem | None:
    """Explain an attribute, key or option that a stand-in lacks, if there is more to say of it."""
    if option := re.match(r"NotImplementedError: (override\((\w+)=\.\.\.\))", text):
        return _of_the_column(option[1]) if option[2] in ("model", *_OF_THE_COLUMN) else None
    if text.startswith("KeyError") and isinstance(error, MontyRuntimeError):
        frame = error.traceback()[-1]
        # Of the stand-ins, only the context looks up keys.
        if frame.function_name == "__getitem__" and frame.filename != _VISITORS_FILE:
            return _not_in_context(text.removeprefix("KeyError: ").strip("'"))
    if missing := _MISSING_ATTRIBUTE.search(text):
        owner, name = missing.groups()
        if owner == "ColumnContext":
            return _not_in_context(name)
        if owner in real_owners(name) and name in _OF_THE_COLUMN:
            return _of_the_column(f".{name}")
        if owner in real_owners(name) and name in _INSTEAD_OF_ATTRIBUTE:
            return instead(f".{name}", _INSTEAD_OF_ATTRIBUTE[name])
    return None


def _is_closed(text: str) -> bool:
    return text.startswith("PermissionError") or "not supported in this environment" in text


def is_sandbox_limit(text: str) -> bool:
    """Return whether the error is the sandbox's own, and not one that Python would report too."""
    if _is_closed(text) or text.startswith(
        ("TimeoutError: sleep", "RuntimeError: suspension", "NameError")
    ):
        return True
    if missing := _MISSING_ATTRIBUTE.search(text):
        owner, name = missing.groups()
        if owner == "Namespace":
            return any(hasattr(module, name) for module in _STAND_IN_MODULES)
        return owner in ("function", "Property", "Stock", "UUID") or owner in real_owners(name)
    if _MISSING_IN_MODULE.search(text):
        return True
    if "object does not support" in text or "not supported between" in text:
        return False  # Python words two of its own errors like this.
    return bool(_UNSUPPORTED.search(text))


def real_owners(name: str) -> list[str]:
    """Return the classes that have the attribute in real Python, of those that hooks meet."""
    return [
        kind.__name__
        for kind in _REAL_CLASSES
        if name in dir(kind) or name in getattr(kind, "__annotations__", ())
    ]
