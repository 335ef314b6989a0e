"""What a workspace needs of a database, and opening the one that a path or a URL names."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal

from ...checkpoints.backends import Backend, backend_of
from ...middleware.recorder.table import TABLE
from ...middleware.sql import Sql, is_postgres_url
from ...problems import Problem

if TYPE_CHECKING:  # Reading a file must not wait for LangGraph's import.
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.store.base import BaseStore

LASTING: Final = "sqlite"
"""The kind of memory that outlives the process. Stored columns spell it so on Postgres too."""
SCOPE_END = "\x1f"
"""Ends the scope at the start of a stored thread id. No thread id can contain this character."""
THREAD_TABLES = ("threadglass_turns", "threadglass_calls", "threadglass_documents", TABLE)
"""Our tables that have a column `thread`."""

Recovery = Literal["damaged"]


class Database(ABC):
    """LangGraph's checkpoints and our own tables. Thread ids here start with their scope."""

    saver: "BaseCheckpointSaver[str]"
    sql: Sql
    recovery: Recovery | None = None
    """Set when a damaged file has been set aside, until the visitor has been told."""

    @abstractmethod
    def size(self, scope: str) -> int:
        """Estimate the bytes that the scope's threads take."""

    @abstractmethod
    def thread_size(self, thread: str) -> int:
        """Estimate the bytes that a copy of the thread would add to `size`."""

    def backend(self) -> Backend:
        return backend_of(self.saver)

    @cached_property
    def agent_store(self) -> "BaseStore":
        """The LangGraph Store of a user's own agent."""
        from langgraph.store.memory import InMemoryStore

        return InMemoryStore()

    def lock(self, thread: str) -> AbstractContextManager[object]:
        """Wait for a thread, and hold it against every other process."""
        return nullcontext()

    def is_locked(self, thread: str) -> bool:
        return False

    def erase(self, thread: str) -> None:
        self.saver.delete_thread(thread)
        for table in THREAD_TABLES:
            self.sql(f"DELETE FROM {table} WHERE thread = ?", (thread,))

    def purge(self) -> None:
        """Leave no byte of deleted or rewritten rows in the database's files."""

    def reopen(self) -> None:
        """Drop the saver and open it again, as a new process would."""

    def close(self) -> None:
        """Close any open files."""

    def is_gone(self) -> bool:
        """Return True if the data has been wiped since it was opened."""
        return False

    def set_aside_if_damaged(self) -> bool:
        """Start afresh if this is a visitor's file and it is damaged. Return True in that case."""
        return False


def is_postgres(location: str) -> bool:
    """Return True for a Postgres URL. Raise if the extra that opens one is not installed."""
    if not is_postgres_url(location):
        return False
    if not (find_spec("psycopg_pool") and find_spec("langgraph.checkpoint.postgres")):
        raise Problem("Postgres needs the “postgres” extra of Threadglass, which is not installed.")
    return True


def connect_database(location: str) -> Database:
    """Open a database for writing, and create or migrate its tables."""
    # These are imported late. Postgres is an extra, and reading a file must not wait for LangGraph.
    if is_postgres(location):
        from .postgres import PostgresDatabase

        return PostgresDatabase(location)
    from .sqlite import SqliteDatabase

    # The path is resolved, so that every name of one file leads to the same locks.
    path = Path(location).expanduser().resolve()
    if "://" in location or location == ":memory:" or path.is_dir():
        raise Problem("A database is the path of a SQLite file, or a postgresql:// URL.")
    return SqliteDatabase(path)
