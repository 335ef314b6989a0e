"""The one owner of messages that have not become turns."""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress

from ..database.ledger import Unsent
from ..database.memory import Memory
from .request import MemoryKind


class Outbox:
    """They are in the ledger. While the database cannot take one, it is held in this process."""

    def __init__(self, memory: Callable[[MemoryKind], Memory]) -> None:
        self._memory = memory
        self._held: dict[tuple[MemoryKind, str], dict[str, Unsent]] = {}

    @property
    def held_count(self) -> int:
        return sum(map(len, list(self._held.values())))

    def count(self, kinds: Iterable[MemoryKind]) -> int:
        # A database that cannot be read is no reason to refuse: the message is then held.
        with suppress(Exception):
            stored = (self._memory(kind).ledger.unsent_threads() for kind in kinds)
            return self.held_count + sum(map(len, stored))
        return self.held_count

    def messages(self, kind: MemoryKind, thread: str, but: Container[str] = ()) -> list[Unsent]:
        """Oldest first."""
        found = self._memory(kind).ledger.unsent(thread, but) | self._held.get((kind, thread), {})
        return [found[name] for name in sorted(found)]

    def hold(self, kind: MemoryKind, thread: str, message: Unsent) -> None:
        self._held.setdefault((kind, thread), {})[message.id] = message

    def store(self, kind: MemoryKind, thread: str, message: Unsent) -> None:
        if message.text is not None:
            self._memory(kind).ledger.save_unsent(thread, message)
            self.let_go(kind, thread, message.id)

    def remove(self, kind: MemoryKind, thread: str, message_id: str) -> None:
        self._memory(kind).ledger.remove_unsent(thread, message_id)
        self.let_go(kind, thread, message_id)

    def let_go(self, kind: MemoryKind, thread: str, message_id: str | None = None) -> None:
        """Stop holding that message of the thread, or all of them."""
        if message_id is None:
            self._held.pop((kind, thread), None)
        else:
            self._held.get((kind, thread), {}).pop(message_id, None)
