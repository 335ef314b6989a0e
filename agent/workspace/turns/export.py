"""A workspace as a file to take away."""

import tempfile
from contextlib import closing
from pathlib import Path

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
