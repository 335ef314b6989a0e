"""Removing the workspaces of visitors who have stayed away, and rooms whose time is up."""

import logging
import threading
import time
from functools import cache

from .. import settings
from . import open_visitors
from .backends import backend

SWEEP_SECONDS = 600.0
RECORD_SECONDS = 300
"""How often a visit is recorded."""


@cache
def start_sweeping() -> None:
    def run() -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            try:
                sweep()
            except Exception as error:
                logging.getLogger(__name__).warning("A sweep failed: %s", type(error).__name__)

    threading.Thread(target=run, name="sweep", daemon=True).start()


def sweep() -> None:
    open_visitors.close_idle()
    backend().rooms.remove_expired()
    while not settings.is_local() and expire_some():
        pass


def expire_some() -> bool:
    # A shorter time than between two records would remove a workspace in use.
    seconds = max(settings.limits().idle_hours * 3_600, 2 * RECORD_SECONDS)
    with open_visitors.lock:
        kept = backend()
        expired = kept.records.idle(seconds)
        for visitor in expired:
            if found := open_visitors.by_key.pop(open_visitors.key_of(visitor), None):
                found.home.store.close()  # Windows cannot remove an open file.
            kept.remove(visitor)
            kept.records.forget(visitor)
    return bool(expired)
