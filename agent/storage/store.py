"""What a workspace needs of a lasting database."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from ..history.sql import Sql

if TYPE_CHECKING:  # Reading a file must not wait for LangGraph's import.
    from langgraph.checkpoint.base import BaseCheckpointSaver

SCOPE_END = "\x1f"
"""Ends the scope at the start of a stored thread id. No thread id can contain it."""


class Store(Protocol):
    """Thread ids here are stored ids, which start with their scope."""

    saver: "BaseCheckpointSaver[str]"
    sql: Sql

    def reopen(self) -> None: ...

    def is_gone(self) -> bool:
        """Whether the data was wiped since the store was opened."""

    def lock(self, thread: str) -> AbstractContextManager[object]:
        """Wait for a thread and hold it against every process."""

    def is_locked(self, thread: str) -> bool: ...

    def size(self, scope: str) -> int: ...

    def thread_size(self, thread: str) -> int:
        """About what a copy of the thread would add to `size`."""

    def back_up(self, thread: str) -> None: ...

    def erasing(self, thread: str) -> AbstractContextManager[object]:
        """Around the deletion of a thread's rows: removes what else is left of it."""
