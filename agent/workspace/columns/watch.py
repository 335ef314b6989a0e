"""Traces of watched facts, kept up to date without reading a thread from its start."""

import threading
from collections.abc import Sequence
from functools import cache

from cachetools import LRUCache

from ...analysis.trace import Trace, follow
from ...checkpoints.reader import History
from ..database.ledger import Turn

# By checkpoint and fact. A checkpoint's id is unique, and what led up to it never changes.
_traces: LRUCache[tuple[str | None, str], Trace] = LRUCache(10_000)
_lock = threading.Lock()


def watched(
    history: History, thread: str, facts: Sequence[str], turns: Sequence[Turn]
) -> dict[str, Trace]:
    """Each fact's trace at the end of the last of these turns that is not running."""
    ended = [turn for turn in turns if turn.head]
    if not ended:
        return dict.fromkeys(facts, Trace())
    head, traces = ended[-1].head, {}
    since = cache(lambda base, number: history.steps_between(thread, base, head, turn=number))
    for fact in facts:
        with _lock:
            known = next((turn for turn in reversed(ended) if (turn.head, fact) in _traces), None)
            trace = _traces[known.head, fact] if known else Trace()
        if known is not ended[-1]:
            steps = since(known.head, known.number) if known else ()
            if not (known and steps and steps[0].parent == known.head):  # Or on another branch.
                trace, steps = Trace(), since(None, 0)
            trace = follow(fact, steps, trace)
            with _lock:
                _traces[head, fact] = trace
        traces[fact] = trace
    return traces
