"""Writing the table of calls, so that it grows with a thread and not with its square.

Each call repeats most of the one before. So a request is stored as a tree of parts, named by their
digests: a part is a message, a list of tools, or a group of other parts' names. A group ends where
a digest says so, not at a fixed position, and so an edit at the start of a request leaves the later
groups as they were.

A call has a row for its own graph and for each graph around it. That row's name starts with the
namespace and the checkpoint that the call started from, so a step finds its calls by a range.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import ormsgpack
from xxhash import xxh3_64_digest

from ..sql import Sql
from ..values import Purpose

if TYPE_CHECKING:  # Reading a file must not wait for LangChain's import.
    from langchain_core.messages import BaseMessage

T = TypeVar("T")

TABLE = "threadglass_recorder"
FORMAT = 2
DIGEST_BYTES = 8
"""The length of a part's name. A call's name is longer."""
SCHEMA = (
    f"{TABLE} (thread TEXT, name BYTEA, format INTEGER, content BYTEA, PRIMARY KEY (thread, name))"
)

_LARGEST_GROUP = 16
_ROWS_A_STATEMENT = 200  # Old SQLite takes 999 values.
_PACKING = (
    ormsgpack.OPT_NON_STR_KEYS
    | ormsgpack.OPT_REPLACE_SURROGATES
    | ormsgpack.OPT_PASSTHROUGH_BIG_INT
)


class Call(NamedTuple):
    thread: str
    parents: Mapping[str, str]
    """By namespace, the checkpoint that the calling node and each graph around it started from."""
    order: bytes
    """It sorts by time."""
    purpose: Purpose
    model: str
    provider: str
    sent: "Sequence[BaseMessage]"
    tools: Sequence[Any]
    reply: "BaseMessage | None" = None
    """`None` if the call failed."""
    usage: Mapping[str, Any] | None = None
    """The tokens that the provider reported, as LangChain's `usage_metadata`."""


class PackedCall:
    """A call as rows. It no longer refers to the messages, which a later node may change."""

    def __init__(self, call: Call) -> None:
        self.thread = call.thread
        self.leaves: dict[bytes, bytes] = {}
        self.groups: dict[bytes, list[bytes]] = {}
        sent = list(map(_packed_message, call.sent))
        lists = {
            # The first message is apart, since a system prompt may be new at each call.
            "sent": self._add(sent[:1]) + self._add(sent[1:]),
            "reply": self._add([_packed_message(call.reply)] if call.reply else []),
            "tools": self._add([_packed({"tools": call.tools})] if call.tools else []),
        }
        self.size = sum(map(len, sent))
        self.top = {digest for digests in lists.values() for digest in digests}
        record = _packed(
            {"purpose": call.purpose, "model": call.model, "usage": call.usage} | lists
        )
        self.records = {
            call_name(namespace, parent) + b"\0" + call.order: record
            for namespace, parent in call.parents.items()
        }

    def _add(self, leaves: list[bytes]) -> list[bytes]:
        """Return the few digests that stand for all these, in order."""
        level = list(map(xxh3_64_digest, leaves))
        self.leaves.update(zip(level, leaves, strict=True))
        top: list[bytes] = []
        while level:
            above, group = [], []
            for digest in level:
                group.append(digest)
                if (digest[0] < 64 and len(group) > 1) or len(group) == _LARGEST_GROUP:
                    above.append(xxh3_64_digest(b"".join(group)))
                    self.groups[above[-1]], group = group, []
            top, level = group + top, above
        return top


def call_name(namespace: str, checkpoint: str) -> bytes:
    """How the names start of the calls that were made from that checkpoint."""
    return xxh3_64_digest(namespace.encode(errors="replace")) + checkpoint.encode(errors="replace")


def write_call(sql: Sql, call: PackedCall) -> None:
    """Writing a call twice does no harm."""
    new: list[bytes] = []
    wanted = call.top
    # A stored group vouches for all that is in it.
    while wanted := wanted - {name for (name,) in select(sql, "name", call.thread, wanted)}:
        new += wanted
        wanted = {inner for digest in wanted for inner in call.groups.get(digest, ())}
    # So children are written before their groups.
    parts = {name: call.leaves.get(name) or _packed(call.groups[name]) for name in reversed(new)}
    _insert(sql, call.thread, parts | call.records)


def copy_calls(source: Sql, thread: str, target: Sql, name: str, parents: Container[str]) -> None:
    """Copy the calls that were made from those checkpoints, and no text that only others have."""
    stored = source(f"SELECT name, content FROM {TABLE} WHERE thread = ?", (thread,))
    rows = {row[0]: row[1] for row in stored}
    copied: dict[bytes, bytes] = {}

    def add(row: bytes, children: Iterable[bytes]) -> None:
        for child in children:
            if child not in copied:
                part = ormsgpack.unpackb(rows[child], option=ormsgpack.OPT_NON_STR_KEYS)
                add(child, part if isinstance(part, list) else ())
        copied[row] = rows[row]

    for row, content in rows.items():
        if row[DIGEST_BYTES:].partition(b"\0")[0].decode() in parents:
            record = ormsgpack.unpackb(content)
            add(row, [*record["sent"], *record["reply"], *record["tools"]])
    _insert(target, name, copied)


def select(
    sql: Sql, columns: str, thread: str, names: Iterable[bytes]
) -> Iterator[tuple[Any, ...]]:
    for some in _batches(list(names)):
        marks = ", ".join("?" * len(some))
        query = f"SELECT {columns} FROM {TABLE} WHERE thread = ? AND name IN ({marks})"
        yield from sql(query, (thread, *some))


def _insert(sql: Sql, thread: str, rows: Mapping[bytes, bytes]) -> None:
    for some in _batches(list(rows.items())):
        marks = ", ".join([f"(?, ?, {FORMAT}, ?)"] * len(some))
        values = [value for row in some for value in (thread, *row)]
        sql(f"INSERT INTO {TABLE} VALUES {marks} ON CONFLICT DO NOTHING", values)


def _packed_message(message: "BaseMessage") -> bytes:
    fields = vars(message)
    if fields.get("artifact") is not None:
        # No model is sent a tool's artifact.
        fields = fields | {"artifact": None}
    return _packed(fields)


def _packed(value: Any) -> bytes:
    return ormsgpack.packb(value, default=str, option=_PACKING)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _ROWS_A_STATEMENT] for at in range(0, len(items), _ROWS_A_STATEMENT))
