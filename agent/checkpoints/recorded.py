"""Reading model calls and Store writes. `middleware/recorder/table.py` describes their table."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..middleware.recorder.table import (
    DIGEST_BYTES,
    FORMAT,
    STORE_PREFIX,
    TABLE,
    call_name,
    row_names,
    select,
    split_name,
)
from ..middleware.sql import Sql
from ..middleware.values import Message
from ..problems import Problem
from ..values import UNNAMED_SUBGRAPH, ModelCall, StoreWrite
from .decode import UNDECODABLE, DataOnlySerializer, as_message

_MOST_MESSAGES = 1_000_000
"""The limit for one call. Parts that each name another twice could otherwise fill any memory."""
_UUID_TICKS_BEFORE_1970 = 0x01B21DD213814000
_RECORDS = f"FROM {TABLE} WHERE thread = ? AND length(name) > {DIGEST_BYTES}"
_IN_RANGE = f"SELECT name, content {_RECORDS} AND name >= ? AND name < ? ORDER BY name"
_OF_OTHER_FORMATS = f"SELECT name, content, format {_RECORDS} AND format <> {FORMAT}"


class Record(NamedTuple):
    """A model call or a Store write, and the checkpoint that its node started from."""

    checkpoint: str
    id: str
    value: ModelCall | StoreWrite | None
    """`None` if the record cannot be read."""

    @property
    def time(self) -> int:
        """The time, in the unit of `time_of`."""
        return int(self.id[:16] or "0", 16) // 100


class Span(NamedTuple):
    """The checkpoints of one graph, from `first` to just before `end`. The default is all."""

    thread: str
    namespace: str = ""
    first: str = ""
    end: str = "\x7f"

    def names(self, prefix: bytes = b"") -> tuple[bytes, bytes]:
        first, end = call_name(self.namespace, self.first), call_name(self.namespace, self.end)
        return prefix + first, prefix + end


def time_of(checkpoint: str) -> int:
    """Return when a checkpoint was made, in 100 ns since 1970. Its id is a UUID of version 6."""
    digits = checkpoint.replace("-", "")
    try:
        return max(int(digits[:12] + digits[13:16], 16) - _UUID_TICKS_BEFORE_1970, 0)
    except ValueError:
        return 0


def id_at(checkpoint: str, position: int) -> str:
    """Return an id for a record that has no time of its own. Its checkpoint's time stands in."""
    return f"{time_of(checkpoint) * 100:016x}{position:08x}"


def read_store_writes(sql: Sql, span: Span, thread: str, serde: DataOnlySerializer) -> list[Record]:
    """Return the span's Store writes. `thread` is the thread's id without its scope."""
    records = []
    for name, content in sql(_IN_RANGE, (span.thread, *span.names(STORE_PREFIX))):
        checkpoint, order = split_name(name)
        try:
            write = StoreWrite(order.hex(), thread, **serde.loads_typed(("msgpack", content)))
        except UNDECODABLE:
            write = None
        records.append(Record(checkpoint, order.hex(), write))
    return records


