"""Settings of the server's process, which many visitors' threads share."""

import ctypes
import sys
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE_BYTES = 1 << 18


@cache
def tune_process() -> None:
    # Beside a busy thread, a turn waits this long after each of its hundreds of database calls.
    sys.setswitchinterval(0.001)
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc and hasattr(libc, "malloc_trim"):
        # By default glibc keeps up to 64 MB of freed memory for each thread, and a host counts it.
        libc.mallopt(_M_ARENA_MAX, 2)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGE_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
