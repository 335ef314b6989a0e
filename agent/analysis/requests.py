"""What the answering model was sent at each step: on record, implied by the state, or unknown."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..checkpoints.decode import as_message
from ..checkpoints.lists import as_list
from ..checkpoints.purposes import REQUEST_FIELDS, replies_in
from ..middleware.values import Message
from ..values import INPUT_NODE, UPDATE_NODE, Step

SUMMARY_EVENT = "_summarization_event"
"""Where deepagents notes that a summary stands for the first `cutoff_index` messages."""


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message] | None
    """`None` if a model answered, and nothing says what it was sent."""
    shaped_by: Step
    """The step that decided which messages it has."""
    reply: Message | None = None
    is_exact: bool = True
    """If not, it had at most these: other middleware may have taken out more."""


def with_requests(steps: Iterable[Step]) -> Iterator[tuple[Step, list[Request]]]:
    """The steps of one branch, each with the requests that it made."""
    shaper: Step | None = None
    recorded_turn = None
    for step in steps:
        if _prepared(step) or _is_changed(step, SUMMARY_EVENT):
            shaper = step
        elif shaper and shaper.turn != step.turn:
            shaper = None
        calls = [call for call in step.calls or () if call.purpose == "reply"]
        requests = [Request(call.sent, shaper or step, call.reply) for call in calls]
        if calls:
            recorded_turn = step.turn
        elif step.turn != recorded_turn and _has_answered(step):
            requests = [implied_request(step, shaper or step)]
        shaper = None if requests else shaper
        yield step, requests


def implied_request(step: Step, shaper: Step) -> Request:
    if prepared := _prepared(shaper):
        return Request(prepared, shaper)
    match step.fields_after.get(SUMMARY_EVENT):
        case {"cutoff_index": int(cutoff), "summary_message": summary}:
            # Not `before`, which lacks the turn's input where only each turn's end is stored.
            return Request([as_message(summary), *step.after[cutoff:]], shaper, is_exact=False)
    return Request(None, step)


def _prepared(step: Step) -> list[Message]:
    """The model's input, if this step left it in a field."""
    for name in REQUEST_FIELDS:
        if _is_changed(step, name) or any(write.field == name for write in step.returned):
            return list(map(as_message, as_list(step.fields_after.get(name))))
    return []


def _is_changed(step: Step, name: str) -> bool:
    return name in step.fields_after and step.fields_after[name] != step.fields_before.get(name)


def _has_answered(step: Step) -> bool:
    if step.after is step.before or step.nodes in ((INPUT_NODE,), (UPDATE_NODE,)):
        return False
    is_hook = bool(step.nodes) and all(".before_" in n or ".after_" in n for n in step.nodes)
    return not is_hook and bool(replies_in(step))
