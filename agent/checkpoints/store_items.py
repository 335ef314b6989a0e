"""The items of a LangGraph Store, which an agent keeps across threads."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..middleware.sql import Sql

_PAGE = 200
_FROM = "SELECT prefix, key, value FROM store"


@dataclass(frozen=True, slots=True)
class StoreItem:
    namespace: str
    """Its parts, joined by dots."""
    key: str
    value: Any

    def __str__(self) -> str:
        return f"{self.namespace}/{self.key}"


def items_in(sql: Sql) -> Iterator[StoreItem]:
    """From the table of `SqliteStore` or `PostgresStore`, a page at a time."""
    rows = sql(f"{_FROM} ORDER BY 1, 2 LIMIT {_PAGE}")
    while rows:
        for namespace, key, value in rows:
            with suppress(ValueError, RecursionError):
                value = json.loads(value) if isinstance(value, bytes | str) else value
            yield StoreItem(str(namespace), str(key), value)
        rows = sql(
            f"{_FROM} WHERE (prefix, key) > (?, ?) ORDER BY 1, 2 LIMIT {_PAGE}", rows[-1][:2]
        )
