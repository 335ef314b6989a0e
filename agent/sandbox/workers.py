"""Running code in the sandbox's worker processes. Each run starts from a saved interpreter."""

import atexit
import json
import re
import secrets
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic_monty import (
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyError,
    MontySession,
    ResourceLimits,
)

from .. import settings
from ..problems import Problem
from . import faults
from .exchange import parse_output, refusing_bad_data
from .faults import MAX_MEMORY_MB, MAX_SECONDS, CodeProblem, Refused
from .names import STAND_INS
from .needs import Function
from .program import Program, program_of
from .source import parse

T = TypeVar("T")

WORKERS = 3
MAX_PRINTED = 2_000

_WAIT_SECONDS = 30
_SPARE_BYTES = 1_000_000
_HOST_FUNCTION = f"{STAND_INS}_host"
_DATA = f"{STAND_INS}_data"
_LIMITS: ResourceLimits = {
    "max_feed_duration_secs": MAX_SECONDS,
    "max_memory": MAX_MEMORY_MB * settings.MB,
    "max_recursion_depth": 200,
    "max_suspensions": 500,
    "max_total_sleep_secs": 0,
}
_MAX_INTERPRETER_BYTES = 500_000
_SLOW_FUNCTIONS = ("handler", "model")
_STOCK = r"\['(?!Agent)\w*(Middleware|Edit|Match)'\]"
# Each file in `inside/`, with the sign of code that needs it. A file comes after those it imports.
_STAND_IN_FILES = {
    "core": "",
    "language": r"\['(enumerate|reversed|setattr|zip|_call_text|_in_order|_is_limit|_lazily"
    r"|_run_function)",
    "messages": "",
    "middleware": "",
    "wrappers": r"wrap_|dynamic_prompt|Request|Response|BaseChatModel",
    "functions": rf"\['\w+(_messages|_approximately|_string|_runs)'\]|{_STOCK}",
    "regex": rf"\['re'\]|{_STOCK}",
    "stock": _STOCK,
    "store": r"(?i)store|context|get_config|get_stream",
    "library": r"\['(abc|logging|operator|pprint|string|uuid|warnings|_typing|_super|_extras"
    r"|callable|\w+method)'\]",
}
_pool_lock = threading.Lock()

HostFunction = Callable[[str], str]
"""A function that the stand-ins may ask this process to run, from JSON to JSON."""


class FunctionResult(NamedTuple):
    value: Any
    printed: str


def check_allowed() -> None:
    if not settings.may_run_code():
        raise CodeProblem("Running your own code is turned off on this server.")


def call_function(text: str, name: str, argument: object) -> FunctionResult:
    """Call one of the code's functions, such as a graph's node, with plain data."""
    program, line = _function_program(text, name)
    run = SandboxRun(program, line, json.dumps(argument, ensure_ascii=False))
    value = run.load("pass", f"{STAND_INS}['_run_function']({name}, {_DATA})", parse_output)
    return FunctionResult(value, run.printed)


@lru_cache(maxsize=128)
def _function_program(text: str, name: str) -> tuple[Program, int]:
    tree = parse(text)
    lines = {node.name: node.lineno for node in tree.body if isinstance(node, Function)}
    return program_of(tree), lines.get(name, 1)


class _Waiting(NamedTuple):
    """A run that has called a model or a tool. It waits as bytes, so that it holds no worker."""

    snapshot: bytes
    function: str
    arguments: str


