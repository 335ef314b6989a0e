"""Writing the table of calls, so that it grows with a thread and not with its square.

Each call repeats most of the one before. So a request is stored as a tree of parts, named by their
digests: a part is a message, a list of tools, or a group of other parts' names. A group ends where
a digest says so, not at a fixed position, and so an edit at the start of a request leaves the later
groups as they were.

A call has a row for its own graph and for each graph around it. That row's name starts with the
namespace and the checkpoint that the call started from, so a step finds its calls by a range.

A write to our Store has such rows too, with `STORE_PREFIX` before their names. They have no parts.
"""

import secrets
import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import ormsgpack
from xxhash import xxh3_64_digest

from ..sql import Sql
from ..values import Purpose

if TYPE_CHECKING:  # Reading a file must not wait for LangChain's import.
    from langchain_core.messages import BaseMessage

TABLE = "threadglass_recorder"
FORMAT = 2
DIGEST_BYTES = 8
"""The length of a part's name. A call's name is longer."""
STORE_PREFIX = b"\0store\0\0"
STORE_RANGE = (STORE_PREFIX + b"\0", STORE_PREFIX[:-1] + b"\1")
"""The names of all Store writes are at least the first of these, and less than the second."""
SCHEMA = (
    f"{TABLE} (thread TEXT, name BYTEA, format INTEGER, content BYTEA, PRIMARY KEY (thread, name))"
)

_LARGEST_GROUP = 16
_BATCH_ROWS = 200  # Old SQLite takes at most 999 values in a statement.
_PACKING = (
    ormsgpack.OPT_NON_STR_KEYS
    | ormsgpack.OPT_REPLACE_SURROGATES
    | ormsgpack.OPT_PASSTHROUGH_BIG_INT
)
_orders_made = count(secrets.randbits(31))


def new_order() -> bytes:
    """Return a unique key that sorts by time. Its first 8 bytes are the time in nanoseconds."""
    # The counter orders the keys of one clock tick, which is long on Windows.
    return time.time_ns().to_bytes(8) + (next(_orders_made) % 2**32).to_bytes(4)


class RecordedCall(NamedTuple):
    """One model call, as the callback saw it."""

    thread: str
    parents: Mapping[str, str]
    """By namespace, the checkpoint that the calling node and each graph around it started from."""
    order: bytes
    """A unique key that sorts calls by time."""
    purpose: Purpose
    model: str
    provider: str
    sent: "Sequence[BaseMessage]"
    tools: Sequence[Any]
    reply: "BaseMessage | None" = None
    """The reply, or `None` if the call failed."""
    usage: Mapping[str, Any] | None = None
    """The tokens that the provider reported, as LangChain's `usage_metadata`."""
    node: str | None = None
    subgraph: str = ""
    selected_by: str | None = None
    continues: str | None = None
    context_limit: int | None = None
    is_only_selected: bool = False


class RecordedWrite(NamedTuple):
    """One put or delete, as our Store saw it. A value is `None` where there was no item."""

    parents: Mapping[str, str]
    order: bytes
    node: str | None
    namespace: str
    key: str
    before: Any
    after: Any
    had_read: bool = False


class PackedCall:
    """A call as rows. It no longer refers to the messages, which a later node may change."""

    def __init__(self, call: RecordedCall) -> None:
        self.thread = call.thread
        self.leaves: dict[bytes, bytes] = {}
        self.groups: dict[bytes, list[bytes]] = {}
        sent = [_pack_message(message) for message in call.sent]
        self.size = sum(map(len, sent))

        # The first message is kept out of the groups, since a system prompt may change each call.
        sent_roots = self._add_tree(sent[:1]) + self._add_tree(sent[1:])
        reply_roots = self._add_tree([_pack_message(call.reply)] if call.reply else [])
        tool_roots = self._add_tree([_pack({"tools": call.tools})] if call.tools else [])
        self.roots = {*sent_roots, *reply_roots, *tool_roots}

        record = _pack(
            {
                "purpose": call.purpose,
                "model": call.model,
                "usage": call.usage,
                "sent": sent_roots,
                "reply": reply_roots,
                "tools": tool_roots,
                "node": call.node,
                "subgraph": call.subgraph,
                "selected_by": call.selected_by,
                "continues": call.continues,
                "context_limit": call.context_limit,
                "is_only_selected": call.is_only_selected,
            }
        )
        self.records = dict.fromkeys(row_names(call.parents, call.order), record)

    def _add_tree(self, leaves: list[bytes]) -> list[bytes]:
        """Add the leaves and their groups. Return the few digests that stand for them, in order."""
        level = [xxh3_64_digest(leaf) for leaf in leaves]
        self.leaves.update(zip(level, leaves, strict=True))
        roots: list[bytes] = []
        while level:
            next_level = []
            group: list[bytes] = []
            for digest in level:
                group.append(digest)
                # One digest in four ends a group.
                if (digest[0] < 64 and len(group) > 1) or len(group) == _LARGEST_GROUP:
                    name = xxh3_64_digest(b"".join(group))
                    self.groups[name] = group
                    next_level.append(name)
                    group = []
            # The last group has not ended, so its members stand for themselves.
            roots = group + roots
            level = next_level
        return roots


