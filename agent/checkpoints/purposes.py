"""Which of a step's model calls answered the user.

A callback cannot know: a router, a subagent and a hand-written summarizer call a model just as the
answering node does. What became of each reply tells them apart.
"""

import re
from dataclasses import replace

from ..middleware.values import Message, Purpose
from ..values import ModelCall, Step
from .diff import changes

REQUEST_FIELDS = ("llm_input_messages", "summarized_messages")
"""Where a `create_react_agent` hook and langmem leave the model's input."""


def with_purposes(step: Step) -> Step:
    candidates = [call for call in step.calls or () if call.purpose == "reply"]
    if not step.calls or not candidates or step.unreadable:
        return step
    said = replies_in(step)
    answers = [call for message in said if (call := _source_of(message, candidates, step))]
    # A try that failed was to be an answer too.
    answers += [call for call in candidates if said and not call.reply]
    others = {id(call) for call in candidates} - {id(call) for call in answers}
    if not others:
        return step
    purpose: Purpose = "summary" if not said and _shortens(step) else "other"
    calls: tuple[ModelCall, ...] = tuple(
        replace(call, purpose=purpose) if id(call) in others else call for call in step.calls
    )
    return replace(step, calls=calls)


def replies_in(step: Step) -> list[Message]:
    """The assistant's messages that a step added."""
    if step.after is step.before:
        return []
    added = (c.message for c in changes(step.before, step.after) if c.kind == "added")
    return [message for message in added if message.role == "assistant" and not message.summary]


def _source_of(message: Message, calls: list[ModelCall], step: Step) -> ModelCall | None:
    """A node may add to a reply, or take one field of it. It may also say something of its own."""
    replies = [(call, call.reply) for call in calls if call.reply]
    if same := [call for call, reply in replies if reply.id == message.id]:
        return same[-1]
    words = _words(message)

    def likeness(pair: tuple[ModelCall, Message]) -> tuple[int, int]:
        return len(words & _words(pair[1])), len(pair[0].sent)

    if not (best := max(reversed(replies), key=likeness, default=None)):
        return None
    shared = likeness(best)[0]
    is_quoted = shared == len(_words(best[1])) > 2
    # What the node of `create_agent` says is the model's answer, however a hook rewrote it.
    return best[0] if 2 * shared >= len(words) or is_quoted or step.nodes == ("model",) else None


def _words(message: Message) -> set[str]:
    return set(re.findall(r"\w+", message.full_text[:5_000].casefold()))


def _shortens(step: Step) -> bool:
    is_removal = any(change.kind == "removed" for change in changes(step.before, step.after))
    return is_removal or any(write.field in REQUEST_FIELDS for write in step.returned)
