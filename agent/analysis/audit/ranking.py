"""The one order of losses across threads. Inspect and `threadglass audit` both show it."""

import pickle
import sqlite3
import threading
from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple
from weakref import finalize

from .losses import Audit, Loss


class Rank(NamedTuple):
    """A sort key that puts the likeliest harm first, and among equals the earliest step."""

    minus_need: int
    is_not_from_user: bool
    minus_values: int
    checkpoint: str
    thread: str


def rank(thread: str, loss: Loss) -> Rank:
    return Rank(-loss.need, not loss.from_user, -len(loss.values), loss.place.checkpoint, thread)


_RANK = ", ".join(Rank._fields)
_CACHE_KB = 200


class ListedLoss(NamedTuple):
    id: int
    thread: str
    loss: Loss


class ThreadLosses(NamedTuple):
    total: int
    worst_id: int
    worst_rank: Rank
    asked: bool


class LossList:
    """Losses by rank, in a temporary database. Only a line for each thread is held in memory.

    A scan adds to it in one thread while the page reads it in another.
    """

    def __init__(self) -> None:
        self.threads: dict[str, ThreadLosses] = {}
        """The threads that lost something."""
        self._lock = threading.Lock()
        self._rows = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        finalize(self, self._rows.close)
        self._rows.executescript(
            f"""
            PRAGMA cache_size = -{_CACHE_KB};
            CREATE TABLE losses (id INTEGER PRIMARY KEY AUTOINCREMENT, {_RANK}, loss);
            CREATE INDEX by_rank ON losses ({_RANK});
            CREATE INDEX by_step ON losses (thread, checkpoint);
            """
        )

    def take(self, thread: str, audit: Audit) -> Audit:
        """Put an audit's losses in place of the thread's old ones. Return it without them."""
        insert = f"INSERT INTO losses VALUES (NULL, {'?, ' * len(Rank._fields)}?)"
        ranked = sorted(audit.losses, key=lambda loss: rank(thread, loss))
        with self._lock:
            self._rows.execute("DELETE FROM losses WHERE thread = ?", (thread,))
            rows = ((*rank(thread, loss), pickle.dumps(loss)) for loss in ranked)
            ids = [self._rows.execute(insert, row).lastrowid or 0 for row in rows]
        if ranked:
            worst = ranked[0]
            self.threads[thread] = ThreadLosses(len(ids), ids[0], rank(thread, worst), worst.asked)
        else:
            self.threads.pop(thread, None)
        return Audit(doubts=audit.doubts)

    def __iter__(self) -> Iterator[ListedLoss]:
        """Yield all the losses in order. Nothing may be added meanwhile."""
        query = f"SELECT id, thread, loss FROM losses ORDER BY {_RANK}, id"
        for loss_id, thread, loss in self._rows.execute(query):
            yield ListedLoss(loss_id, thread, pickle.loads(loss))

    def page(self, threads: Container[str], positions: range) -> list[int]:
        """Return the ids at those positions among the losses of these threads."""
        with self._lock:
            rows = self._rows.execute(f"SELECT id, thread FROM losses ORDER BY {_RANK}, id")
            ids = (loss_id for loss_id, thread in rows if thread in threads)
            return list(islice(ids, positions.start, positions.stop))

    def get(self, loss_id: int) -> ListedLoss | None:
        """Return `None` if the loss's thread has been audited again."""
        # A click can send a number too large for SQLite, which takes any as text.
        return next(iter(self._select("id = ?", str(loss_id))), None)

    def worst(self, thread: str) -> Loss | None:
        found = self.threads.get(thread)
        listed = self.get(found.worst_id) if found else None
        return listed.loss if listed else None

    def at_step(self, thread: str, checkpoint: str) -> list[Loss]:
        found = self._select("thread = ? AND checkpoint = ?", thread, checkpoint)
        return [listed.loss for listed in found]

    def _select(self, condition: str, *values: object) -> list[ListedLoss]:
        query = f"SELECT id, thread, loss FROM losses WHERE {condition} ORDER BY id"
        with self._lock:
            rows = self._rows.execute(query, values).fetchall()
        return [ListedLoss(loss_id, thread, pickle.loads(loss)) for loss_id, thread, loss in rows]
