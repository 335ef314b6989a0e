"""The visitors whose workspaces this process holds open, and when to close them."""

import threading
import time

from .. import settings
from .visitor import Visitor

KEEP_OPEN = 64
"""This many visitors stay open, or twice as many if closing would lose their in-process threads."""
CLOSE_AFTER_SECONDS = 3_600
IN_USE_SECONDS = 30
"""A visitor who was used this recently is never closed, since their page may still be drawing."""

by_key: dict[tuple[str, str], Visitor] = {}
lock = threading.RLock()
"""Hold this to add a visitor to `by_key` or to remove one."""


def key_of(visitor_id: str) -> tuple[str, str]:
    return settings.database_url() or str(settings.data_dir()), visitor_id


def close_idle() -> None:
    """Close the least recently used visitors. What they have stored stays."""
    with lock:
        newest_first = sorted(by_key, key=lambda key: by_key[key].used_at, reverse=True)
        for rank, key in enumerate(newest_first):
            if not _stays_open(by_key[key], rank):
                del by_key[key]


def _stays_open(visitor: Visitor, rank: int) -> bool:
    idle_seconds = time.time() - visitor.used_at
    is_recent = idle_seconds <= CLOSE_AFTER_SECONDS
    if idle_seconds < IN_USE_SECONDS or (is_recent and rank < KEEP_OPEN):
        return True
    if visitor.home.is_busy or visitor.lessons.is_busy:
        return True
    if settings.is_local() or (is_recent and rank < 2 * KEEP_OPEN):
        return visitor.home.has_in_process_threads or visitor.lessons.has_in_process_threads
    return False
