"""Calls on their way to a `CallRecorder`'s table. Nothing here raises, or waits for long."""

import asyncio
import atexit
import logging
import math
import threading
import time
from collections import deque
from contextlib import suppress
from functools import cache

from .faults import storage_problem
from .recorder_table import Call, RecorderTable

MOST_WAITING = 200
_PAUSE_SECONDS = 10.0
_IDLE_SECONDS = 0.2
_BUSY_WRITES = 10


class RecorderQueue:
    def __init__(self, location: str) -> None:
        self.waiting: deque[Call] = deque(maxlen=MOST_WAITING)
        self._location = location
        self._is_postgres = "://" in location
        self._table: RecorderTable | None = None
        self._writing = threading.Lock()
        self._failed = self._written = -math.inf
        self._quick_writes = 0
        atexit.register(self._finish)

    def write_soon(self) -> None:
        if not self.waiting:
            return
        try:
            # An async checkpointer needs the loop to end the transaction that this may wait for.
            asyncio.get_running_loop().run_in_executor(None, self._write)
        except RuntimeError:
            self._write()

    def _write(self) -> None:
        with self._writing:
            # Or a database that is down would cost every turn a time-out.
            if not self.waiting or time.monotonic() - self._failed < _PAUSE_SECONDS:
                return
            was_open, is_quick = bool(self._table), not self._is_idle()
            self._quick_writes = self._quick_writes + 1 if is_quick else 0
            try:
                try:
                    self._save_waiting()
                except Exception:
                    if not was_open or not self._is_postgres:
                        raise
                    self._close()  # The server may have dropped an idle connection.
                    self._save_waiting()
            except Exception as error:
                self._failed, self._quick_writes = time.monotonic(), 0
                self._close()
                warn_once(f"CallRecorder cannot write. {storage_problem(error) or error}")
            self._written = time.monotonic()
            if self._is_postgres:
                return
            # Only a busy program keeps a file open. Meanwhile, a checkpointer that closes leaves
            # its newest steps in the -wal file.
            if self._quick_writes < _BUSY_WRITES:
                self._close()
            elif not was_open:
                threading.Thread(target=self._close_when_idle, name="recorder", daemon=True).start()

    def _save_waiting(self) -> None:
        self._table = self._table or RecorderTable(self._location)
        while self.waiting:
            call = self.waiting.popleft()
            try:
                self._table.save(call)
            except Exception:
                # Last, so that a call which can never be stored does not hold up the others.
                self.waiting.append(call)
                raise

    def _is_idle(self) -> bool:
        return time.monotonic() - self._written > _IDLE_SECONDS

    def _close_when_idle(self) -> None:
        while self._table:
            time.sleep(_IDLE_SECONDS)
            with self._writing:
                if self._is_idle():
                    self._close()

    def _close(self) -> None:
        table, self._table = self._table, None
        with suppress(Exception):
            if table:
                table.close()

    def _finish(self) -> None:
        self._failed = self._written = -math.inf
        self._write()
        with self._writing:
            self._close()


@cache
def queue_for(location: str, _process: int) -> RecorderQueue:
    """Shared by a process's recorders of one database, since a program may make one a request."""
    return RecorderQueue(location)


@cache
def warn_once(text: str) -> None:
    logging.getLogger("threadglass").warning(text)
