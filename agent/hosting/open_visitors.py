"""The visitors whose workspaces this process holds open."""

import threading
import time

from .. import settings
from .visitor import Visitor

KEEP_OPEN = 64
"""Twice as many stay open if they hold in-process threads, which closing would lose."""
CLOSE_AFTER_SECONDS = 3_600
IN_USE_SECONDS = 30
"""In a crowd, a page that is still being drawn may hold a workspace that is far from the newest."""

by_key: dict[tuple[str, str], Visitor] = {}
lock = threading.RLock()
"""Held to add or remove one."""


def key_of(visitor: str) -> tuple[str, str]:
    return settings.database_url() or str(settings.data_dir()), visitor


def close_idle() -> None:
    """Close the least recently used. What they stored stays."""
    with lock:
        for rank, (key, idle) in enumerate(sorted(by_key.items(), key=lambda item: -item[1].used)):
            seconds = time.time() - idle.used
            is_old = seconds > CLOSE_AFTER_SECONDS
            if seconds < IN_USE_SECONDS or (rank < KEEP_OPEN and not is_old):
                continue
            workspaces = (idle.home, idle.lessons)
            may_stay = settings.is_local() or (rank < 2 * KEEP_OPEN and not is_old)
            if not any(w.is_busy or (may_stay and w.has_in_process_threads) for w in workspaces):
                del by_key[key]
