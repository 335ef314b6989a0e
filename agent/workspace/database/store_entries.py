"""What LangGraph's server knows of a Store's item, and the Store's own table does not keep.

A row names its item by a digest, so this table holds none of a user's text.
"""

import hashlib
import json
from typing import Literal, NamedTuple

from langgraph.store.base import Item, PutOp

from ...middleware.recorder.table import new_order
from ...middleware.sql import Sql


class Entry(NamedTuple):
    created: str = ""
    """This sorts the items by their first put. A later put does not change it."""
    fields: list[str] | Literal[False] | None = None
    """The `index` argument of the last put."""


class StoreEntries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def of(self, items: list[Item]) -> list[Entry]:
        """Return each item's entry. An item that has no row gets the default one."""
        rows = self._sql("SELECT item, created, fields FROM threadglass_store_entries")
        known = {item: Entry(created, json.loads(fields)) for item, created, fields in rows}
        return [known.get(_digest(item.namespace, item.key), Entry()) for item in items]

    def save(self, put: PutOp) -> None:
        self._sql(
            "INSERT INTO threadglass_store_entries VALUES (?, ?, ?)"
            " ON CONFLICT (item) DO UPDATE SET fields = excluded.fields",
            (_digest(put.namespace, put.key), new_order().hex(), json.dumps(put.index)),
        )

    def remove(self, namespace: tuple[str, ...], key: str) -> None:
        statement = "DELETE FROM threadglass_store_entries WHERE item = ?"
        self._sql(statement, (_digest(namespace, key),))

    def clear(self) -> None:
        self._sql("DELETE FROM threadglass_store_entries")


def _digest(namespace: tuple[str, ...], key: str) -> str:
    return hashlib.sha256(json.dumps([namespace, key]).encode()).hexdigest()
