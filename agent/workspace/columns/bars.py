"""The bars of a workspace's thread. Only the turns that are new since the last time are read."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from ...analysis.window.bars import Bar
from ...analysis.window.meter import Meter
from ...checkpoints.reader import History
from ...middleware.tokens import is_estimated
from ...values import Step
from ..database.ledger import Turn
from ..database.memory import Memory

_MOST_CACHED_BARS = 30_000


class _Measured(NamedTuple):
    """A thread's bars up to the end of a turn, and the meter that can go on from there."""

    bars: tuple[Bar, ...]
    meter: Meter


def _size(measured: _Measured) -> int:
    # A meter weighs as much as a few bars. Even the longest thread must fit.
    return min(len(measured.bars) + 5, _MOST_CACHED_BARS)


# The key is a turn's id, its last checkpoint, and whether the counts are estimates.
_cache: LRUCache[tuple[str, str | None, bool], _Measured] = LRUCache(_MOST_CACHED_BARS, _size)
_cache_lock = threading.Lock()


def thread_bars(
    memory: Memory,
    history: History,
    thread: str,
    latest: Sequence[Turn],
    last_steps: Sequence[Step] | None,
) -> Sequence[Bar]:
    """Return a bar for every call of the thread. `latest` has its last turns, oldest first.

    A caller that has read the last turn's steps hands them over, so that they are read only once.
    """
    last, estimated = latest[-1], is_estimated()
    start, known = None, _Measured((), Meter())
    with _cache_lock:
        for turn in reversed(latest):
            if found := _cache.get((turn.id, turn.head, estimated)):
                start, known = turn, found
                break
    if start is last:
        return known.bars

    base, number = (start.head, start.number) if start else (None, 0)
    if last_steps is not None and (last.base, last.number) == (base, number + 1):
        steps = last_steps
    elif memory.checkpoints:
        steps = history.steps_between(thread, base, last.head or history.head(thread), turn=number)
    else:
        turns = memory.ledger.turns(thread, up_to=last.number, last=last.number - number)
        steps = [step for turn in turns for step in memory.steps(thread, turn, history)]

    meter = known.meter.copy()
    bars = (*known.bars, *meter.add_steps(steps))
    if last.status == "answered":  # Any other turn may go on, or be tried again.
        with _cache_lock:
            if start:
                _cache.pop((start.id, start.head, estimated), None)
            _cache[last.id, last.head, estimated] = _Measured(bars, meter.copy())
    return bars
