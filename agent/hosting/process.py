"""Settings of the server's process, which many visitors' threads share."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE_BYTES = 1 << 18
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None


@cache
def tune_process() -> None:
    # Beside a busy thread, a turn waits this long after each of its hundreds of database calls.
    sys.setswitchinterval(0.001)
    if _glibc:
        # By default glibc keeps up to 64 MB of freed memory for each thread, and a host counts it.
        _glibc.mallopt(_M_ARENA_MAX, 2)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGE_BYTES)
        _glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)


@contextmanager
def releasing_memory() -> Iterator[None]:
    """After heavy work, give the system the free pages that lie between those still in use."""
    try:
        yield
    finally:
        if _glibc:
            _glibc.malloc_trim(0)
