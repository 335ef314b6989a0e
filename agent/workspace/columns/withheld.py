"""What the offline model was not sent, in a turn that it could not answer.

The offline model also fails when none of its rules matches, which must not pass for forgetting.
"""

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
    """The texts that the user said or the thread stores, and that the call was not sent."""
    has_summary: bool
    """Whether a summary or a note was sent, which may hold some of those texts."""
    was_emptied: bool
    """Whether a restart took the thread's earlier turns."""
    is_complete: bool
    """False if another program added turns, whose lines are not on our record."""


def withheld(
    workspace: Workspace, kind: MemoryKind, thread: str, steps: Sequence[Step]
) -> Withheld | None:
    """Return what the turn's last call lacked, or `None` unless the offline model gave up."""
    step = next((step for step in reversed(steps) if "model" in step.nodes), None)
    if not (step and step.calls):
        return None
    call = step.calls[-1]
    is_offline = call.model == OfflineChatModel.__name__
    if not (is_offline and call.reply and is_unanswered(call.reply.text)):
        return None
    turns = workspace.memory(kind).ledger.turns(thread, up_to=step.turn)
    # The texts are counted, since a line that was said twice may have been sent only once.
    said = Counter(turn.text for turn in turns)
    stored = Counter(message.full_text for message in step.before)
    sent = Counter(message.full_text for message in call.sent)
    return Withheld(
        texts=list(((said | stored) - sent).elements()),
        has_summary=any(message.summary for message in call.sent),
        was_emptied=(kind, thread) in workspace.emptied,
        is_complete=len(turns) == step.turn,
    )
