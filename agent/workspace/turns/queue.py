"""Turns wait here, and run in the background, one at a time per thread."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from .request import Request
from .stopping import Stop

_workers: set[object] = set()
_count = count()


def running_turns() -> int:
    """In this whole process."""
    return len(_workers)


def ordered_id() -> str:
    # The count orders those of one clock tick, which on Windows is long.
    return f"{time.time_ns():x}-{next(_count):08x}"


@dataclass(eq=False)
class Job:
    request: Request
    id: str = field(default_factory=ordered_id)
    turn: int | None = None
    """Its number, once it has started."""
    reply: str = ""
    """As much as has streamed."""
    stop: Stop = field(default_factory=Stop)


class TurnQueue:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._jobs: dict[str, deque[Job]] = {}

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    def put(self, job: Job, work: Callable[[Job], None]) -> None:
        """`work` runs each of the thread's jobs in its turn, and must not raise."""
        with self.changed:
            waiting = self._jobs.setdefault(job.request.thread, deque())
            waiting.append(job)
            if len(waiting) == 1:
                _workers.add(job)
                threading.Thread(
                    target=self._work, args=(job, work), name="turn", daemon=True
                ).start()

    def jobs(self, thread: str) -> list[Job]:
        """The running one first."""
        with self.changed:
            return list(self._jobs.get(thread, ()))

    def take_waiting(self, thread: str) -> list[Job]:
        """Remove the jobs behind the running one."""
        with self.changed:
            waiting = self._jobs[thread]
            return [waiting.pop() for _ in range(len(waiting) - 1)][::-1]

    def stop(self, thread: str) -> None:
        for job in self.jobs(thread):
            job.stop.request()

    def wait(self, seconds: float | None, thread: str | None = None) -> bool:
        """Whether the thread, or every thread, fell idle in time."""
        with self.changed:
            return self.changed.wait_for(
                lambda: thread not in self._jobs if thread else self.is_idle, seconds
            )

    def _work(self, first: Job, work: Callable[[Job], None]) -> None:
        thread = first.request.thread
        waiting = self._jobs[thread]
        while True:
            work(waiting[0])
            with self.changed:
                waiting.popleft()
                if not waiting:
                    del self._jobs[thread]
                    _workers.discard(first)
                    self.changed.notify_all()
                    return
