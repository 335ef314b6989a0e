"""Getting calls into a user's database. Nothing here raises, and only a first failure waits."""

import atexit
import os
import sqlite3
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from .databases import PostgresServer, SqliteFile, warn_once
from .table import PackedCall, write_call

RETRY_SECONDS = 2.0
_MOST_WAITING_BYTES = 100_000_000
"""While the database is failing. Past this, the oldest calls are dropped."""


class Writer:
    def __init__(self, location: str) -> None:
        is_postgres = location.lower().startswith(("postgres://", "postgresql://"))
        self._database = PostgresServer(location) if is_postgres else SqliteFile(location)
        self.waiting: deque[PackedCall] = deque()
        self._writing = threading.Lock()
        self._is_failing = False
        atexit.register(self._write)

    def flush(self) -> None:
        """Write the waiting calls, unless the database is failing and a timer will try again."""
        if not self._is_failing:
            self._write(unless_failing=True)

    def _write(self, *, unless_failing: bool = False) -> None:
        with self._writing:
            if unless_failing and self._is_failing:
                return
            try:
                self._write_waiting()
                self._is_failing = False
                # A call may have come just before that, and seen the failure.
                self._write_waiting()
            except Exception as error:
                self._is_failing = True
                warn_once(f"CallRecorder cannot write. {_cause(error)}")
                self._retry_later()

    def _write_waiting(self) -> None:
        if self.waiting:
            with self._database.opened() as sql:
                while self.waiting:
                    write_call(sql, self.waiting[0])
                    self.waiting.popleft()

    def _retry_later(self) -> None:
        # A call that can never be stored must not hold up the others.
        self.waiting.rotate(-1)
        size = sum(map(_size, list(self.waiting)))
        while size > _MOST_WAITING_BYTES:
            size -= _size(self.waiting.popleft())
        timer = threading.Timer(RETRY_SECONDS, self._write)
        timer.daemon = True
        if threading.main_thread().is_alive():
            timer.start()


def writer_for(location: str) -> Writer:
    """A process's recorders of one database share it, since a program may make one a request."""
    return _writer(location, os.getpid())


def writing_threads() -> ThreadPoolExecutor:
    """For async programs. An event loop's own threads may all be taken by blocking tools."""
    return _threads(os.getpid())


@cache
def _writer(location: str, _process: int) -> Writer:
    return Writer(location)


@cache
def _threads(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4, "recorder")


def _size(call: PackedCall) -> int:
    return sum(map(len, call.leaves.values()))


def _cause(error: Exception) -> str:
    """Postgres's other errors can quote the URL's password, or a message's text."""
    if isinstance(error, sqlite3.Error | ImportError) or type(error).__name__ == "OperationalError":
        return str(error).strip().partition("\n")[0]
    return type(error).__name__
