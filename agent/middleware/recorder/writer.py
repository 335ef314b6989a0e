"""Getting calls into a user's database, without ever raising into the user's agent.

The agent waits for each write. Once a write has failed, calls queue up and a timer tries again, so
the agent does not wait for a broken database twice.
"""

import atexit
import os
import sqlite3
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from ..sql import Sql, is_postgres_url
from .databases import PostgresServer, SqliteFile, warn_once
from .table import PackedCall, write_call

RETRY_SECONDS = 2.0
_MAX_WAITING_BYTES = 100_000_000
"""While the database is failing, calls past this size are dropped, the oldest first."""


class CallWriter:
    """The calls that wait for one database."""

    def __init__(self, location: str) -> None:
        is_postgres = is_postgres_url(location)
        self._database = PostgresServer(location) if is_postgres else SqliteFile(location)
        self.waiting: deque[PackedCall] = deque()
        self._writing = threading.Lock()
        self._is_failing = False
        self._timer: threading.Timer | None = None
        self._seen_threads: set[str] = set()
        """The waiting calls' threads that were seen to have checkpoints in this database."""
        atexit.register(self._retry)

    def flush(self) -> None:
        """Write the waiting calls. A failing database gets a brief try, or is left to a timer."""
        if not self._may_try():
            return
        with self._writing:
            # Another thread's write may have failed while this one waited for the lock.
            if self._may_try():
                self._write()

    def _may_try(self) -> bool:
        return self._database.can_try_briefly or not self._is_failing

    def _retry(self) -> None:
        with self._writing:
            self._timer = None
            self._write()

    def _write(self) -> None:
        try:
            # A call that arrives during a retry does not wait for the lock, so look again.
            while self.waiting:
                with self._database.opened(briefly=self._is_failing) as sql:
                    self._write_waiting(sql)
                self._is_failing = False
                self._seen_threads.clear()
        except Exception as error:
            is_first_failure = not self._is_failing
            self._is_failing = True
            if is_first_failure and self._database.can_try_briefly:
                # An async checkpointer keeps its lock for as long as its event loop is held up,
                # so the lock may be free by now.
                self._write()
            else:
                warn_once(f"CallRecorder cannot write. {_describe(error)}")
                self._retry_later()

    def _write_waiting(self, sql: Sql) -> None:
        deleted: set[str] = set()
        if self._is_failing:
            # The agent has gone on without these calls, and may have deleted their threads.
            threads = {call.thread for call in list(self.waiting)}
            existing = {thread for thread in threads if _has_checkpoints(sql, thread)}
            deleted = self._seen_threads - existing
            self._seen_threads |= existing
        while self.waiting:
            if self.waiting[0].thread not in deleted:
                write_call(sql, self.waiting[0])
            self.waiting.popleft()

    def _retry_later(self) -> None:
        # A call that can never be stored must not hold up the others.
        self.waiting.rotate(-1)
        size = sum(call.size for call in list(self.waiting))
        while size > _MAX_WAITING_BYTES:
            size -= self.waiting.popleft().size
        if not self._timer and threading.main_thread().is_alive():
            self._timer = threading.Timer(RETRY_SECONDS, self._retry)
            self._timer.daemon = True
            self._timer.start()


def writer_for(location: str) -> CallWriter:
    """Return the database's one writer, since a program may make a recorder for each request."""
    return _writer(location, os.getpid())


def writing_threads() -> ThreadPoolExecutor:
    """Return the threads that write for async programs. Tools may block all of a loop's own."""
    return _threads(os.getpid())


# The process id is in these caches' keys, because threads and connections do not survive a fork.
@cache
def _writer(location: str, _process: int) -> CallWriter:
    return CallWriter(location)


@cache
def _threads(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4, "recorder")


def _has_checkpoints(sql: Sql, thread: str) -> bool:
    try:
        return bool(sql("SELECT 1 FROM checkpoints WHERE thread_id = ? LIMIT 1", (thread,)))
    except Exception:
        return False  # The checkpoints are in another database.


def _describe(error: Exception) -> str:
    """Return the error's text, or only its class if the text could quote a password or a chat."""
    if isinstance(error, sqlite3.Error | ImportError) or type(error).__name__ == "OperationalError":
        return str(error).strip().partition("\n")[0]
    return type(error).__name__
