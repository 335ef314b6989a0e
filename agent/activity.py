"""Long work gives way to the turns that visitors are waiting for.

Threads share one interpreter, so a busy one makes every database call of a turn wait. A turn that
waits for its model shows no activity, and nothing gives way to it.
"""

import threading
import time

_LIGHT_SECONDS = 0.05
"""Work is long once its thread has used this much CPU."""
_QUIET_SECONDS = 0.03
_LONGEST_WAIT_SECONDS = 0.2
_OWN_SHARE_SECONDS = 0.02

_last_activity = 0.0
_worker = threading.local()


def note_activity() -> None:
    global _last_activity
    _last_activity = time.monotonic()


def give_way() -> None:
    """Call it often. It sleeps while turns are computing, but leaves the caller a share."""
    start = time.monotonic()
    if start - _last_activity >= _QUIET_SECONDS or start < getattr(_worker, "share_ends", 0):
        return
    if time.thread_time() < _LIGHT_SECONDS:
        return
    while (until := min(_last_activity + _QUIET_SECONDS, start + _LONGEST_WAIT_SECONDS)) > (
        now := time.monotonic()
    ):
        time.sleep(until - now)
    _worker.share_ends = now + _OWN_SHARE_SECONDS