class RecordedCalls:
    """A reader of the recorder's table. It caches the decoded parts of one thread at a time.

    Finding calls in another format takes a scan of the thread's rows. A workspace has no such
    calls, so `is_workspace` skips the scan.
    """

    def __init__(self, sql: Sql, *, is_workspace: bool = False) -> None:
        self._sql, self._is_workspace = sql, is_workspace
        self._thread: str | None = None
        self._format_1: dict[bytes, bytes] = {}
        """The calls in format 1, under the names that their rows would have today."""
        self._old_subgraphs: dict[bytes, str] | None = None
        self.forget()

    def read(
        self, span: Span, serde: DataOnlySerializer, subgraphs: Callable[[str], Iterable[str]]
    ) -> list[Record]:
        """Return the span's calls. `subgraphs` lists the namespaces of a thread's checkpoints."""
        if span.thread != self._thread:
            self._open(span.thread, serde)
        first, end = span.names()
        rows = [row for row in self._format_1.items() if first <= row[0] < end]
        rows += self._sql(_IN_RANGE, (span.thread, first, end))
        records = []
        for name, content in rows:
            checkpoint, order = split_name(name)
            try:
                record = serde.loads_typed(("msgpack", content))
                if "subgraph" not in record:
                    record["subgraph"] = self._old_subgraph(span.thread, order, subgraphs)
                call = self._call(span.thread, order.hex(), record, serde)
            except UNDECODABLE:
                call = None
            records.append(Record(checkpoint, order.hex(), call))
        return records

    def forget(self) -> None:
        self._parts: dict[bytes, Any] = {}
        self._expanded: dict[bytes, tuple[Message, ...]] = {}

    def _open(self, thread: str, serde: DataOnlySerializer) -> None:
        rows = [] if self._is_workspace else self._sql(_OF_OTHER_FORMATS, (thread,))
        if newer := {version for *_, version in rows} - {1}:
            raise Problem(
                "A newer Threadglass wrote this database (format {version}). Upgrade to open it.",
                version=newer.pop(),
            )
        self.forget()
        self._thread, self._format_1, self._old_subgraphs = thread, {}, None
        for order, content, _ in rows:
            if not isinstance(order, bytes):
                continue  # In a damaged file a column can have any type.
            try:
                names = row_names(serde.loads_typed(("msgpack", content))["parents"], order)
            except UNDECODABLE:
                names = row_names({"": ""}, order)  # Its time still tells which step lacks it.
            self._format_1.update((name, content) for name in names)

    def _old_subgraph(
        self, thread: str, order: bytes, subgraphs: Callable[[str], Iterable[str]]
    ) -> str:
        """Return the namespace of a call whose record lacks it. Each graph around it has a row."""
        if self._old_subgraphs is None:
            known = {call_name(namespace, ""): namespace for namespace in ("", *subgraphs(thread))}
            stored = (name for (name,) in self._sql(f"SELECT name {_RECORDS}", (thread,)))
            graphs = defaultdict(list)
            for name in (*self._format_1, *stored):
                graphs[split_name(name)[1]].append(known.get(name[:DIGEST_BYTES]))
            self._old_subgraphs = {call: _innermost(around) for call, around in graphs.items()}
        return self._old_subgraphs.get(order, "")

    def _call(
        self, thread: str, call_id: str, record: dict[str, Any], serde: DataOnlySerializer
    ) -> ModelCall:
        tools = record.get("tools")
        self._load(thread, [*record["sent"], *record["reply"], *(tools or ())], serde)
        if tools is not None:
            tools = tuple(tool for digest in tools for tool in self._parts[digest]["tools"])
        usage, limit = record.get("usage"), record.get("context_limit")
        return ModelCall(
            purpose=record["purpose"],
            model=str(record["model"]),
            sent=self._messages(record["sent"]),
            reply=next(iter(self._messages(record["reply"])), None),
            tools=tools,
            usage=usage if isinstance(usage, dict) else None,
            id=call_id,
            node=_text(record.get("node")),
            subgraph=str(record["subgraph"]),
            selected_by=_text(record.get("selected_by")),
            is_only_selected=record.get("is_only_selected") is True,
            continues=_text(record.get("continues")),
            context_limit=limit if isinstance(limit, int) and limit > 0 else None,
        )

    def _load(self, thread: str, digests: Iterable[bytes], serde: DataOnlySerializer) -> None:
        """Read those parts and all that are in them, with one query for each level of the tree."""
        while wanted := {d for d in digests if isinstance(d, bytes) and d not in self._parts}:
            digests = []
            for name, content in select(self._sql, "name, content", thread, wanted):
                part = serde.loads_typed(("msgpack", content))
                if isinstance(part, list):
                    digests += part
                elif "content" in part:
                    part = serde.shared_message(as_message(part))
                self._parts[name] = part

    def _messages(self, digests: list[bytes]) -> tuple[Message, ...]:
        """Return the messages that the digests name. A part is a message, or a list of parts."""
        messages: list[Message] = []
        for digest in digests:
            part = self._parts[digest]
            if isinstance(part, Message):
                messages.append(part)
                continue
            if digest not in self._expanded:
                self._expanded[digest] = self._messages(part)
            messages += self._expanded[digest]
            if len(messages) > _MOST_MESSAGES:
                raise ValueError("too many messages")
        return tuple(messages)


def _innermost(namespaces: list[str | None]) -> str:
    """Return the innermost of nested graphs. `None` is a graph that stored no checkpoint."""
    named = [namespace for namespace in namespaces if namespace is not None]
    if len(named) < len(namespaces):
        return UNNAMED_SUBGRAPH
    return max(named, key=lambda namespace: (namespace.count("|"), len(namespace)))


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
