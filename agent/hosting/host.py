"""All visitors' workspaces: opening, finding again, and letting go."""

import logging
import re
import secrets
import shutil
import threading
import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from langchain_core.language_models import BaseChatModel

from .. import settings
from ..models.providers import ModelChoice, build_model, uses_host_key
from ..problems import Problem
from ..run.workspace import Workspace, open_store
from ..storage.faults import storage_problem
from ..storage.foreign import is_ours_or_new, is_postgres
from ..storage.register import Register
from ..storage.sqlite import SqliteStore
from ..storage.store import SCOPE_END, Store
from .budget import Budget
from .process import tune_process

Event = Literal["wiped", "restored", "damaged"]

KEEP_OPEN = 64
"""Workspaces. Twice as many stay open if they hold in-process threads, which closing would lose."""
CLOSE_AFTER_SECONDS = 3_600
SWEEP_SECONDS = 600.0
_SEEN_SECONDS = 300


@dataclass
class Guest:
    id: str
    home: Workspace
    lessons: Workspace
    wiped: bool = False
    used: float = 0.0
    seen: float = 0.0

    @property
    def event(self) -> Event | None:
        """What befell the stored data, until the visitor has been told."""
        return self.home.store.recovery or ("wiped" if self.wiped else None)

    def take_event(self) -> Event | None:
        event, self.wiped, self.home.store.recovery = self.event, False, None
        return event


_guests: dict[tuple[str, str], Guest] = {}
_opening = threading.RLock()
_is_ours_or_new = cache(is_ours_or_new)


def new_visitor_id() -> str:
    return secrets.token_hex(16)


def is_visitor_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[0-9a-f]{32}", value) is not None


def guest(visitor: str, *, returning: bool = False) -> Guest:
    """`returning` says that this id has had a workspace, so that a missing one was wiped."""
    if not is_visitor_id(visitor):
        raise ValueError("not a visitor id")
    key = _key(visitor)
    found = _guests.get(key)
    if found is None or _is_gone(found):
        with _opening:
            found = _guests.get(key)
            if found is None or _is_gone(found):
                tune_process()
                _start_sweeping()
                _let_go()
                found = _guests[key] = _open(visitor, returning or found is not None)
                _mark_used(found)
    _mark_used(found)
    return found


def sweep() -> None:
    """Close idle workspaces, and remove the expired ones."""
    with _opening:
        _let_go()
    while _expire_some():
        pass


@cache
def _start_sweeping() -> None:
    def run() -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            try:
                sweep()
            except Exception as error:
                logging.getLogger(__name__).warning("A sweep failed: %s", type(error).__name__)

    threading.Thread(target=run, name="sweep", daemon=True).start()


def _is_gone(found: Guest) -> bool:
    # On a shared server, it may have been another process that removed it.
    is_due = time.time() - found.seen > _SEEN_SECONDS
    if is_due and found.home.scope and not _register().knows(found.id):
        return True
    return found.home.store.is_gone()


def _open(visitor: str, returning: bool) -> Guest:
    if database := _own_database():
        return _guest(visitor, open_store(database), "", False)
    url = settings.database_url()
    known = _register().knows(visitor) if url else _file(visitor).exists()
    if not known:
        _make_room()
    wiped = returning and not known
    if url:
        return _guest(visitor, open_store(url), visitor + SCOPE_END, wiped)
    path = _file(visitor)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    store = SqliteStore(path, spare=True)
    return _guest(visitor, store, "", wiped)


def _guest(visitor: str, store: Store, scope: str, wiped: bool) -> Guest:
    model_for = partial(_model, visitor)
    home, lessons = (Workspace(store, name, model_for) for name in _scopes(scope))
    return Guest(visitor, home, lessons, wiped)


def _mark_used(found: Guest) -> None:
    found.used = time.time()
    if found.used - found.seen > _SEEN_SECONDS:
        try:
            _register().see(found.id, expires=not settings.is_local())
            found.seen = found.used
        except Exception as error:
            # A full disk must not keep anybody from reading what is on it.
            if found.home.scope or not storage_problem(error):
                raise


def _scopes(scope: str) -> tuple[str, str]:
    return scope, f"{scope}lessons{SCOPE_END}"


def _model(visitor: str, choice: ModelChoice) -> BaseChatModel:
    local = settings.is_local()
    model = build_model(choice, local=local)
    if not local and uses_host_key(choice, local=local):
        Budget(_register(), visitor).meter(model)
    return model


def _make_room() -> None:
    if settings.is_local():
        return
    _expire_some()
    limits = settings.limits()
    if _register().count() >= limits.workspaces:
        raise Problem(
            "This server holds its limit of {limit} workspaces. Come back later.",
            limit=limits.workspaces,
        )


def _expire_some() -> bool:
    if settings.is_local():
        return False
    # A visit is noted only now and then, so a shorter time would remove a workspace in use.
    seconds = max(settings.limits().idle_hours * 3_600, 2 * _SEEN_SECONDS)
    with _opening:
        register = _register()
        expired = register.idle(seconds)
        for visitor in expired:
            _remove(visitor)
            register.forget(visitor)
    return bool(expired)


def _remove(visitor: str) -> None:
    found = _guests.pop(_key(visitor), None)
    if found:
        found.home.store.close()  # Windows cannot remove an open file.
    if url := settings.database_url():
        for scope in _scopes(visitor + SCOPE_END):
            memory = Workspace(open_store(url), scope).memory()
            for thread in {"", *memory.ledger.threads(), *memory.ledger.unsent_threads()}:
                memory.erase(thread)
    elif is_visitor_id(visitor):
        shutil.rmtree(_file(visitor).parent, ignore_errors=True)


def _let_go() -> None:
    """Close the least recently used workspaces. What they stored stays."""
    newest_first = sorted(_guests.items(), key=lambda item: -item[1].used)
    for rank, (key, idle) in enumerate(newest_first):
        is_old = time.time() - idle.used > CLOSE_AFTER_SECONDS
        if rank < KEEP_OPEN and not is_old:
            continue
        workspaces = (idle.home, idle.lessons)
        is_spared = settings.is_local() or (rank < 2 * KEEP_OPEN and not is_old)
        if not any(w.is_busy or (is_spared and w.has_in_process_threads) for w in workspaces):
            del _guests[key]


def _key(visitor: str) -> tuple[str, str]:
    if database := _own_database():
        return database, ""
    return settings.database_url() or str(settings.data_dir()), visitor


def _own_database() -> str | None:
    """The `--db` database, unless it is another program's, which is only ever inspected."""
    database = settings.opened_database()
    return database if database and _is_ours_or_new(database) else None


def _file(visitor: str) -> Path:
    return settings.data_dir() / "workspaces" / visitor / "workspace.db"


def _register() -> Register:
    url = settings.database_url()
    if url and not is_postgres(url):
        raise Problem("THREADGLASS_DATABASE_URL must start with postgresql://.")
    return Register(open_store(url).sql) if url else Register.in_folder(settings.data_dir())
