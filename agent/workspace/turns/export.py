"""A workspace or a thread as a file to take away."""

import io
import json
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ...middleware.messages import to_openai
from ...middleware.values import Message
from ..database.sqlite import SqliteDatabase
from .workspace import Workspace


def workspace_file(workspace: Workspace) -> bytes:
    """Return a SQLite file with the threads of every memory, which `SqliteSaver` can open."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace.db")
        with closing(SqliteDatabase(path)) as database:
            _copy(workspace, Workspace(database))
            database.sql("PRAGMA journal_mode=DELETE")  # The file then needs no -wal beside it.
        return path.read_bytes()


def thread_json(messages: Sequence[Message]) -> bytes:
    """Return the messages in OpenAI's chat format, as UTF-8."""
    # It is encoded piece by piece, since one emoji makes a whole string take four bytes a letter.
    encoder, file = json.JSONEncoder(ensure_ascii=False, indent=2), io.BytesIO()
    for piece in encoder.iterencode({"messages": list(map(to_openai, messages))}):
        # `backslashreplace` writes a lone surrogate as JSON does.
        file.write(piece.encode(errors="backslashreplace"))
    return file.getvalue()


def _copy(workspace: Workspace, target: Workspace) -> None:
    lasting = target.memory()
    for memory in workspace.memories().values():
        if not memory.checkpoints:
            continue
        for thread in memory.ledger.threads():
            name = target.unused_thread(thread) if lasting.ledger.last_turn(thread) else thread
            memory.copy(thread, lasting, name)
    if workbench := workspace.memory().ledger.parsed("bench", str):
        lasting.ledger.save_document("bench", workbench)
