"""A whole branch at a glance: the life of each message, and the tokens stored at each step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..checkpoints.diff import changes
from ..middleware.tokens import message_tokens
from ..middleware.values import Message
from ..values import INPUT_NODE, Step
from .trace import may_have_summarized

# What `ClearToolUsesEdit` leaves of a result, and of a call's arguments.
_CLEARED_RESULT = "[cleared]"
_CLEARED_ARGUMENTS = "{}"


@dataclass(slots=True)
class Life:
    """Positions are indexes into the branch's steps."""

    message: Message
    """As it was after its last edit."""
    arrived: int
    edited: list[int] = field(default_factory=list)
    left: int | None = None
    summarized: bool = False
    earlier: list[Message] = field(default_factory=list)
    """What it was before each edit."""


@dataclass(frozen=True, slots=True)
class Timeline:
    lives: list[Life]
    tokens: list[int]


def timeline(steps: Iterable[Step]) -> Timeline:
    lives: list[Life] = []
    living: dict[str, Life] = {}
    tokens: list[int] = []
    total = 0
    previous: Sequence[Message] = ()
    for at, step in enumerate(steps):
        changed = changes(previous, step.after)
        summarized = any(c.kind == "removed" for c in changed) and may_have_summarized(step)
        for change in changed:
            total += message_tokens(change.after) if change.after else 0
            total -= message_tokens(change.before) if change.before else 0
            if change.kind == "added":
                lives.append(Life(change.message, at))
                living[change.message.id] = lives[-1]
            elif change.kind == "edited":
                life = living[change.message.id]
                life.edited.append(at)
                life.earlier.append(life.message)
                life.message = change.message
            else:
                life = living.pop(change.message.id)
                life.left, life.summarized = at, summarized
        tokens.append(total)
        previous = step.after
    return Timeline(lives, tokens)


def ever_said(steps: Iterable[Step]) -> list[Message]:
    """The conversation with what was dropped since, and without summaries.

    An edited message has its last text, since an edit may be a redaction.
    """
    said: list[Message] = []
    places: dict[str, int] = {}
    previous: Sequence[Message] = ()
    for step in steps:
        replaced = {} if INPUT_NODE in step.nodes else _replacements(previous, step.after)
        for change in changes(previous, step.after):
            if not (message := change.after) or message.summary:
                continue
            at = places.get(replaced.get(message.id, message.id))
            # An id that returns with the same text is a repeat: missing ids are made from text.
            if at is None or (change.kind == "added" and message == said[at]):
                places[message.id] = len(said)
                said.append(message)
            else:
                places[message.id] = at
                said[at] = _edited(said[at], message)
        previous = step.after
    return said


def _replacements(before: Sequence[Message], after: Sequence[Message]) -> dict[str, str]:
    """By new id, the id that held its place. That is how an edit looks without lasting ids."""
    if len(before) != len(after) or before is after:
        return {}
    common = {message.id for message in before} & {message.id for message in after}
    return {
        new.id: old.id
        for old, new in zip(before, after, strict=True)
        if old.role == new.role and common.isdisjoint((old.id, new.id))
    }


def _edited(old: Message, new: Message) -> Message:
    """Clearing a tool's result or a call's arguments only drops them, as trimming does."""
    if new.role == "tool" and new.text == _CLEARED_RESULT:
        return old
    calls = {call.id: call for call in old.tool_calls}
    whole = (calls.get(c.id, c) if c.arguments == _CLEARED_ARGUMENTS else c for c in new.tool_calls)
    return replace(new, tool_calls=tuple(whole))
