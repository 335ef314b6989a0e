"""The differences between two message lists, which are matched by message id."""

from collections.abc import Sequence

from ..middleware.values import Message
from ..values import Change


def align(before: Sequence[Message], after: Sequence[Message]) -> list[Change]:
    """Return every message of both lists in reading order.

    Between two messages that both lists have, the removals come before the additions.
    """
    positions = {message.id: at for at, message in enumerate(before)}
    surviving = {message.id for message in after}

    def removals(messages: Sequence[Message]) -> list[Change]:
        return [Change("removed", old, None) for old in messages if old.id not in surviving]

    rows: list[Change] = []
    additions: list[Change] = []
    passed = 0
    for message in after:
        at = positions.get(message.id)
        if at is None:
            additions.append(Change("added", None, message))
            continue
        rows += removals(before[passed:at]) + additions
        additions = []
        passed = max(passed, at + 1)
        old = before[at]
        rows.append(Change("kept" if old is message or old == message else "edited", old, message))
    return rows + removals(before[passed:]) + additions


def changes(before: Sequence[Message], after: Sequence[Message]) -> list[Change]:
    """Return `align`'s rows without the kept messages. A plain append or trim is quick."""
    if after[: len(before)] == before:
        return [Change("added", None, message) for message in after[len(before) :]]
    cut = len(before) - len(after)
    if cut > 0 and before[cut:] == after:
        return [Change("removed", message, None) for message in before[:cut]]
    return [change for change in align(before, after) if change.kind != "kept"]
