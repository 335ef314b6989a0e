"""Running code in the sandbox's worker processes. Each run starts from a fresh interpreter."""

import atexit
import json
import re
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import cache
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
from .exchange import parse_output
from .faults import MAX_MEMORY_MB, MAX_SECONDS, CodeProblem, Refused
from .source import STAND_INS, PreparedCode, prepare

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
    """Call one of the code's top-level functions, such as a graph's node, with plain data."""
    code = prepare(text)
    run = SandboxRun(code, code.functions[name], json.dumps(argument, ensure_ascii=False))
    value = run.call("_run_function", name, parse_output)
    return FunctionResult(value, run.printed)


class _WaitingForModel(NamedTuple):
    """A run that has called `handler`. It waits as bytes, so that it holds no worker."""

    snapshot: bytes
    arguments: str


class SandboxRun:
    """One run of a visitor's code on `data`, which is JSON.

    `line` takes the blame for a fault that has no line of its own, such as a time-out. The code
    may ask for the functions in `host`, of which `handler` calls the model.
    """

    def __init__(self, code: PreparedCode, line: int, data: str = "", **host: HostFunction) -> None:
        self._code = code
        self._line = line
        self._data = data
        self._host = host
        self._max_bytes = _SPARE_BYTES + 4 * len(data)
        self._model_error: Exception | None = None
        self._store_problem: Problem | None = None
        self.printed = ""

    def call(self, entry: str, subject: str, convert: Callable[[str], T]) -> T:
        """Run the code, and call the stand-ins' `entry` with the expression `subject` and the data.

        Return the JSON that `entry` gives, as `convert` has checked and converted it.
        """
        # The last line also takes the top-level variables before and after the call.
        variables = "[" + ", ".join(f"f'{{{name}!r}}'" for name in self._code.variables) + "]"
        call = f"{STAND_INS}[{entry!r}]({subject}, {_DATA})"
        program = f"{self._code.text}\n{STAND_INS}['_watch']({variables}, {call}, {variables})"
        try:
            return convert(self._result_of(self._execute(program)))
        except Refused as refusal:
            problem = faults.at_line(self._line, refusal)
        except MontyError as error:
            if self._model_error and str(error).endswith(_without_details(self._model_error)):
                # The code did not catch the model's failure, and is not to blame for it.
                raise self._model_error from None
            line = faults.innermost_line(error, self._code.text) or self._line
            if self._store_problem and str(error).endswith(str(self._store_problem)):
                problem = faults.at_line(line, self._store_problem)
            else:
                problem = faults.at_line(line, faults.explain_monty_error(error))
        problem.printed = self.printed
        raise problem from None

    def _execute(self, program: str) -> Any:
        interpreter = _interpreter(
            with_re=f"{STAND_INS}['re']" in program,
            with_runtime=bool(re.search("(?i)store|context|get_config", program)),
        )
        with _session() as session:
            session.load_session(interpreter)
            inputs = {_DATA: self._data}
            state = session.feed_start(program, inputs=inputs, print_callback=self._print)
            outcome = self._advance(state)
        while isinstance(outcome, _WaitingForModel):
            answer = self._answer("handler", outcome.arguments)
            with _session() as session:
                paused: Any = session.load_snapshot(outcome.snapshot, print_callback=self._print)
                outcome = self._advance(paused.resume(answer))
        return outcome.output

    def _advance(self, state: Any) -> MontyComplete | _WaitingForModel:
        """Answer the code's requests until the code ends or calls the model."""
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
            if name == "handler":
                snapshot = state.dump()
                if len(snapshot) > 4 * self._max_bytes:
                    raise faults.out_of_memory()
                return _WaitingForModel(snapshot, self._checked_text(arguments))
            state = state.resume(self._answer(name, self._checked_text(arguments)))
        return state

    def _answer(self, function: str, arguments: str) -> Any:
        """Run a host function, and return its outcome as Monty's `resume` takes it."""
        try:
            return {"return_value": self._host[function](arguments)}
        except Exception as error:
            if function == "store" and isinstance(error, Problem):
                # This is raised inside the sandbox, which knows the line.
                self._store_problem = error
                return {"exception": ValueError(str(error))}
            if function == "store" or isinstance(error, Refused):
                raise
            self._model_error = error
            return {"exception": RuntimeError(_without_details(error))}

    def _result_of(self, output: Any) -> str:
        """Unpack what `stand_ins.watch` returned, and refuse a change to a top-level variable."""
        # The code could have replaced the stand-ins, so even this shape is not certain.
        result, changed = output if isinstance(output, tuple) and len(output) == 2 else (None, None)
        for at, (name, line) in enumerate(self._code.variables.items()):
            if changed == at:
                self._line = line
                raise faults.not_kept(name)
        return self._checked_text(result)

    def _checked_text(self, text: object) -> str:
        if not isinstance(text, str) or len(text) > self._max_bytes:
            raise Refused("It returned too much data.")
        return text

    def _print(self, _stream: str, text: str) -> None:
        self.printed += text
        if len(self.printed) > MAX_PRINTED:
            self.printed = self.printed[:MAX_PRINTED] + "…"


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


@cache
def _interpreter(*, with_re: bool, with_runtime: bool) -> bytes:
    """Return a saved interpreter that holds the stand-ins.

    Loading it is nearly half of a run's time, so `re` is in it only for code that imports `re`.
    """
    files = ["stand_ins.py", "stand_in_re.py"] if with_re else ["stand_ins.py"]
    if with_runtime:
        files.append("stand_in_runtime.py")
    program = f"{STAND_INS} = {{}}\n"
    for file in files:
        body = textwrap.indent(Path(__file__).with_name(file).read_text(encoding="utf-8"), " ")
        # Each file runs inside a function, so that a visitor's code sees only what it imports.
        program += f"def {STAND_INS}_file():\n{body} return EXPORTS\n"
        program += f"{STAND_INS}.update({STAND_INS}_file())\n"
    with _session() as session:
        session.feed_run(program)
        return session.dump()
