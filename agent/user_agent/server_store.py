"""A Store that answers searches as `langgraph dev` does, with the `store.index` of its config.

No vector is stored. A search embeds the texts that it has not met in this process. So the Store
needs no database extension, an edited index applies to old items, and erasing an item is enough.
"""

import asyncio
import math
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from cachetools import LRUCache
from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.base.embed import get_text_at_path

from ..event_loop import wait_for
from ..workspace.database.store_entries import Entry, StoreEntries

_ALL_ITEMS = 2**31 - 1
_CACHED_VECTORS = 5_000


class Index:
    """Scores items by the cosine between a query and the nearest of their indexed fields."""

    def __init__(self, embeddings: Embeddings, fields: Sequence[str]) -> None:
        self._embeddings = embeddings
        self._fields = fields
        self._vectors: LRUCache[str, list[float]] = LRUCache(_CACHED_VECTORS)
        self._lock = threading.Lock()

    def texts(self, item: Item, entry: Entry) -> list[str]:
        if entry.fields is False:
            return []
        fields = self._fields if entry.fields is None else entry.fields
        return [text for field in fields for text in get_text_at_path(item.value, field)]

    def scores(self, query: str, texts: list[str]) -> dict[str, float]:
        if not texts:
            return {}
        with self._lock:
            vectors = {text: self._vectors[text] for text in texts if text in self._vectors}
        # The server calls the async methods, and an async function has no others.
        if missing := [text for text in dict.fromkeys(texts) if text not in vectors]:
            embedded = wait_for(self._embeddings.aembed_documents(missing))
            vectors.update(zip(missing, embedded, strict=True))
            with self._lock:
                self._vectors.update(vectors)
        wanted = wait_for(self._embeddings.aembed_query(query))
        return {text: _cosine(wanted, vector) for text, vector in vectors.items()}


class ServerStore(BaseStore):
    """Keeps its items in another Store, and orders the results of a search itself."""

    supports_ttl = True

    def __init__(self, store: BaseStore, entries: StoreEntries, index: Index | None) -> None:
        self._store = store
        self._entries = entries
        self._index = index

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Result:
        if isinstance(op, SearchOp):
            return self._search(op)
        [result] = self._store.batch([op])
        if isinstance(op, PutOp) and op.value is None:
            self._entries.remove(op.namespace, op.key)
        elif isinstance(op, PutOp):
            self._entries.save(op)
        return result

    def _search(self, op: SearchOp) -> list[SearchItem]:
        items: Any = self._store.batch([op._replace(query=None, offset=0, limit=_ALL_ITEMS)])[0]
        found = _in_order_of_creation(list(zip(items, self._entries.of(items), strict=True)))
        if op.query and self._index:
            texts = [self._index.texts(item, entry) for item, entry in found]
            scores = self._index.scores(op.query, [text for own in texts for text in own])
            for (item, _entry), own in zip(found, texts, strict=True):
                item.score = max((scores[text] for text in own), default=None)
            # The items that are not indexed come last.
            found.sort(key=lambda pair: math.inf if pair[0].score is None else -pair[0].score)
        return [item for item, _entry in found[op.offset : op.offset + op.limit]]


def _in_order_of_creation(found: list[tuple[SearchItem, Entry]]) -> list[tuple[SearchItem, Entry]]:
    """Sort the items oldest first, keeping those of one namespace together."""
    by_namespace: dict[tuple[str, ...], list[tuple[SearchItem, Entry]]] = {}
    for item, entry in sorted(found, key=lambda pair: (pair[1].created, pair[0].updated_at)):
        by_namespace.setdefault(item.namespace, []).append((item, entry))
    return [pair for pairs in by_namespace.values() for pair in pairs]


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    lengths = math.hypot(*first) * math.hypot(*second)
    if not lengths:
        return 0.0
    return float(sum(a * b for a, b in zip(first, second, strict=True)) / lengths)
