"""What a workspace needs of a database. The defaults suit one that needs no care."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Final, Literal

from ...checkpoints.backends import Backend, backend_of
from ...middleware.recorder.table import TABLE
from ...middleware.sql import Sql

if TYPE_CHECKING:  # Reading a file must not wait for LangGraph's import.
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.store.base import BaseStore

LASTING: Final = "sqlite"
"""How stored columns spell the kind of memory that outlives the process, on Postgres too."""
SCOPE_END = "\x1f"
"""Ends the scope at the start of a stored thread id. No thread id can contain it."""
THREAD_TABLES = ("threadglass_turns", "threadglass_calls", "threadglass_documents", TABLE)

Recovery = Literal["restored", "damaged"]


class Store(ABC):
    """Thread ids here are stored ids, which start with their scope."""

    saver: "BaseCheckpointSaver[str]"
    sql: Sql
    recovery: Recovery | None = None
    """What became of the data when it was last found damaged."""

    @abstractmethod
    def size(self, scope: str) -> int: ...

    @abstractmethod
    def thread_size(self, thread: str) -> int:
        """About what a copy of the thread would add to `size`."""

    def backend(self) -> Backend:
        return backend_of(self.saver)

    @cached_property
    def agent_store(self) -> "BaseStore":
        """The LangGraph Store of a user's own agent."""
        from langgraph.store.memory import InMemoryStore

        return InMemoryStore()

    def lock(self, thread: str) -> AbstractContextManager[object]:
        """Wait for a thread and hold it against every other process."""
        return nullcontext()

    def is_locked(self, thread: str) -> bool:
        return False

    def erase(self, thread: str) -> None:
        self.saver.delete_thread(thread)
        for table in THREAD_TABLES:
            self.sql(f"DELETE FROM {table} WHERE thread = ?", (thread,))

    def saved(self, thread: str, what: Literal["turns", "documents"]) -> None:
        """The ledger has saved a finished turn, or changed a document."""

    @contextmanager
    def repairing(self) -> Iterator[None]:
        """Around a use of the data. Damage that the store can repair comes out as `Repaired`."""
        yield

    def reopen(self) -> None:
        """Drop the saver and open it again, as a new process would."""

    def close(self) -> None:
        """Let go of any files."""

    def is_gone(self) -> bool:
        """Whether the data was wiped since the store was opened."""
        return False
