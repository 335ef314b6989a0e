"""The sandbox's processes, and one run in them. Each run starts from a fresh interpreter."""

import atexit
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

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
from .faults import MEMORY_MB, SECONDS, CodeProblem, at_line, explained, out_of_memory, out_of_time
from .source import STAND_INS, Source, not_kept

WORKERS = 3
MAX_PRINTED = 2_000
_WAIT_SECONDS = 30
_SPARE_BYTES = 1_000_000
_HOST = f"{STAND_INS}_host"
_LIMITS: ResourceLimits = {
    "max_feed_duration_secs": SECONDS,
    "max_memory": MEMORY_MB * settings.MB,
    "max_recursion_depth": 200,
    "max_suspensions": 500,
    "max_total_sleep_secs": 0,
}
_starting = threading.Lock()

Host = Mapping[str, Callable[[str], str]]
"""What the stand-ins may ask for, from JSON to JSON. `handler` calls the model."""


class Run:
    """`line` takes the blame for a fault that has no line of its own, such as a time-out."""

    def __init__(self, source: Source, line: int, data: str = "") -> None:
        self._source, self._line, self._data = source, line, data
        self._most_bytes = _SPARE_BYTES + 4 * len(data)
        self._model_error: Exception | None = None
        self.printed = ""

    def call(self, entry: str, subject: str, host: Host | None = None) -> str:
        """Run the code, and then `entry` of the stand-ins on the expression `subject`."""
        try:
            return self._call(entry, subject, host or {})
        except MontyError as error:
            if self._model_error and str(error).endswith(_hidden(self._model_error)):
                raise self._model_error from None
            raise self.failed(explained(error, self._source.text, self._line)) from None

    def failed(self, cause: Problem) -> CodeProblem:
        problem = cause if isinstance(cause, CodeProblem) else at_line(self._line, cause)
        problem.printed = self.printed
        return problem

    def _call(self, entry: str, subject: str, host: Host) -> str:
        variables = self._source.variables
        values = "[" + ", ".join(f"f'{{{name}!r}}'" for name in variables) + "]"
        code = (
            f"{self._source.text}\n{STAND_INS}['_watch']"
            f"({values}, {STAND_INS}[{entry!r}]({subject}, {STAND_INS}_data), {values})"
        )
        interpreter = _interpreter(f"{STAND_INS}['re']" in code)
        with _session() as session:
            session.load_session(interpreter)
            inputs = {f"{STAND_INS}_data": self._data}
            state = session.feed_start(code, inputs=inputs, print_callback=self._print)
            saved, output = self._advance(state, host)
        while saved:
            # A model may take a minute, so the run waits for it as bytes, and holds no worker.
            answer = self._answer(host["handler"], output)
            with _session() as session:
                paused: Any = session.load_snapshot(saved, print_callback=self._print)
                saved, output = self._advance(paused.resume(answer), host)
        # The code could have replaced the stand-ins, so even this shape is not certain.
        result, changed = output if isinstance(output, tuple) and len(output) == 2 else (None, None)
        for at, (name, line) in enumerate(variables.items()):
            if changed == at:
                raise self.failed(at_line(line, not_kept(name)))
        return self._sized(result)

    def _advance(self, state: Any, host: Host) -> tuple[bytes | None, Any]:
        """To the end and its output, or to a model call and its arguments."""
        # Monty's own clock stands still while the host works for it.
        deadline = time.thread_time() + SECONDS
        while not isinstance(state, MontyComplete):
            if time.thread_time() > deadline:
                raise self.failed(out_of_time())
            is_ours = isinstance(state, FunctionSnapshot) and state.function_name == _HOST
            if not (is_ours and len(state.args) == 2 and str(state.args[0]) in host):
                state = state.resume_auto()  # With nothing to look names up in, this refuses them.
            elif state.args[0] == "handler":
                if len(saved := state.dump()) > 4 * self._most_bytes:
                    raise self.failed(out_of_memory())
                return saved, self._sized(state.args[1])
            else:
                state = state.resume(self._answer(host[state.args[0]], self._sized(state.args[1])))
        return None, state.output

    def _answer(self, function: Callable[[str], str], arguments: str) -> Any:
        try:
            return {"return_value": function(arguments)}
        except Refused as refusal:
            raise self.failed(refusal.args[0]) from None
        except Exception as error:
            self._model_error = error
            return {"exception": RuntimeError(_hidden(error))}

    def _sized(self, text: object) -> str:
        if not isinstance(text, str) or len(text) > self._most_bytes:
            raise self.failed(Problem("It returned too much data."))
        return text

    def _print(self, _stream: str, text: str) -> None:
        if len(self.printed) <= MAX_PRINTED:
            self.printed += text
            if len(self.printed) > MAX_PRINTED:
                self.printed = self.printed[:MAX_PRINTED] + "…"


class Refused(Exception):
    """Raised by a host function with a `Problem`, to end the run and blame the code."""


def _hidden(error: Exception) -> str:
    # A provider's own words may quote a key.
    return f"The model call failed with {type(error).__name__}."


def check_allowed() -> None:
    if not settings.may_run_code():
        raise CodeProblem("Running your own code is turned off on this server.")


@contextmanager
def _session() -> Iterator[MontySession]:
    check_allowed()
    with _starting:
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
        feed_duration_limit_grace=SECONDS,
    ).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool


@cache
def _interpreter(with_re: bool) -> bytes:
    """One that holds the stand-ins. Loading it is nearly half of a run's time."""
    code = f"{STAND_INS} = {{}}\n"
    for name in ["stand_ins.py"] + ["stand_in_re.py"] * with_re:
        body = textwrap.indent(Path(__file__).with_name(name).read_text(encoding="utf-8"), " ")
        # In a function, so that a visitor's code sees only what it imports.
        code += f"def {STAND_INS}_file():\n{body} return EXPORTS\n"
        code += f"{STAND_INS}.update({STAND_INS}_file())\n"
    with _session() as session:
        session.feed_run(code)
        return session.dump()
