"""Admitting a visitor, and finding them again."""

import os
import time
from functools import cache, partial
from hashlib import sha256

from .. import settings
from ..checkpoints.external.database import is_ours_or_new
from ..problems import Problem
from ..workspace.database.faults import storage_problem
from ..workspace.database.location import open_store
from ..workspace.turns.workspace import Workspace
from . import open_visitors
from .backends import backend
from .budget import model_for
from .expiry import RECORD_SECONDS, expire_some, start_sweeping
from .process import tune_process
from .visitor import Visitor, is_visitor_id, scopes

_is_ours_or_new = cache(is_ours_or_new)


def visitor(name: str, *, returning: bool = False) -> Visitor:
    """`returning` says that this id has had a workspace, so that a missing one was wiped."""
    if not is_visitor_id(name):
        raise ValueError("not a visitor id")
    own = _own_database()
    key = (own, "") if own else open_visitors.key_of(name)
    found = open_visitors.by_key.get(key)
    if found is None or _is_gone(found):
        with open_visitors.lock:
            found = open_visitors.by_key.get(key)
            if found is None or _is_gone(found):
                found = open_visitors.by_key[key] = _open(name, own, returning or bool(found))
                _mark_used(found)
    _mark_used(found)
    return found


def _own_database() -> str | None:
    """The `--db` database, unless it is another program's, which is only ever inspected.

    Failing that, a user's own agent gets a file to itself.
    """
    database = settings.opened_database()
    if database and _is_ours_or_new(database):
        return database
    if not (agent := settings.own_agent()):
        return None
    (folder := settings.data_dir() / "agents").mkdir(parents=True, exist_ok=True, mode=0o700)
    return str(folder / f"{sha256(os.fsencode(agent)).hexdigest()[:16]}.db")


def _is_gone(found: Visitor) -> bool:
    # On a shared server, it may have been another process that removed it.
    is_due = time.time() - found.recorded > RECORD_SECONDS
    if is_due and found.home.scope and not backend().has(found.id):
        return True
    return found.home.store.is_gone()


def _open(name: str, own_database: str | None, returning: bool) -> Visitor:
    tune_process()
    start_sweeping()
    open_visitors.close_idle()
    is_new = not own_database and not backend().has(name)
    if is_new and not settings.is_local():
        expire_some()
        if backend().records.count() >= (limit := settings.limits().workspaces):
            raise Problem(
                "This server holds its limit of {limit} workspaces. Come back later.", limit=limit
            )
    store, scope = (open_store(own_database), "") if own_database else backend().open(name)
    home, lessons = (Workspace(store, each, partial(model_for, name)) for each in scopes(scope))
    return Visitor(name, home, lessons, wiped=returning and is_new)


def _mark_used(found: Visitor) -> None:
    found.used = time.time()
    if found.used - found.recorded > RECORD_SECONDS:
        try:
            backend().records.see(found.id, expires=not settings.is_local())
            found.recorded = found.used
        except Exception as error:
            # A full disk must not keep anybody from reading what is on it.
            if found.home.scope or not storage_problem(error):
                raise
