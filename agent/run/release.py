"""Giving memory back to the system after heavy work."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 1 << 20


@contextmanager
def releasing_memory() -> Iterator[None]:
    """glibc keeps what a thread has freed for that thread's later use, and a host counts it."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        yield
        return
    # Left alone, these grow with the largest block freed, to 64 MB a thread that no trim reaches.
    libc.mallopt(_M_TRIM_THRESHOLD, _LARGE_BYTES)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
    try:
        yield
    finally:
        libc.malloc_trim(0)
