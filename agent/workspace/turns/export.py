"""A workspace or a thread as a file to take away."""

import io
import json
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ...middleware.messages import to_openai
from ...middleware.values import Message
from ..database.sqlite import SqliteStore
from .workspace import Workspace


def workspace_file(workspace: Workspace) -> bytes:
    """A SQLite file that the stock `SqliteSaver` opens, whichever memories held the threads."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace.db")
        with closing(SqliteStore(path)) as store:
            _copy(workspace, Workspace(store))
            store.sql("PRAGMA journal_mode=DELETE")  # So that it needs no -wal file beside it.
        return path.read_bytes()


def thread_json(messages: Sequence[Message]) -> bytes:
    """UTF-8, written piece by piece: one emoji makes a whole string take four bytes a letter."""
    encoder, file = json.JSONEncoder(ensure_ascii=False, indent=2), io.BytesIO()
    for piece in encoder.iterencode({"messages": list(map(to_openai, messages))}):
        file.write(piece.encode(errors="backslashreplace"))  # A lone surrogate, as JSON writes it.
    return file.getvalue()


def _copy(workspace: Workspace, target: Workspace) -> None:
    lasting = target.memory()
    for memory in workspace.memories().values():
        for thread in memory.ledger.threads() if memory.checkpoints else ():
            name = target.unused_thread(thread) if lasting.ledger.last_turn(thread) else thread
            memory.copy(thread, lasting, name)
    if workbench := workspace.memory().ledger.document("bench"):
        lasting.ledger.save_document("bench", workbench)
