"""The earlier runs of threads, which are kept until a new run has replaced their answers."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from ..database.memory import Memory


class _Origins(BaseModel):
    format: Literal[1] = 1
    threads: dict[str, str]


class OldRuns:
    """One memory's copies of threads that were emptied to say their lines again.

    An old run is an ordinary thread. Whether it is still needed follows from the turns alone, so no
    process has to survive until the new run ends. Hold `queue.changed` to change the record.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._ledger = memory.ledger

    def all(self) -> dict[str, str]:
        """Map each old run's id to the thread that it was copied from, oldest first."""
        stored = self._ledger.read("old-runs", _Origins)
        return stored.threads if stored else {}

    def of(self, thread: str) -> list[str]:
        return [name for name, origin in self.all().items() if origin == thread]

    def assign(self, name: str, thread: str) -> None:
        self._ledger.write("old-runs", _Origins(threads=self.all() | {name: thread}))

    def release(self, name: str) -> None:
        """Stop treating `name` as an old run, if it is one."""
        threads = self.all()
        if threads.pop(name, None) is not None:
            self._ledger.write("old-runs", _Origins(threads=threads))

    def needed(self, thread: str) -> list[str]:
        """Return the thread's old runs that hold a line or an answer which nothing replaces.

        The thread itself can replace an answer, and so can an old run that is older. So of several
        attempts that fail, only the run from before the first is needed.
        """
        names = self.of(thread)
        if not names:
            return []
        lines, answered = self.lines(thread), self._answered(thread)
        needed = []
        for name in names:
            own_lines, own_answered = self.lines(name), self._answered(name)
            if own_lines - lines or own_answered - answered:
                needed.append(name)
                lines |= own_lines
                answered |= own_answered
        return needed

    def lines(self, thread: str) -> Counter[str]:
        """Count each text that was said in the thread, or that waits to be."""
        return Counter(turn.text for turn in self._ledger.all_turns(thread))

    def _answered(self, thread: str) -> Counter[str]:
        turns = [turn for turn in self._ledger.turns(thread) if turn.status == "answered"]
        if self._memory.checkpoints:
            # On Postgres, an erasure that is cut off can leave turns without their checkpoints.
            stored = self._memory.parents(thread)
            turns = [turn for turn in turns if turn.head in stored]
        return Counter(turn.text for turn in turns)
