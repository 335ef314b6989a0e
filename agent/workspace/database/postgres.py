"""Workspaces on a Postgres server, which several app processes can share."""

import atexit
import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.base import BaseStore
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool, PoolTimeout

from ...middleware.sql import postgres_sql
from .base import Database
from .migrations import migrate
from .serializer import StrictSerializer

WAIT_SECONDS = 10
_OPTIONS: dict[str, Any] = {"autocommit": True, "row_factory": dict_row, "connect_timeout": 5}
# Each table, the size of a row's payload, and the column with the thread's id. The sizes are
# those before the server's compression, which is what reading or exporting the rows takes.
_SIZES = (
    ("checkpoints", "pg_column_size(checkpoint)", "thread_id"),
    ("checkpoint_blobs", "octet_length(blob)", "thread_id"),
    ("checkpoint_writes", "octet_length(blob)", "thread_id"),
    ("threadglass_calls", "octet_length(record)", "thread"),
    ("threadglass_recorder", "octet_length(content)", "thread"),
)
_connecting = threading.Lock()


class PostgresDatabase(Database):
    """One database for all visitors. Backups, and reclaiming deleted rows, are the server's job."""

    def __init__(self, url: str) -> None:
        with _connecting:
            self._statements, self._locks = _connect(url)
        self.sql = postgres_sql(self._statements)
        self.reopen()

    def reopen(self) -> None:
        self.saver = PostgresSaver(self._statements, serde=StrictSerializer())

    @cached_property
    def agent_store(self) -> BaseStore:
        from langgraph.store.postgres import PostgresStore

        store = PostgresStore(self._statements)
        with _connecting:
            store.setup()
        return store

    @contextmanager
    def lock(self, thread: str) -> Iterator[None]:
        connection = self._lock_connection()
        try:
            connection.execute("SELECT pg_advisory_lock(%s)", (_lock_key(thread),))
            yield
        finally:
            # A lost connection has released its locks already.
            with suppress(psycopg.OperationalError):
                connection.execute("SELECT pg_advisory_unlock_all()")
            self._locks.putconn(connection)

    def is_locked(self, thread: str) -> bool:
        [(was_free,)] = self.sql("SELECT pg_try_advisory_xact_lock(?)", (_lock_key(thread),))
        return not was_free

    def size(self, scope: str) -> int:
        return self._size("SELECT DISTINCT thread FROM threadglass_turns WHERE scope = ?", scope)

    def thread_size(self, thread: str) -> int:
        return self._size("SELECT CAST(? AS TEXT) AS thread", thread)

    def _size(self, threads: str, value: str) -> int:
        """Add up the rows of the threads that the query `threads` selects, given that value."""
        sums = " + ".join(
            f"(SELECT coalesce(sum({size}), 0) FROM {table}"
            f" WHERE {key} IN (SELECT thread FROM chosen))"
            for table, size, key in _SIZES
        )
        return int(self.sql(f"WITH chosen AS ({threads}) SELECT {sums}", (value,))[0][0])

    def _lock_connection(self) -> Any:
        while True:
            try:
                return self._locks.getconn()
            except PoolTimeout:
                # Wait for other turns to give one back, but not for a server that is down.
                stats = self._locks.get_stats()
                if stats["pool_size"] < stats["pool_max"]:
                    raise
                self.sql("SELECT 1")


@contextmanager
def read_only_saver(url: str) -> Iterator[PostgresSaver]:
    connection: psycopg.Connection[Any]
    with psycopg.connect(url, **_OPTIONS) as connection:
        connection.execute("SET default_transaction_read_only = on")
        yield PostgresSaver(connection)


@cache
def _connect(url: str) -> tuple[ConnectionPool[Any], ConnectionPool[Any]]:
    """Set up the tables, and return one pool for statements and one for locks."""
    connection: psycopg.Connection[Any]
    with psycopg.connect(url, **_OPTIONS) as connection:
        sql = postgres_sql(connection)
        # The lock is polled, since `CREATE INDEX CONCURRENTLY` in LangGraph's setup would wait
        # forever for another process's statement that waits for the lock.
        while not sql("SELECT pg_try_advisory_lock(0, 0)")[0][0]:
            time.sleep(0.1)
        with connection.transaction():
            migrate(sql)  # This comes first, since it refuses a newer format.
        PostgresSaver(connection).setup()
    # A turn holds a lock's connection throughout, so locks must not starve the statements.
    return _pool(url, 8), _pool(url, 24)


def _pool(url: str, size: int) -> ConnectionPool[Any]:
    def check(connection: psycopg.Connection[Any]) -> None:
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            # A restart kills all connections, and the pool would back off for longer at each one.
            pool.drain()
            raise

    pool: ConnectionPool[Any] = ConnectionPool(
        url,
        kwargs=_OPTIONS,
        min_size=1,
        max_size=size,
        timeout=WAIT_SECONDS,
        # By default the pool's pauses double for five minutes, and so outlast an outage.
        reconnect_timeout=WAIT_SECONDS,
        check=check,
        open=True,
    )
    atexit.register(pool.close)
    return pool


def _lock_key(thread: str) -> int:
    return int.from_bytes(hashlib.sha256(thread.encode()).digest()[:8], signed=True)
