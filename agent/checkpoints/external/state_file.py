"""Write one step's state, from any database, as a file that the stock `SqliteSaver` resumes.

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
_AT_ADDRESS = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_serde = PassingSerializer()


class _EncodedCheckpoint(NamedTuple):
    parent: str | None
    metadata: Any
    content: tuple[str, bytes]
    """The name of the encoding, and the bytes."""
    writes: list[tuple[Any, ...]]
    """Each write has its task, the task's path, its index, channel, encoding and value."""


def state_file(history: History, thread: str, namespace: str, checkpoint: str) -> bytes:
    """Return the SQLite file. A subgraph's step becomes a thread of that subgraph alone."""
    address = history.address(thread, namespace, checkpoint)
    parents = history.backend.parents(address.thread_id, namespace)
    has_gone_on = checkpoint in parents.values()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.db")
        with SqliteSaver.from_conn_string(str(path)) as saver:
            saver.setup()
            for checkpoint_id, row in _needed_checkpoints(history, address, set(parents)):
                if checkpoint_id == checkpoint and has_gone_on:
                    # With what the next nodes once returned, they would not run again.
                    row = row._replace(writes=[])
                metadata = json.dumps(row.metadata | {"parents": {}}, default=str).encode()
                saver.conn.execute(
                    "INSERT INTO checkpoints VALUES (?, '', ?, ?, ?, ?, ?)",
                    (thread, checkpoint_id, row.parent, *row.content, metadata),
                )
                saver.conn.executemany(
                    "INSERT INTO writes VALUES (?, '', ?, ?, ?, ?, ?, ?, ?)",
                    [(thread, checkpoint_id, *write) for write in row.writes],
                )
            saver.conn.commit()
            saver.conn.execute("PRAGMA journal_mode=DELETE")  # The file then needs no -wal.
        return path.read_bytes()


def _needed_checkpoints(
    history: History, address: Address, unread: set[str]
) -> Iterator[tuple[str, _EncodedCheckpoint]]:
    """Yield the checkpoint, and the earlier ones that a `DeltaChannel` or `recall` reads."""
    wanted: list[str | None] = [address.checkpoint_id]
    while wanted:
        checkpoint_id = wanted.pop()
        if checkpoint_id is None or checkpoint_id not in unread:
            continue
        unread.remove(checkpoint_id)
        row = _read(history.backend, address._replace(checkpoint_id=checkpoint_id))
        if not row.metadata.get(_DELTAS):
            row = row._replace(parent=None)
        yield checkpoint_id, row
        wanted += [row.parent, _earlier_archive(history, row)]


def _earlier_archive(history: History, row: _EncodedCheckpoint) -> str | None:
    """Return the checkpoint that holds the older part of `recall`'s archive, if one does."""
    with suppress(*UNDECODABLE):
        values = history.serde.loads_typed(row.content)["channel_values"]
        return str(values[ARCHIVE_FIELD]["earlier"])
    return None


def _read(backend: Backend, address: Address) -> _EncodedCheckpoint:
    if isinstance(backend, SqliteBackend):
        return _read_sqlite(backend, address)
    if isinstance(backend, DevServer):
        return _read_dev_server(backend, address)
    return _read_through_saver(backend, address)


def _read_sqlite(backend: SqliteBackend, address: Address) -> _EncodedCheckpoint:
    [(parent, metadata, encoding, content)] = backend.sql(
        f"SELECT parent_checkpoint_id, metadata, type, checkpoint FROM checkpoints {_AT_ADDRESS}",
        address,
    )
    task_path = "task_path" if "task_path" in backend.columns("writes") else "''"
    writes = backend.sql(
        f"SELECT task_id, {task_path}, idx, channel, type, value FROM writes {_AT_ADDRESS}", address
    )
    return _EncodedCheckpoint(parent, json.loads(metadata or "{}"), (encoding, content), writes)


def _read_dev_server(server: DevServer, address: Address) -> _EncodedCheckpoint:
    """The server gives every value whole, so the checkpoint needs no earlier one."""
    row = server.as_json(address)
    stored = row.checkpoint["channel_values"]
    values = {name: _with_message_objects(value) for name, value in stored.items()}
    content = _serde.dumps_typed(row.checkpoint | {"channel_values": values})
    metadata = {name: value for name, value in row.metadata.items() if name != _DELTAS}
    return _EncodedCheckpoint(None, metadata, content, [])


def _read_through_saver(backend: Backend, address: Address) -> _EncodedCheckpoint:
    saver = copy.copy(backend.saver)
    saver.serde = _serde
    found = saver.get_tuple({"configurable": address._asdict()})
    # The writes come in the order in which they were applied, and these paths keep that order.
    writes = [
        (task, f"{index:06}", index, channel, *_serde.dumps_typed(value))
        for index, (task, channel, value) in enumerate(found.pending_writes or ())
    ]
    parent = found.parent_config["configurable"]["checkpoint_id"] if found.parent_config else None
    return _EncodedCheckpoint(parent, found.metadata, _serde.dumps_typed(found.checkpoint), writes)


def _with_message_objects(value: Any) -> Any:
    """Return the JSON value with a LangChain message in place of each message's dict."""
    if isinstance(value, list):
        return [_with_message_objects(item) for item in value]
    if is_message(value):
        with suppress(ValueError, LookupError, NotImplementedError):
            return messages_from_dict([{"type": value["type"], "data": value}])[0]
    if isinstance(value, dict):
        return {name: _with_message_objects(inner) for name, inner in value.items()}
    return value
