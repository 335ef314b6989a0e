"""Which of the finished turns `pin` compacts when it has no options.

It tries the history's ends: all that precedes a reply was a call's prompt, and stays cached.
"""

from collections.abc import Iterator
from heapq import nlargest
from itertools import accumulate, filterfalse, pairwise

from langchain_core.messages import AnyMessage, ToolMessage

from ...middleware.rewriter import turn_starts
from ...middleware.tokens import count_tokens
from .compaction import closing_words, compact, is_note, stays, tokens_in_note
from .payback import Payback

# A merge is paid for in full, so it need not leave as much room as a fixed trigger's does.
_SHARE_AFTER_MERGE = 0.9
# Writing a note takes time, so only the likeliest are written.
_MOST_WRITTEN = 3


def best_rewrite(messages: list[AnyMessage], budget: int) -> list[AnyMessage] | None:
    """`messages` ends with the user's new message. `None` if no rewrite is worth it."""
    payback, request = Payback(messages), messages[-1]
    likely = {start: payback.gain(start, size) for start, size in _estimates(messages, budget)}
    best, most = None, 0.0
    for start in nlargest(_MOST_WRITTEN, filter(likely.get, likely), key=likely.__getitem__):
        before, finished = messages[:start], messages[start:-1]
        turns = list(filterfalse(stays, finished))
        stand_ins = compact(turns, [*before, request], budget, _SHARE_AFTER_MERGE)
        # With nothing in its place, the model would take the turn for unanswered.
        stand_ins = stand_ins or closing_words(turns)
        kept = [*filter(stays, finished), *stand_ins]
        size, notes = count_tokens(kept), count_tokens(filter(is_note, [*before, *kept]))
        if stand_ins and notes <= budget and (gain := payback.gain(start, size)) > most:
            last = payback.with_savings(kept[-1], start, size)
            best, most = [*before, *kept[:-1], last, request], gain
    return best


def _estimates(messages: list[AnyMessage], budget: int) -> Iterator[tuple[int, int]]:
    """Each place where a rewrite can start within the budget, and about how long it would be."""
    turns = set(turn_starts(messages))
    starts = [
        at
        for at, (last, first) in enumerate(pairwise(messages), 1)
        if (at - 1 in turns or isinstance(last, ToolMessage))
        and (first.type == "ai" or is_note(first))
    ]
    noted = list(accumulate((count_tokens([m]) if is_note(m) else 0 for m in messages), initial=0))
    size, full = 0, int(budget * _SHARE_AFTER_MERGE)
    for start, end in reversed(list(pairwise([0, *starts, len(messages) - 1]))):
        if size < full:
            size = min(full, size + tokens_in_note(messages[start:end]))
        if noted[start] + size <= budget:
            yield start, size
