"""Reading a workspace's Store, which is kept as a log of the writes that its threads made.

An item is what its last write made it. So the Store holds only values that a hook really wrote,
and there is no second copy to mend when writes leave the log.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..middleware.sql import Sql
from .backends import StoreItem

ROW_PREFIX = "store/"
"""Each write is a document of its workspace, whose name starts with this."""
ROWS = f"FROM threadglass_documents WHERE thread = ? AND substr(name, 1, 6) = '{ROW_PREFIX}'"
ERASED = "(erased)"
"""It stands for a value before a write, once that value's author is erased. A value is a dict."""

Place = tuple[str, str]
"""A kind of memory, and a thread's id in it."""


class Author(NamedTuple):
    memory: str
    thread: str
    user_id: str

    @property
    def place(self) -> Place:
        return self.memory, self.thread


ChosenAuthor = Callable[[Author], bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class LoggedWrite:
    id: str
    """It sorts by time. The step's record of the write has the same id, and so has each copy."""
    store: str
    """The Store's name. Columns share the one with the empty name, and a fork has its own."""
    memory: str
    thread: str
    user_id: str
    by_column: bool
    """False if a command made the write."""
    is_shelved: bool = False
    """True while the write's thread is an old run, or was left behind by a reset."""
    is_copy: bool = False
    """True for a fork's copy of another thread's write. No step has a record of it."""
    node: str | None
    namespace: str
    key: str
    before: Any
    after: Any
    before_by: tuple[Author, ...] = ()
    """The other authors of the write that this one replaced."""
    built_on: tuple[Author, ...] = ()
    """The other authors of the item as the turn had read it. `after` may hold their text."""

    @property
    def item(self) -> tuple[str, str]:
        return self.namespace, self.key

    @property
    def item_name(self) -> str:
        return f"{self.namespace}/{self.key}"

    @property
    def author(self) -> Author:
        return Author(self.memory, self.thread, self.user_id)

    @property
    def authors(self) -> set[Author]:
        """Everyone whose text `after` may hold, however many writes ago they wrote it."""
        return {self.author, *self.built_on}

    def following(self, previous: "LoggedWrite | None", read: Iterable[Author]) -> "LoggedWrite":
        """Return this write as the one after `previous`, by a turn that read those authors."""
        replaced = previous.authors if previous else set()
        sources = set(read) if self.after is not None else set()
        return replace(
            self,
            before_by=tuple(sorted(replaced - {self.author})),
            built_on=tuple(sorted(sources - {self.author})),
        )

    def without(self, is_erased: ChosenAuthor) -> "LoggedWrite | None":
        """Return what is left of this write once those authors' text is gone."""
        if any(map(is_erased, self.authors)):
            return None
        if any(map(is_erased, self.before_by)):
            return replace(self, before=None if self.before is None else ERASED, before_by=())
        return self

    def with_moved_sources(self, moves: Mapping[Place, Place]) -> "LoggedWrite":
        """Return this write with the new memory and id of each other author's thread that moved."""

        def moved(author: Author) -> Author:
            return Author(*moves.get(author.place, author.place), author.user_id)

        before_by, built_on = map(moved, self.before_by), map(moved, self.built_on)
        return replace(self, before_by=tuple(before_by), built_on=tuple(built_on))


def read_log(sql: Sql, scope: str) -> dict[str, LoggedWrite]:
    """Return the scope's writes by the names of their rows. A copy comes after its original."""
    writes = {}
    for name, data in sorted(sql(f"SELECT name, data {ROWS}", (scope,))):
        fields = json.loads(data)
        for field in ("before_by", "built_on"):
            fields[field] = tuple(map(Author._make, fields[field]))
        writes[name] = LoggedWrite(**fields)
    return writes


def in_force(writes: Iterable[LoggedWrite], store: str) -> list[LoggedWrite]:
    return [write for write in writes if write.store == store and not write.is_shelved]


def last_writes(writes: Iterable[LoggedWrite]) -> dict[tuple[str, str], LoggedWrite]:
    """Return each item's last write, which may be its deletion."""
    return {write.item: write for write in sorted(writes, key=lambda write: write.id)}


def items_of(writes: Iterable[LoggedWrite]) -> list[StoreItem]:
    last = last_writes(writes).values()
    return [StoreItem(*write.item, write.after) for write in last if write.after is not None]
