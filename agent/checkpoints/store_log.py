"""Reading a workspace's Store, which is kept as a log of the writes that its threads made.

The items are what those writes come to. So when a thread's writes leave the log, the Store is as
if that thread had never run, and there is no second copy to mend.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..middleware.sql import Sql
from .backends import StoreItem

ROW_PREFIX = "store/"
"""Each write is a document of its workspace, whose name starts with this."""
ROWS = f"FROM threadglass_documents WHERE thread = ? AND substr(name, 1, 6) = '{ROW_PREFIX}'"

_ABSENT: Any = object()
_CLAUSE = re.compile(r"[^\n.!?;,]+")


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
    node: str | None
    namespace: str
    key: str
    before: Any
    after: Any
    is_edit: bool
    """True if the turn had read the item, so that `after` may carry on parts of `before`."""


def read_log(sql: Sql, scope: str) -> dict[str, LoggedWrite]:
    """Return the scope's writes by the names of their rows. A copy comes after its original."""
    rows = sorted(sql(f"SELECT name, data {ROWS}", (scope,)))
    return {name: LoggedWrite(**json.loads(data)) for name, data in rows}


def in_force(writes: Iterable[LoggedWrite], store: str) -> list[LoggedWrite]:
    return [write for write in writes if write.store == store and not write.is_shelved]


def replayed(writes: Iterable[LoggedWrite]) -> Iterator[LoggedWrite]:
    """Yield each write, oldest first, as it would have been if there had been no others."""
    values: dict[tuple[str, str], Any] = {}
    by_id = {write.id: write for write in writes}
    for _id, write in sorted(by_id.items()):
        current, after = values.get((write.namespace, write.key)), write.after
        if write.is_edit and after is not None and write.before != current:
            after = _edited(write.before or {}, after, current or {}) or None
        values[write.namespace, write.key] = after
        yield replace(write, before=current, after=after)


def items_of(writes: Iterable[LoggedWrite]) -> list[StoreItem]:
    values = {(write.namespace, write.key): write.after for write in replayed(writes)}
    return [StoreItem(*name, value) for name, value in values.items() if value is not None]


def _edited(before: Any, after: Any, value: Any) -> Any:
    """Return `value` with the edit that turned `before` into `after`. Any may be `_ABSENT`."""
    if before == after:
        return value
    kind = type(after)
    if before == value or kind not in (dict, list, str):
        return after
    before = before if isinstance(before, kind) else kind()
    value = value if isinstance(value, kind) else kind()
    if kind is dict:
        edited = {
            name: _edited(*(each.get(name, _ABSENT) for each in (before, after, value)))
            for name in value | after
        }
        return {name: part for name, part in edited.items() if part is not _ABSENT}
    if kind is list:
        return _edited_list(before, after, value)
    return _edited_text(before, after, value)


def _edited_text(before: str, after: str, value: str) -> str:
    """Return `after` without those clauses of `before` that `value` lacks."""
    kept = {clause.strip() for clause in _CLAUSE.findall(value)}
    for clause in map(str.strip, _CLAUSE.findall(before)):
        if clause and clause not in kept:
            after = re.sub(rf"(?<!\w){re.escape(clause)}(?!\w)[.!?;,\s]*", "", after, count=1)
    return after.strip()


def _edited_list(before: list[Any], after: list[Any], value: list[Any]) -> list[Any]:
    old, new = set(map(repr, before)), set(map(repr, after))
    removed = old - new
    kept = [part for part in value if repr(part) not in removed]
    known = old.union(map(repr, kept))
    return kept + [part for part in after if repr(part) not in known]
