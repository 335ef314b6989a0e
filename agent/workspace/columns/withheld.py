"""Why the offline model did not know: it was not sent something, or its rules did not match."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...models.offline.model import OfflineChatModel
from ...models.offline.wording import is_unanswered
from ...values import Step
from ..turns.request import MemoryKind
from ..turns.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Withheld:
    texts: Sequence[str]
    """What the user said on this thread, or the thread stores, that the call was not sent."""
    has_summary: bool
    """Whether a summary or a note was sent, which may hold what they said."""
    was_emptied: bool
    """Whether a restart took the thread's earlier turns."""
    is_complete: bool
    """False if another program added turns, whose lines are not on our record."""


def withheld(
    workspace: Workspace, kind: MemoryKind, thread: str, steps: Sequence[Step]
) -> Withheld | None:
    """For the turn of those steps, if the offline model ended it without an answer."""
    step = next((step for step in reversed(steps) if "model" in step.nodes), None)
    call = step.calls[-1] if step and step.calls else None
    if not (step and call and call.reply and call.model == OfflineChatModel.__name__):
        return None
    if not is_unanswered(call.reply.text):
        return None
    turns = workspace.memory(kind).ledger.turns(thread, up_to=step.turn)
    said = Counter(turn.text for turn in turns) | Counter(m.full_text for m in step.before)
    return Withheld(
        texts=list((said - Counter(message.full_text for message in call.sent)).elements()),
        has_summary=any(message.summary for message in call.sent),
        was_emptied=(kind, thread) in workspace.emptied,
        is_complete=len(turns) == step.turn,
    )
