"""A whole branch at a glance: the life of each message, and all that was said."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from ..checkpoints.diff import changes
from ..middleware.values import Message
from ..values import INPUT_NODE, UPDATE_NODE, Step
from .authors import Entry, arrivals, is_merged, only_said, stands_in
from .reasons import may_have_summarized

# `ClearToolUsesEdit` leaves these in place of a tool's result and a call's arguments.
_CLEARED_RESULT = "[cleared]"
_CLEARED_ARGUMENTS = "{}"


@dataclass(slots=True)
class Life:
    """One message's stay in a thread. `arrived`, `edited` and `left` index the branch's steps."""

    message: Message
    """The message after its last edit."""
    arrived: int
    edited: list[int] = field(default_factory=list)
    left: int | None = None
    summarized: bool = False
    """Whether the step that removed it also wrote a summary, or text that could be one."""
    earlier: list[Message] = field(default_factory=list)
    """The message before each edit."""


def lives_of(steps: Iterable[Step]) -> list[Life]:
    """Return the life of each message along one branch, in the order of arrival."""
    lives: list[Life] = []
    living: dict[str, Life] = {}
    previous: Sequence[Message] = ()
    for at, step in enumerate(steps):
        changed = changes(previous, step.after)
        removes = any(change.kind == "removed" for change in changed)
        summarized = removes and may_have_summarized(step)
        for change in changed:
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
        previous = step.after
    return lives


def telling_step(steps: Sequence[Step], printing: Iterable[int] = ()) -> int:
    """Return the index of the step that is most worth opening.

    That is the last step that did more than append to the history. Failing that, it is the last of
    `printing`, the last that changed the Store, or the last that is not an idle `after_` hook.
    """
    telling = [at for at, step in enumerate(steps) if _does_more_than_append(step)]
    writing = [
        at for at, step in enumerate(steps) if any(w.kind != "kept" for w in step.store_writes)
    ]
    working = [
        at
        for at, step in enumerate(steps)
        if step.after != step.before or not any(".after_" in node for node in step.nodes)
    ]
    return max(telling or list(printing) or writing or working, default=len(steps) - 1)


def drops_a_message(step: Step) -> bool:
    """Return whether a step removed or edited a stored message, or kept one from the model."""
    requests = [
        call.sent for call in step.calls or () if call.purpose == "reply" and not call.subgraph
    ]
    for kept in (step.after, *requests):
        if any(change.before for change in changes(step.before, kept)):
            return True
    return False


def _does_more_than_append(step: Step) -> bool:
    """Return whether a step removed, edited or recalled a message, or was input several.

    A write to the Store counts too.
    """
    if step.store_writes or step.after[: len(step.before)] != step.before:
        return True
    if INPUT_NODE in step.nodes and step.before and len(step.after) > len(step.before) + 1:
        return True
    return any(message.summary == "recall" for call in step.calls or () for message in call.sent)


def ever_said(steps: Sequence[Step]) -> list[Message]:
    """Return the conversation with what was dropped since, and without the graph's own notes.

    An edited message has its last text, since an edit may be a redaction.
    """
    entries: list[Entry] = []
    living: dict[str, Entry] = {}
    previous: Sequence[Message] = ()
    for step in steps:
        changed = changes(previous, step.after)
        old_ids = {}
        if INPUT_NODE not in step.nodes and not is_merged(step):
            old_ids = _replacements(previous, step.after) or _copies(previous, step.after)
        added = []
        edited: dict[str, Entry] = {}
        for change in changed:
            message = change.after
            if not message:
                continue
            entry = living.get(old_ids.get(message.id, message.id))
            if entry is None:
                added.append(message)
            elif entry.origin == "note" or stands_in(entry, message, step, changed):
                edited[message.id] = Entry(message, step, "note")
            else:
                if step.turn > entry.step.turn and message.text != entry.message.text:
                    entry.is_rewritten = True
                entry.message = _after_edit(entry.message, message, step)
                edited[message.id] = entry
        for change in changed:
            if change.kind == "removed":
                del living[change.message.id]
        living |= edited
        for entry in arrivals(step, added):
            entries.append(entry)
            living[entry.message.id] = entry
        previous = step.after
    return only_said(entries, steps)


def _replacements(before: Sequence[Message], after: Sequence[Message]) -> dict[str, str]:
    """Map each new id to the id that held its place. Without lasting ids, an edit looks so."""
    if len(before) != len(after) or before is after:
        return {}
    common = {message.id for message in before} & {message.id for message in after}
    return {
        new.id: old.id
        for old, new in zip(before, after, strict=True)
        if old.role == new.role and common.isdisjoint((old.id, new.id))
    }


def _copies(before: Sequence[Message], after: Sequence[Message]) -> dict[str, str]:
    """Map new ids to old ones, where a node replaced the last messages with copies."""
    if not before or after[: len(before)] == before:
        return {}

    def is_copy(old: Message, new: Message) -> bool:
        return (old.role, old.full_text) == (new.role, new.full_text)

    staying = {message.id for message in after}
    end = max((at + 1 for at, new in enumerate(after) if is_copy(before[-1], new)), default=0)
    pairs = zip(reversed(before), reversed(after[:end]), strict=False)
    copied = takewhile(lambda pair: is_copy(*pair), pairs)
    return {new.id: old.id for old, new in copied if old.id not in staying}


def _after_edit(old: Message, new: Message, step: Step) -> Message:
    """Return `new`, but without what a node added to it, and with what was merely cleared."""
    if new.role == "tool" and new.text == _CLEARED_RESULT:
        return old
    if step.nodes not in ((INPUT_NODE,), (UPDATE_NODE,)):
        # A node may put its summary into the system prompt, or a memory around the user's text.
        is_extended = new.role == "user" and old.text and old.text in new.text
        if new.role == "system" or is_extended:
            return replace(old, id=new.id)
    old_calls = {call.id: call for call in old.tool_calls}
    calls = (
        old_calls.get(call.id, call) if call.arguments == _CLEARED_ARGUMENTS else call
        for call in new.tool_calls
    )
    return replace(new, tool_calls=tuple(calls))
