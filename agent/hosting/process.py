"""Settings of memory and threads for the server's process, and for a worker's."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# The numbers of these options in glibc's malloc.h.
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


@cache
def tune_process() -> None:
    # Beside a busy thread, such as an exercise's check, a turn waits this many seconds after each
    # of its database calls. Python's default is five times as long.
    sys.setswitchinterval(0.001)
    # Python looks for garbage after every 700 new objects, and every hundredth time it walks
    # through all of LangChain's. That would be a sixth of the work of serving a class.
    gc.set_threshold(10_000)
    if libc := _glibc():
        # By default glibc gives threads their own arenas, and each keeps the memory that it freed.
        libc.mallopt(_M_ARENA_MAX, 2)
        # A block of this size, such as an upload, goes back to the system as soon as it is freed.
        # By default glibc raises the threshold after the first such block, and keeps later ones.
        libc.mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


@contextmanager
def releasing_memory() -> Iterator[None]:
    """After heavy work, give the system the free pages that lie between those still in use."""
    try:
        yield
    finally:
        if libc := _glibc():
            libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    """Return the process's C library if it is glibc, the only one that has these functions."""
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)
    return libc if hasattr(libc, "gnu_get_libc_version") else None
