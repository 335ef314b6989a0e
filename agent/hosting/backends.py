"""Where a host keeps all visitors' workspaces: in its data folder, or on a Postgres server."""

import shutil
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from .. import settings
from ..problems import Problem
from ..workspace.database.base import SCOPE_END, Database, connect_database, is_postgres
from ..workspace.database.faults import Damage
from ..workspace.database.memory import Memory
from ..workspace.database.sqlite import VisitorDatabase
from ..workspace.turns.old_runs import OldRuns
from .host_records import HOST_TABLES, HostRecords
from .room_records import ROOM_TABLES, RoomRecords
from .visitor import is_visitor_id, scopes

_RESERVE_BYTES = 4_000_000
"""Room that is kept free for deleting threads on a full disk. SQLite's log is about 1 MB."""


class InFolder:
    """Each visitor has a SQLite file."""

    def __init__(self, folder: Path) -> None:
        self.records = HostRecords.in_folder(folder)
        self.rooms = RoomRecords.in_folder(folder)
        self._folder = folder / "workspaces"
        self._reserve = folder / "reserve"

    def has(self, visitor: str) -> bool:
        return (self._folder / visitor / "workspace.db").exists()

    def open(self, visitor: str) -> tuple[Database, str]:
        """Return the visitor's database, and their scope in it."""
        (self._folder / visitor).mkdir(parents=True, exist_ok=True, mode=0o700)
        if not self._reserve.exists() and shutil.disk_usage(self._folder).free > 2 * _RESERVE_BYTES:
            self._reserve.write_bytes(bytes(_RESERVE_BYTES))
        return VisitorDatabase(self._folder / visitor / "workspace.db", self._reserve), ""

    def remove(self, visitor: str) -> None:
        if is_visitor_id(visitor):
            shutil.rmtree(self._folder / visitor, ignore_errors=True)


class OnPostgres:
    """All visitors share one database, and each has a scope in it."""

    def __init__(self, url: str) -> None:
        if not is_postgres(url):
            raise Problem("THREADGLASS_DATABASE_URL must start with postgresql://.")
        self._database = _shared_database(url)
        self.records = HostRecords(self._database.sql)
        self.rooms = RoomRecords(self._database.sql)

    def has(self, visitor: str) -> bool:
        return self.records.knows(visitor)

    def open(self, visitor: str) -> tuple[Database, str]:
        return self._database, visitor + SCOPE_END

    def remove(self, visitor: str) -> None:
        for scope in scopes(visitor + SCOPE_END):
            memory = Memory(self._database, scope)
            # The scope's documents are stored under the empty thread id.
            threads = {"", *memory.ledger.threads(), *memory.ledger.queued_threads()}
            with suppress(Damage):  # A copy that was cut off has checkpoints and no turns.
                threads.update(OldRuns(memory).all())
            for thread in threads:
                memory.erase(thread)


@cache
def _shared_database(url: str) -> Database:
    database = connect_database(url)
    with database.lock("\0host tables"):  # Postgres fails if two processes create one table.
        for table in (*HOST_TABLES, *ROOM_TABLES):
            database.sql(f"CREATE TABLE IF NOT EXISTS {table}")
    return database


@lru_cache(maxsize=1)
def _in_folder(folder: Path) -> InFolder:
    return InFolder(folder)


def backend() -> InFolder | OnPostgres:
    url = settings.database_url()
    return OnPostgres(url) if url else _in_folder(settings.data_dir())
