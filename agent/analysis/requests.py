"""What the answering model was sent at each step: on record, implied by the state, or unknown."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..checkpoints.decode import as_list, as_message
from ..checkpoints.steps import REQUEST_FIELDS, replies_in
from ..middleware.values import Message
from ..values import INPUT_NODE, UPDATE_NODE, Step

SUMMARY_EVENT = "_summarization_event"
"""In this field deepagents notes that a summary stands for the first `cutoff_index` messages."""


@dataclass(frozen=True, slots=True)
class ModelInput:
    """What is known of one request to the answering model."""

    messages: Sequence[Message] | None
    """This is `None` if a model answered and nothing says what it was sent."""
    shaped_by: Step
    """The step that decided which messages the request has."""
    reply: Message | None = None
    is_exact: bool = True
    """If false, the request had at most these messages. Other middleware may have removed more."""


def with_requests(steps: Iterable[Step]) -> Iterator[tuple[Step, list[ModelInput]]]:
    """Yield each step of one branch with the requests that the step made."""
    shaper: Step | None = None
    recorded_turn = None
    for step in steps:
        if _prepared_input(step) or _changes_field(step, SUMMARY_EVENT):
            shaper = step
        elif shaper and shaper.turn != step.turn:
            shaper = None
        calls = [call for call in step.calls or () if call.purpose == "reply"]
        requests = [ModelInput(call.sent, shaper or step, call.reply) for call in calls]
        if calls:
            recorded_turn = step.turn
        elif step.turn != recorded_turn and _has_answered(step):
            requests = [_implied_request(step, shaper or step)]
        if requests:
            shaper = None
        yield step, requests


def _implied_request(step: Step, shaper: Step) -> ModelInput:
    """Return what the state tells of a request that nobody recorded."""
    if prepared := _prepared_input(shaper):
        return ModelInput(prepared, shaper)
    match step.fields_after.get(SUMMARY_EVENT):
        case {"cutoff_index": int(cutoff), "summary_message": summary}:
            # `step.before` lacks the turn's input if only the end of each turn is stored.
            return ModelInput([as_message(summary), *step.after[cutoff:]], shaper, is_exact=False)
    return ModelInput(None, step)


def _prepared_input(step: Step) -> list[Message]:
    """Return the model's input if the step left it in a field, and otherwise an empty list."""
    for name in REQUEST_FIELDS:
        if _changes_field(step, name) or any(write.field == name for write in step.returned):
            return [as_message(item) for item in as_list(step.fields_after.get(name))]
    return []


def _changes_field(step: Step, name: str) -> bool:
    return name in step.fields_after and step.fields_after[name] != step.fields_before.get(name)


def _has_answered(step: Step) -> bool:
    """Return whether the step added a reply that a model, and not a hook or a person, wrote."""
    if step.after is step.before or step.nodes in ((INPUT_NODE,), (UPDATE_NODE,)):
        return False
    if step.nodes and all(".before_" in node or ".after_" in node for node in step.nodes):
        return False
    return bool(replies_in(step))
