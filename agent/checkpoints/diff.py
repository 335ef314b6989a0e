"""Two message lists, matched by message id."""

from collections.abc import Sequence

from ..middleware.values import Message
from ..values import Change


def align(before: Sequence[Message], after: Sequence[Message]) -> list[Change]:
    """Every message of both lists in reading order. In a gap, removals come before additions."""
    position = {message.id: at for at, message in enumerate(before)}
    surviving = {message.id for message in after}
    rows: list[Change] = []
    added: list[Change] = []
    passed = 0

    def close_gap(end: int) -> None:
        gone = (message for message in before[passed:end] if message.id not in surviving)
        rows.extend(Change("removed", message, None) for message in gone)
        rows.extend(added)
        added.clear()

    for message in after:
        if (at := position.get(message.id)) is None:
            added.append(Change("added", None, message))
            continue
        close_gap(at)
        passed = max(passed, at + 1)
        old = before[at]
        rows.append(Change("kept" if old is message or old == message else "edited", old, message))
    close_gap(len(before))
    return rows


def changes(before: Sequence[Message], after: Sequence[Message]) -> list[Change]:
    """`align` without the kept messages, and quick when a step only appended."""
    if after[: len(before)] == before:
        return [Change("added", None, message) for message in after[len(before) :]]
    return [change for change in align(before, after) if change.kind != "kept"]
