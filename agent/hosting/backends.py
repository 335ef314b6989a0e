"""Where a host keeps all visitors' workspaces: in its data folder, or on a Postgres server."""

import shutil
from contextlib import suppress
from pathlib import Path

from .. import settings
from ..problems import Problem
from ..workspace.database.backup import BackedUpStore
from ..workspace.database.faults import Damage
from ..workspace.database.location import is_postgres, open_store
from ..workspace.database.memory import Memory
from ..workspace.database.store import SCOPE_END, Store
from ..workspace.turns.old_runs import OldRuns
from .host_records import HostRecords
from .room_records import RoomRecords
from .visitor import is_visitor_id, scopes


class InFolder:
    """A file for each visitor."""

    def __init__(self, folder: Path) -> None:
        self.records = HostRecords.in_folder(folder)
        self.rooms = RoomRecords.in_folder(folder)
        self._folder = folder / "workspaces"

    def has(self, visitor: str) -> bool:
        return (self._folder / visitor / "workspace.db").exists()

    def open(self, visitor: str) -> tuple[Store, str]:
        """The visitor's store, and their scope in it."""
        (self._folder / visitor).mkdir(parents=True, exist_ok=True, mode=0o700)
        return BackedUpStore(self._folder / visitor / "workspace.db"), ""

    def remove(self, visitor: str) -> None:
        if is_visitor_id(visitor):
            shutil.rmtree(self._folder / visitor, ignore_errors=True)


class OnPostgres:
    """A scope for each visitor."""

    def __init__(self, url: str) -> None:
        if not is_postgres(url):
            raise Problem("THREADGLASS_DATABASE_URL must start with postgresql://.")
        self._store = open_store(url)
        self.records = HostRecords(self._store.sql)
        self.rooms = RoomRecords(self._store.sql)

    def has(self, visitor: str) -> bool:
        return self.records.knows(visitor)

    def open(self, visitor: str) -> tuple[Store, str]:
        return self._store, visitor + SCOPE_END

    def remove(self, visitor: str) -> None:
        for scope in scopes(visitor + SCOPE_END):
            memory = Memory(self._store, scope)
            threads = {"", *memory.ledger.threads(), *memory.ledger.unsent_threads()}
            with suppress(Damage):  # A copy that was cut off has checkpoints and no turns.
                threads.update(OldRuns(memory).all())
            for thread in threads:
                memory.erase(thread)


def backend() -> InFolder | OnPostgres:
    url = settings.database_url()
    return OnPostgres(url) if url else InFolder(settings.data_dir())