def call_name(namespace: str, checkpoint: str) -> bytes:
    """Return the start that the names of all calls from that checkpoint share."""
    return xxh3_64_digest(namespace.encode(errors="replace")) + checkpoint.encode(errors="replace")


def row_names(parents: Mapping[str, str], order: bytes) -> list[bytes]:
    return [call_name(namespace, parent) + b"\0" + order for namespace, parent in parents.items()]


def split_name(name: bytes) -> tuple[str, bytes]:
    """Return the checkpoint and the order in the name of a call or of a Store write."""
    checkpoint, _, order = name.removeprefix(STORE_PREFIX)[DIGEST_BYTES:].partition(b"\0")
    return checkpoint.decode(errors="replace"), order


def write_store_write(sql: Sql, thread: str, write: RecordedWrite) -> None:
    names = [STORE_PREFIX + name for name in row_names(write.parents, write.order)]
    _insert(sql, thread, dict.fromkeys(names, pack_store_write(write)))


def pack_store_write(write: RecordedWrite) -> bytes:
    fields = write._asdict()
    del fields["parents"], fields["order"]  # They are in the rows' names.
    return _pack(fields)


def write_call(sql: Sql, call: PackedCall) -> None:
    """Write the call, and those of its parts that are new. Writing a call twice does no harm."""
    # Walk down from the roots. If a group is stored, so is everything in it.
    new: list[bytes] = []
    level = call.roots
    while level:
        stored = {name for (name,) in select(sql, "name", call.thread, level)}
        missing = level - stored
        new += missing
        level = {child for name in missing for child in call.groups.get(name, ())}
    # To keep that true after a crash, children are written before their groups.
    parts = {name: call.leaves.get(name) or _pack(call.groups[name]) for name in reversed(new)}
    _insert(sql, call.thread, parts | call.records)


def copy_calls(source: Sql, thread: str, target: Sql, name: str, parents: Container[str]) -> None:
    """Copy the calls and Store writes made from the checkpoints `parents` to the thread `name`.

    Text that only other calls have is not copied.
    """
    stored = source(f"SELECT name, content FROM {TABLE} WHERE thread = ?", (thread,))
    contents = {row[0]: row[1] for row in stored}
    copied: dict[bytes, bytes] = {}

    def copy(row_name: bytes, children: Iterable[bytes]) -> None:
        for child in children:
            if child not in copied:
                part = ormsgpack.unpackb(contents[child], option=ormsgpack.OPT_NON_STR_KEYS)
                copy(child, part if isinstance(part, list) else ())
        copied[row_name] = contents[row_name]

    for row_name, content in contents.items():
        if split_name(row_name)[0] not in parents:
            continue
        if row_name.startswith(STORE_PREFIX):
            copy(row_name, ())
        else:
            record = ormsgpack.unpackb(content)
            copy(row_name, [*record["sent"], *record["reply"], *record["tools"]])
    _insert(target, name, copied)


def select(
    sql: Sql, columns: str, thread: str, names: Iterable[bytes]
) -> Iterator[tuple[Any, ...]]:
    """Yield those columns of the thread's rows that have one of the names."""
    for batch in _batches(list(names)):
        marks = ", ".join("?" * len(batch))
        query = f"SELECT {columns} FROM {TABLE} WHERE thread = ? AND name IN ({marks})"
        yield from sql(query, (thread, *batch))


def _insert(sql: Sql, thread: str, rows: Mapping[bytes, bytes]) -> None:
    for batch in _batches(list(rows.items())):
        marks = ", ".join([f"(?, ?, {FORMAT}, ?)"] * len(batch))
        values = [value for row in batch for value in (thread, *row)]
        sql(f"INSERT INTO {TABLE} VALUES {marks} ON CONFLICT DO NOTHING", values)


def _pack_message(message: "BaseMessage") -> bytes:
    fields = vars(message)
    if fields.get("artifact") is not None:
        fields = fields | {"artifact": None}  # No model is sent a tool's artifact.
    return _pack(fields)


def _pack(value: Any) -> bytes:
    return ormsgpack.packb(value, default=str, option=_PACKING)


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[at : at + _BATCH_ROWS] for at in range(0, len(items), _BATCH_ROWS))
