"""Traces of watched facts, kept up to date without reading a thread from its start."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from ..analysis.trace import Place, Trace, follow
from ..history.reader import History
from ..storage.faults import storage_problem
from ..storage.ledger import Turn
from ..storage.memory import Memory

# Enough for six columns on one thread, each with its own facts.
_MAX_FACTS = 64


@dataclass(frozen=True, slots=True)
class _Mark:
    """A fact's trace up to a checkpoint."""

    trace: Trace
    head: str | None = None
    turn: int = 0


def watched(
    memory: Memory, thread: str, facts: list[str], turn: Turn | None, history: History
) -> dict[str, Trace]:
    """Each fact's trace at the end of `turn`, which is the thread's latest finished one."""
    if not facts or not turn or not turn.head:
        return dict.fromkeys(facts, Trace())
    marks = _load(memory, thread)
    # A mark can be ahead, while a failed turn is tried again.
    behind = [fact for fact in facts if fact not in marks or (marks[fact].head or "") < turn.head]
    since = cache(lambda base, number: history.steps_between(thread, base, turn.head, turn=number))
    for fact in behind:
        mark = marks.pop(fact, _Mark(Trace()))
        steps = since(mark.head, mark.turn)
        if steps and steps[0].parent != mark.head:  # It was made on another branch.
            mark, steps = _Mark(Trace()), since(None, 0)
        marks[fact] = _Mark(follow(fact, steps, mark.trace), turn.head, turn.number)
    if behind:
        _save(memory, thread, dict(list(marks.items())[-_MAX_FACTS:]))
    return {fact: marks[fact].trace for fact in facts}


def _load(memory: Memory, thread: str) -> dict[str, _Mark]:
    # A cache: whatever cannot be read is worked out again.
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        saved = json.loads(memory.ledger.document("watch", thread) or "")
        return {fact: _Mark(**m | {"trace": _trace(m["trace"])}) for fact, m in saved.items()}
    return {}


def _save(memory: Memory, thread: str, marks: dict[str, _Mark]) -> None:
    try:
        memory.ledger.save_document("watch", json.dumps(marks, default=asdict), thread)
    except Exception as error:
        if not storage_problem(error):
            raise


def _trace(data: dict[str, Any]) -> Trace:
    places: Any = {name: Place(**value) for name, value in data.items() if isinstance(value, dict)}
    return Trace(**data | places | {"fields": tuple(data["fields"])})
