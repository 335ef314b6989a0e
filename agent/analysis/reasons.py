"""Which step and node a loss is laid to, and for what reason."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..checkpoints.decode import REMOVE_ALL, as_list, overwrites
from ..checkpoints.diff import changes
from ..checkpoints.steps import REQUEST_FIELDS
from ..middleware.values import ARCHIVE_FIELD, Message
from ..values import INPUT_NODE, Step, Write
from .fields import mentioned_in, texts_of
from .requests import Answer, Holds
from .table import Lapse, Row

Reason = Literal[
    "trimmed",
    "not_shown_to_summarizer",
    "summarizer_skipped",
    "summary_failed",
    "omitted_from_summary",
    "request_edited",
    "provider_edited",
    "abandoned_branch",
    "not_handed_over",
    "store_overwritten",
    "unknown",
]

# LangChain stores these in place of a summary, when nothing fits the summarizer's input limit and,
# in its older releases, when the summarizer raises.
_NOTICES: dict[str, Reason] = {
    "Previous conversation was too long to summarize.": "summarizer_skipped",
    "Error generating summary: ": "summary_failed",
}
# Prose has two words in a row, or is in a script that puts no spaces between words.
_PROSE = re.compile(r"\S \S|[\u0e00-\u9fff]{4}")


@dataclass(frozen=True, slots=True)
class Place:
    """A step of a thread. `node` is `None` if the data cannot tell which node acted."""

    turn: int
    node: str | None
    checkpoint: str
    other_thread: str = ""
    """The step's thread, if it is another thread of the same user."""


def place_of(step: Step, did_it: Callable[[Write], bool] | None = None) -> Place:
    """Name the nodes whose writes `did_it` accepts. If there are none, name all that ran."""
    # An unreadable step is as likely as the one after it to have made the change.
    if step.follows_unreadable:
        return Place(step.turn, None, step.checkpoint)
    nodes = [write.node for write in step.returned if write.node and did_it and did_it(write)]
    names = ", ".join(dict.fromkeys(nodes or step.nodes))
    return Place(step.turn, names or None, step.checkpoint)


def writer_of(step: Step, fact: str) -> Place:
    return place_of(step, lambda write: mentioned_in(write.value, fact))


def rewriter_of(step: Step, messages: Iterable[Message]) -> Place:
    ids = {message.id for message in messages}
    return place_of(step, lambda write: _rewrites(write.value, ids))


def culprit(row: Row, lapse: Lapse) -> Step:
    """Return the step that caused a lapse."""
    if not lapse.hidden_from:
        return row.table.steps[lapse.state]
    return _remover(row, lapse) or lapse.hidden_from.shaped_by


def blame(row: Row, lapse: Lapse) -> tuple[Place, Reason]:
    step, holds = culprit(row, lapse), row.table.search.holds(row.fact)
    if lapse.hidden_from and step is lapse.hidden_from.shaped_by:
        return place_of(step), _why_hidden(lapse.hidden_from, holds)
    if step.follows_unreadable or row.is_guessed(lapse.state):
        return Place(step.turn, None, step.checkpoint), "unknown"
    fields = () if lapse.hidden_from else row.fields_at(lapse.state)
    holders = {message.id for message in step.before if holds([message])}
    place = place_of(step, lambda write: write.field in fields or _rewrites(write.value, holders))
    return place, _why_dropped(step, holds)


def _remover(row: Row, lapse: Lapse) -> Step | None:
    """Return the step that left a hidden fact only in a field, unless it wrote that field.

    The model is evidently not sent that field, so the removal from the messages did the harm.
    """
    removals = [state for state in row.in_messages.bounds if state <= lapse.state]
    if not removals or lapse.state in row.in_messages:
        return None
    step, fields = row.table.steps[removals[-1] - 1], row.fields_at(removals[-1])
    if fields and set(fields).isdisjoint(step.changed_fields):
        return step
    return None


def _why_hidden(answer: Answer, holds: Holds) -> Reason:
    if holds(answer.input.dropped):
        return "provider_edited"
    summaries = [message for message in answer.input.offered if message.summary]
    if notice := _notice_in(message.text for message in summaries):
        return notice
    if any(message.summary == "pin" for message in summaries):
        return "omitted_from_summary"
    return _summarizers_fault(answer.shaped_by, holds) or "request_edited"


def _why_dropped(step: Step, holds: Holds) -> Reason:
    changed = changes(step.before, step.after)
    # Only a new note counts, because an edited note is a redactor's work and not `pin`'s.
    if any(change.kind == "added" and change.message.summary == "pin" for change in changed):
        return "omitted_from_summary"
    written = [change.after.text for change in changed if change.after]
    if reason := _notice_in([*written, *_written_to_fields(step)]):
        return reason
    if reason := _summarizers_fault(step, holds):
        return reason
    was_removed = holds(change.message for change in changed if change.kind == "removed")
    return "trimmed" if was_removed and not may_have_summarized(step) else "unknown"


def _notice_in(texts: Iterable[str]) -> Reason | None:
    for text in texts:
        for notice, reason in _NOTICES.items():
            if notice in text:
                return reason
    return None


def _summarizers_fault(step: Step, holds: Holds) -> Reason | None:
    """Return how the summarizer lost the fact, or `None` if the step called no summarizer."""
    calls = [call for call in step.calls or () if call.purpose == "summary"]
    answered = [call for call in calls if call.reply and call.reply.full_text.strip()]
    if not answered:
        return "summary_failed" if calls else None
    was_shown = any(holds(call.sent) for call in answered)
    return "omitted_from_summary" if was_shown else "not_shown_to_summarizer"


def _rewrites(value: Any, ids: set[str]) -> bool:
    """Return whether a written value replaces or removes any of the messages with these ids."""
    written = {item.id for item in as_list(value) if isinstance(item, Message)}
    return overwrites(value) or REMOVE_ALL in written or not written.isdisjoint(ids)


def may_have_summarized(step: Step) -> bool:
    """Return whether a step that removed messages also wrote something to stand in for them."""
    old_texts = {message.text for message in step.before}
    for at, message in enumerate(step.after):
        if message.summary and message not in step.before:
            return True
        if message.text not in old_texts and not _continues_the_chat(step, at):
            return True
    return any(_PROSE.search(text) for text in _written_to_fields(step))


def _written_to_fields(step: Step) -> Iterable[str]:
    unstored: Sequence[str] = (REQUEST_FIELDS[0], ARCHIVE_FIELD)
    names = [name for name in step.changed_fields if name not in unstored]
    return texts_of([step.fields_after.get(name) for name in names])


def _continues_the_chat(step: Step, at: int) -> bool:
    """Return whether a new message is plainly the user's input, a tool's result or the reply."""
    role = step.after[at].role
    if role == "assistant":
        is_last = at == len(step.after) - 1
        return at > 0 and is_last and step.after[at - 1].role in ("user", "tool")
    return role == "tool" or (role == "user" and step.nodes == (INPUT_NODE,))
