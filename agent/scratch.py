"""Temporary folders for visitors' files, which a later server removes if this one is killed.

Several servers may share a machine. So each holds a lock on a file for as long as it lives, and
names its folders after that file. A lock that is free marks the folders of a server that has gone.
"""

import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from cachetools import cached
from filelock import BaseFileLock, FileLock


class ScratchFolder:
    """A temporary folder. It is deleted by `delete()`, or when nothing refers to this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"{Path(_own_lock().lock_file).stem}-"))
        self.delete = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def remove_abandoned_folders() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"threadglass-{'[0-9a-f]' * 32}.lock"):
        # The lock of a living server, or of another user's, raises an `OSError`.
        with suppress(OSError):
            with FileLock(path, blocking=False):
                for folder in path.parent.glob(f"{path.stem}-*"):
                    shutil.rmtree(folder, ignore_errors=True)
            path.unlink()


@cached({}, condition=threading.Condition())
def _own_lock() -> BaseFileLock:
    remove_abandoned_folders()
    path = Path(tempfile.gettempdir(), f"threadglass-{uuid4().hex}.lock")
    lock = FileLock(path, thread_local=False)
    lock.acquire()
    return lock
