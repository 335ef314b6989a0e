"""Finding a visitor's workspaces, admitting new visitors, and removing those who stay away."""

import gc
import logging
import os
import threading
import time
from functools import cache, partial
from hashlib import sha256

from .. import settings
from ..checkpoints.external.database import is_ours_or_new
from ..problems import Problem
from ..scratch import remove_abandoned_folders
from ..workspace.database.base import connect_database
from ..workspace.database.faults import storage_problem
from ..workspace.turns.workspace import Workspace
from . import open_visitors
from .backends import backend
from .budget import model_for
from .process import tune_process
from .visitor import Visitor, is_visitor_id, scopes

SWEEP_SECONDS = 600
RECORD_SECONDS = 300
"""A visitor's use is written to the host's records at most this often."""

_is_ours_or_new = cache(is_ours_or_new)


def visitor(visitor_id: str, *, returning: bool = False) -> Visitor:
    """Return the visitor with their workspaces open, and create those if they are missing.

    `returning` says that this id has had a workspace, so a missing one must have been wiped.
    """
    if not is_visitor_id(visitor_id):
        raise ValueError("not a visitor id")
    database = _single_database()
    key = (database, "") if database else open_visitors.key_of(visitor_id)
    found = open_visitors.by_key.get(key)
    # Most calls find the visitor open, and so do not wait for the lock.
    if found is None or _is_gone(found):
        with open_visitors.lock:
            found = open_visitors.by_key.get(key)
            if found is None or _is_gone(found):
                found = _open(visitor_id, database, returning=returning or found is not None)
                open_visitors.by_key[key] = found
                # The next newcomer must find this visitor counted, or the limit could be passed.
                _mark_used(found)
    _mark_used(found)
    return found


def _single_database() -> str | None:
    """Return the database that all browsers share in this run of the app, if there is one.

    That is the `--db` database, unless it is another program's, which is only ever inspected.
    Without one, each agent that is given with `--agent` has a file of its own.
    """
    database = settings.opened_database()
    if database and _is_ours_or_new(database):
        return database
    agent = settings.own_agent()
    if not agent:
        return None
    folder = settings.data_dir() / "agents"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    digest = sha256(os.fsencode(agent)).hexdigest()
    return str(folder / f"{digest[:16]}.db")


def _is_gone(found: Visitor) -> bool:
    """Return whether an open visitor's stored data has been removed since it was opened."""
    # Only visitors on Postgres have a scope. There, another replica may have removed them.
    if found.home.scope and _is_record_due(found) and not backend().has(found.id):
        return True
    return found.home.database.is_gone()


def _open(visitor_id: str, database: str | None, *, returning: bool) -> Visitor:
    tune_process()
    start_sweeping()
    open_visitors.close_idle()
    is_new = not database and not backend().has(visitor_id)
    if is_new and not settings.is_local():
        _expire_some()
        limit = settings.limits().workspaces
        if backend().records.count() >= limit:
            raise Problem(
                "This server holds its limit of {limit} workspaces. Come back later.", limit=limit
            )
    store, home_scope = (connect_database(database), "") if database else backend().open(visitor_id)
    build_model = partial(model_for, visitor_id)
    home, lessons = (Workspace(store, scope, build_model) for scope in scopes(home_scope))
    return Visitor(visitor_id, home, lessons, wiped=returning and is_new)


def _is_record_due(found: Visitor) -> bool:
    return time.time() - found.recorded_at > RECORD_SECONDS


def _mark_used(found: Visitor) -> None:
    found.used_at = time.time()
    if not _is_record_due(found):
        return
    try:
        backend().records.see(found.id, expires=not settings.is_local())
        found.recorded_at = found.used_at
    except Exception as error:
        # A full disk must not keep anybody from reading their files. On Postgres the record is
        # all that tells that the visitor exists, so there a failure counts.
        if found.home.scope or not storage_problem(error):
            raise


@cache
def start_sweeping() -> None:
    """Start the one thread that calls `sweep` for as long as the process lives."""

    def run() -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            try:
                sweep()
            except Exception as error:
                logging.getLogger(__name__).warning("A sweep failed: %s", type(error).__name__)

    threading.Thread(target=run, name="sweep", daemon=True).start()


def sweep() -> None:
    """Close idle workspaces, and remove what has expired or was left by a killed server."""
    open_visitors.close_idle()
    remove_abandoned_folders()
    gc.collect()  # An ended session is a cycle of references, which holds its uploads on the disk.
    backend().rooms.remove_expired()
    if not settings.is_local():
        while _expire_some():
            pass


def _expire_some() -> bool:
    """Remove a few visitors who have stayed away too long. Return False if there were none."""
    # A shorter time than that between two records would remove a workspace that is in use.
    seconds = max(settings.limits().idle_hours * 3_600, 2 * RECORD_SECONDS)
    with open_visitors.lock:
        storage = backend()
        expired = storage.records.idle(seconds)
        for visitor_id in expired:
            if found := open_visitors.by_key.pop(open_visitors.key_of(visitor_id), None):
                found.home.database.close()  # Windows cannot remove an open file.
            storage.remove(visitor_id)
            storage.records.forget(visitor_id)
    return bool(expired)
