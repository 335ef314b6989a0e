"""Threads that end with the process."""

import sqlite3
import threading
import weakref

from langgraph.checkpoint.memory import InMemorySaver

from ...middleware.sql import sqlite_sql
from .ledger import create_tables
from .serializer import StrictSerializer
from .store import Store

_BLOB_BYTES = 600
"""What a stored value takes beside its content."""


class InProcessStore(Store):
    saver: InMemorySaver

    def __init__(self) -> None:
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        self.saver = InMemorySaver(serde=StrictSerializer())
        self.sql = sqlite_sql(connection, threading.Lock())
        weakref.finalize(self.sql, connection.close)
        create_tables(self.sql)

    def size(self, scope: str) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return self._checkpoint_bytes(None) + int(self.sql(query)[0][0])

    def thread_size(self, thread: str) -> int:
        query = "SELECT total(length(content)) FROM threadglass_recorder WHERE thread = ?"
        return self._checkpoint_bytes(thread) + int(self.sql(query, (thread,))[0][0])

    def _checkpoint_bytes(self, thread: str | None) -> int:
        blobs = list(self.saver.blobs.items())
        return sum(len(blob) + _BLOB_BYTES for key, (_, blob) in blobs if thread in (None, key[0]))
