"""Which of a step's model calls answered the user.

A callback cannot know: a router, a subagent and a hand-written summarizer call a model just as the
answering node does. What became of each reply tells them apart.
"""

from dataclasses import replace

from ..values import Message, ModelCall, Purpose, Step
from .diff import changes

REQUEST_FIELDS = ("llm_input_messages", "summarized_messages")
"""Where a `create_react_agent` hook and langmem leave the model's input."""


def with_purposes(step: Step) -> Step:
    candidates = [call for call in step.calls or () if call.purpose == "reply"]
    if not step.calls or not candidates or step.unreadable:
        return step
    said = replies_in(step)
    answers = [call for call in candidates if any(_is_same(call.reply, m) for m in said)]
    if said:
        # A node may reword the last reply, or take one field of it. A failed try is an answer too.
        answers = (answers or candidates[-1:]) + [call for call in candidates if not call.reply]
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


def _is_same(reply: Message | None, message: Message) -> bool:
    return reply is not None and (reply.id == message.id or reply.full_text == message.full_text)


def _shortens(step: Step) -> bool:
    is_removal = any(change.kind == "removed" for change in changes(step.before, step.after))
    return is_removal or any(write.field in REQUEST_FIELDS for write in step.returned)