class SandboxRun:
    """One run of a visitor's code on `data`, which is JSON.

    `line` takes the blame for a fault that has no line of its own, such as a time-out. The code
    may ask for the functions in `host`.
    """

    def __init__(self, program: Program, line: int, data: str = "", **host: HostFunction) -> None:
        self._program = program
        self._line = line
        self._data = data
        self._host = host | {
            "not_kept": self._refuse_change,
            "is_limit": _is_limit,
            "set_order": _set_order,
        }
        self._max_bytes = _SPARE_BYTES + 4 * len(data)
        self._model_error: Exception | None = None
        self._refusal: Problem | None = None
        self.printed = ""
        self.interpreter = b""

    def load(self, start: str, end: str, convert: Callable[[str], T], *, keep: bool = False) -> T:
        """Run the program between a statement and an expression of ours, which gives JSON.

        With `keep`, the interpreter is then saved in `interpreter`.
        """
        # The program's first line is ours too, so the two can share it.
        code = f"{start}; {self._program.text}\n{end}"
        return self._run(_interpreter(_files_for(code)), code, convert, keep)

    def call(self, interpreter: bytes, entry: int, convert: Callable[[str], T]) -> T:
        """Call a function that a loaded program has offered to the host."""
        code = f"{STAND_INS}['_run_entry']({entry}, {secrets.randbits(63)}, {_DATA})"
        return self._run(interpreter, code, convert, keep=False)

    def _run(self, interpreter: bytes, code: str, convert: Callable[[str], T], keep: bool) -> T:
        try:
            output = self._execute(interpreter, code, keep)
            if self._refusal is None:
                return convert(self._checked_text(output))
            problem = faults.at_line(self._line, self._refusal)
        except Refused as refusal:
            problem = faults.at_line(self._line, refusal)
        except MontyError as error:
            if self._model_error and str(error).endswith(_without_details(self._model_error)):
                # The code did not catch the model's failure, and is not to blame for it.
                raise self._model_error from None
            line = faults.innermost_line(error, self._program.lines) or self._line
            cause = self._refusal or faults.explain_monty_error(error, self._program.lacking)
            problem = faults.at_line(line, cause)
        problem.printed = self.printed
        raise problem from None

    def _execute(self, interpreter: bytes, code: str, keep: bool) -> Any:
        with _session() as session:
            session.load_session(interpreter)
            state = session.feed_start(code, inputs={_DATA: self._data}, print_callback=self._print)
            outcome = self._advance(state)
            if keep:
                self.interpreter = session.dump()
                if len(self.interpreter) > _MAX_INTERPRETER_BYTES:
                    raise Refused("Its top-level values are too large. Build them inside the hook.")
        while isinstance(outcome, _Waiting):
            answer = self._answer(outcome.function, outcome.arguments)
            with _session() as session:
                paused: Any = session.load_snapshot(outcome.snapshot, print_callback=self._print)
                outcome = self._advance(paused.resume(answer))
        return outcome.output

    def _advance(self, state: Any) -> MontyComplete | _Waiting:
        """Answer the code's requests until the code ends or makes a slow one."""
        # Monty's own clock stands still while the host works for it.
        deadline = time.thread_time() + MAX_SECONDS
        while not isinstance(state, MontyComplete):
            if time.thread_time() > deadline:
                raise faults.out_of_time()
            if not _asks_host(state, self._host):
                # This has nothing to look the name up in, so the code gets an error.
                state = state.resume_auto()
                continue
            name, arguments = state.args
            if name in _SLOW_FUNCTIONS:
                snapshot = state.dump()
                if len(snapshot) > 4 * self._max_bytes:
                    raise faults.out_of_memory()
                return _Waiting(snapshot, name, self._checked_text(arguments))
            state = state.resume(self._answer(name, self._checked_text(arguments)))
        return state

    def _answer(self, function: str, arguments: str) -> Any:
        """Run a host function, and return its outcome as Monty's `resume` takes it."""
        try:
            return {"return_value": self._host[function](arguments)}
        except Exception as error:
            if function in _SLOW_FUNCTIONS and not isinstance(error, Refused):
                self._model_error = error
                return {"exception": RuntimeError(_without_details(error))}
            if not isinstance(error, Problem):
                raise
            # The sandbox knows the line. The run fails even if the code goes on.
            self._refusal = self._refusal or error
            return {"exception": NotImplementedError()}

    def _refuse_change(self, arguments: str) -> str:
        with refusing_bad_data():
            name = str(parse_output(arguments)[0])[: faults.LONGEST_CAUSE]
        self._line = self._program.assigned_at.get(name, self._line)
        raise faults.not_kept(name)

    def _checked_text(self, text: object) -> str:
        if not isinstance(text, str) or len(text) > self._max_bytes:
            raise Refused("It returned too much data.")
        return text

    def _print(self, _stream: str, text: str) -> None:
        self.printed += text
        if len(self.printed) > MAX_PRINTED:
            self.printed = self.printed[:MAX_PRINTED] + "…"


def _is_limit(arguments: str) -> str:
    with refusing_bad_data():
        return json.dumps(
            faults.is_sandbox_limit(parse_output(arguments)[0][: faults.LONGEST_CAUSE])
        )


def _set_order(arguments: str) -> str:
    with refusing_bad_data():
        return json.dumps(list(set(parse_output(arguments))))


def _asks_host(state: Any, host: Container[str]) -> bool:
    """Return whether Monty has paused at a well-formed call of one of the host's functions."""
    if not isinstance(state, FunctionSnapshot) or state.function_name != _HOST_FUNCTION:
        return False
    return len(state.args) == 2 and str(state.args[0]) in host


def _without_details(error: Exception) -> str:
    """Describe a model's failure to the code. The provider's own words may quote a key."""
    return f"The model call failed with {type(error).__name__}."


@contextmanager
def _session() -> Iterator[MontySession]:
    """Borrow one of the workers."""
    check_allowed()
    with _pool_lock:
        pool = _pool()
    try:
        with pool.checkout(limits=_LIMITS) as session:
            yield session
    except TimeoutError:
        raise CodeProblem("The sandbox is busy with other visitors' code. Try again.") from None


@cache
def _pool() -> Monty:
    pool = Monty(
        max_processes=WORKERS,
        checkout_timeout=_WAIT_SECONDS,
        request_timeout=_WAIT_SECONDS,
        # On a busy server, the wall clock would blame a hook for the time that it had to wait.
        execution_clock="cpu" if sys.platform == "linux" else "wall",
        feed_duration_limit_grace=MAX_SECONDS,
    ).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool


def _files_for(code: str) -> tuple[str, ...]:
    """Return the stand-ins that the code may use. Loading them is nearly half of a call's time."""
    return tuple(file for file, sign in _STAND_IN_FILES.items() if re.search(sign, code))


@cache
def _interpreter(files: tuple[str, ...]) -> bytes:
    """Return a saved interpreter that holds the stand-ins from those files."""
    folder = Path(__file__).with_name("inside")
    text = "".join((folder / f"{file}.py").read_text(encoding="utf-8") for file in files)
    # Monty saves the text too, so docstrings and comments would be loaded at every call.
    text = re.sub(r'(?s)""".*?"""|  # [^\n]*', "", text)
    text = re.sub(r"(?m)^from \.\w+ import (\([^)]*\)|.*)|^ *#.*", "", text)
    # They run inside a function, so that a visitor's code sees only what it imports.
    body = textwrap.indent(f"{text}return EXPORTS\n", " ")
    with _session() as session:
        session.feed_run(f"def {STAND_INS}():\n{body}{STAND_INS} = {STAND_INS}()")
        return session.dump()
