"""One step's state, from any database, as a file that the stock `SqliteSaver` resumes.

Stored objects are passed on still encoded, so nothing that they name is called here.
"""

import copy
import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import messages_from_dict
from langgraph.checkpoint.sqlite import SqliteSaver

from ...middleware.values import ARCHIVE_FIELD
from ...workspace.database.serializer import PassingSerializer
from ..backends import Address, Backend, SqliteBackend
from ..decode import UNDECODABLE, is_message
from ..dev_server import DevServer
from ..reader import History

_DELTAS = "counters_since_delta_snapshot"
_AT = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_serde = PassingSerializer()


class _Stored(NamedTuple):
    parent: str | None
    metadata: Any
    checkpoint: tuple[str, bytes]
    writes: list[tuple[Any, ...]]
    """Task, its path, index, channel, encoding and value."""


def state_file(history: History, thread: str, namespace: str, checkpoint: str) -> bytes:
    """A subgraph's step becomes a thread of that subgraph alone."""
    address = history.address(thread, namespace, checkpoint)
    parents = history.backend.parents(address.thread_id, namespace)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.db")
        with SqliteSaver.from_conn_string(str(path)) as saver:
            saver.setup()
            for id_, row in _needed(history, address, parents):
                metadata = json.dumps(row.metadata | {"parents": {}}, default=str).encode()
                saver.conn.execute(
                    "INSERT INTO checkpoints VALUES (?, '', ?, ?, ?, ?, ?)",
                    (thread, id_, row.parent, *row.checkpoint, metadata),
                )
                # With what the next nodes once returned, they would not run again.
                has_gone_on = id_ == checkpoint and id_ in parents.values()
                saver.conn.executemany(
                    "INSERT INTO writes VALUES (?, '', ?, ?, ?, ?, ?, ?, ?)",
                    [] if has_gone_on else [(thread, id_, *write) for write in row.writes],
                )
            saver.conn.commit()
            saver.conn.execute("PRAGMA journal_mode=DELETE")  # So that it needs no -wal file.
        return path.read_bytes()


def _needed(
    history: History, address: Address, parents: dict[str, str | None]
) -> Iterator[tuple[str, _Stored]]:
    """The checkpoint, and the earlier ones that a `DeltaChannel` or `recall` reads."""
    unread, due = set(parents), [address.checkpoint_id]
    while due:
        if (checkpoint := due.pop()) in unread:
            unread.remove(checkpoint)
            row = _stored(history.backend, address._replace(checkpoint_id=checkpoint))
            parent = row.parent if row.metadata.get(_DELTAS) else None
            yield checkpoint, row._replace(parent=parent)
            due += filter(None, [parent, _earlier_page(history, row)])


def _earlier_page(history: History, row: _Stored) -> str | None:
    with suppress(*UNDECODABLE):
        values = history.serde.loads_typed(row.checkpoint)["channel_values"]
        return str(values[ARCHIVE_FIELD]["earlier"])
    return None


def _stored(backend: Backend, address: Address) -> _Stored:
    if isinstance(backend, SqliteBackend):
        columns = "parent_checkpoint_id, metadata, type, checkpoint"
        [(parent, metadata, *content)] = backend.sql(
            f"SELECT {columns} FROM checkpoints {_AT}", address
        )
        path = "task_path" if "task_path" in backend.columns("writes") else "''"
        query = f"SELECT task_id, {path}, idx, channel, type, value FROM writes {_AT}"
        return _Stored(
            parent, json.loads(metadata or "{}"), tuple(content), backend.sql(query, address)
        )
    if isinstance(backend, DevServer):
        row = backend.as_json(address)
        values = {name: _revived(value) for name, value in row.checkpoint["channel_values"].items()}
        whole = _serde.dumps_typed(row.checkpoint | {"channel_values": values})
        return _Stored(None, {k: v for k, v in row.metadata.items() if k != _DELTAS}, whole, [])
    saver = copy.copy(backend.saver)
    saver.serde = _serde
    found = saver.get_tuple({"configurable": address._asdict()})
    # They come in the order in which they were applied, which the paths here keep.
    writes = [
        (task, f"{at:06}", at, name, *_serde.dumps_typed(value))
        for at, (task, name, value) in enumerate(found.pending_writes or ())
    ]
    parent = found.parent_config and found.parent_config["configurable"]["checkpoint_id"]
    return _Stored(parent, found.metadata, _serde.dumps_typed(found.checkpoint), writes)


def _revived(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_revived, value))
    if is_message(value):
        with suppress(ValueError, LookupError, NotImplementedError):
            return messages_from_dict([{"type": value["type"], "data": value}])[0]
    return (
        {name: _revived(inner) for name, inner in value.items()}
        if isinstance(value, dict)
        else value
    )
