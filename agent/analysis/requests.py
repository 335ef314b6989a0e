"""What a model read in each call: on record, implied by the state, or unknown.

A model may read less than it was sent, or more. A provider can compact a request or clear its tool
results, and it can keep the history itself.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..checkpoints.decode import as_list, as_message
from ..checkpoints.steps import REQUEST_FIELDS, replies_in
from ..middleware.values import Message
from ..values import INPUT_NODE, UPDATE_NODE, ModelCall, Step
from .fields import texts_of

SUMMARY_EVENT = "_summarization_event"
"""In this field deepagents notes that a summary stands for the first `cutoff_index` messages."""

Messages = tuple[Message, ...]
Holds = Callable[[Iterable[Message]], bool]
"""Tells whether any of the messages has the fact."""


@dataclass(frozen=True, slots=True)
class ModelInput:
    """What is known of the messages that a model read in one call."""

    certain: Messages = ()
    possible: Messages | None = ()
    """The other messages that it may have read. `None` means that it may have read anything."""
    dropped: Messages = ()
    """The messages that the provider took out."""
    is_continued: bool = False
    """Whether the provider put a history of its own before the request."""

    @property
    def is_exact(self) -> bool:
        return self.possible == ()

    @property
    def offered(self) -> Messages:
        """The messages that the model read or may have read, as far as they are known."""
        return self.certain + (self.possible or ())

    def had(self, holds: Holds) -> bool | None:
        """Return whether the model read the fact, or `None` if that is unknown."""
        if holds(self.certain):
            return True
        if self.possible is None or holds(self.possible):
            return None
        return False


_UNKNOWN = ModelInput(possible=None)


@dataclass(frozen=True, slots=True, eq=False)
class Answer:
    """A call that answered the user, or that failed to."""

    state: int
    """The number of the line's steps that came before the call."""
    turn: int
    input: ModelInput
    shaped_by: Step
    """The step that decided which messages the request has."""
    reply: Message | None
    call: ModelCall | None = None
    """The call's record, if there is one."""

    @property
    def is_from_recall(self) -> bool:
        if self.call and self.call.selected_by == "recall":
            return True
        return any(message.summary == "recall" for message in self.input.certain)


class InputReader:
    """Tells what each recorded call read. It takes them in order, as one may continue another."""

    def __init__(self) -> None:
        self._kept: dict[str, ModelInput] = {}
        """The histories that the provider keeps, by the id that continues each."""

    def read(self, call: ModelCall) -> ModelInput:
        sent = ModelInput(call.sent)
        if call.continues:
            earlier = self._kept.get(call.continues, _UNKNOWN)
            new = _after_response(call.sent, call.continues)
            sent = replace(earlier, certain=earlier.certain + new, is_continued=True)
        if call.reply and call.reply.provider and call.reply.provider.response_id:
            kept = replace(sent, certain=(*sent.certain, call.reply))
            self._kept[call.reply.provider.response_id] = kept
            if call.continues and call.continues.startswith("conv"):
                self._kept[call.continues] = kept  # A conversation grows under one id.
        return _after_provider(sent, call.reply)


def answers_of(steps: Sequence[Step]) -> list[Answer]:
    """Return the answering calls along one line of steps, oldest first."""
    answers: list[Answer] = []
    reader = InputReader()
    # These two are about the time since the graph last stopped for the user.
    side_calls: list[Answer] = []
    is_answered = False

    def add_recorded(calls: Iterable[ModelCall], state: int, step: Step, shaper: Step) -> None:
        nonlocal is_answered
        for call in calls:
            read = reader.read(call)
            if call.purpose == "reply":
                failed = answers[-1] if answers and answers[-1].state == state else None
                if failed and failed.call and not failed.reply and failed.shaped_by is shaper:
                    answers.pop()  # This call tries again in its place, perhaps with less.
                answers.append(Answer(state, step.turn, read, shaper, call.reply, call))
                if call.reply and not call.reply.tool_calls:
                    is_answered = True
                side_calls.clear()
            elif call.purpose == "other":
                side_calls.append(Answer(state, step.turn, read, shaper, call.reply, call))

    shaper: Step | None = None
    for at, step in enumerate(steps):
        if _prepared_input(step) or _changes_field(step, SUMMARY_EVENT):
            shaper = step
        elif shaper and shaper.turn != step.turn:
            shaper = None
        known = len(answers)
        add_recorded(step.calls or (), at, step, shaper or step)
        is_turn_recorded = answers and answers[-1].turn == step.turn and answers[-1].call
        if not is_turn_recorded and (reply := model_reply(step)):
            read = _implied_input(step, shaper or step, reply)
            answers.append(Answer(at, step.turn, read, shaper or step, reply))
        if len(answers) > known:
            shaper = None
        if step.unfinished_calls:
            # The attempt left no step, so one that changes nothing stands for it.
            attempt = replace(step, nodes=step.next_nodes, before=step.after, returned=())
            attempt = replace(attempt, calls=step.unfinished_calls)
            add_recorded(step.unfinished_calls, at + 1, step, shaper or attempt)
        if step.interrupts or step.errors or not step.next_nodes:
            if not is_answered and (relayed := _relayed(side_calls, step)):
                # What a node then stored of that reply has been taken for an unrecorded answer.
                while answers and answers[-1].call is None and answers[-1].state >= relayed.state:
                    answers.pop()
                answers.append(relayed)
            side_calls.clear()
            is_answered = False
    return answers


def _relayed(side_calls: Sequence[Answer], last: Step) -> Answer | None:
    """Return the call whose reply is most of what the user is shown when the graph stops.

    It may get there as a tool's result, through a field of the state, or in an interrupt.
    """
    shown = list(texts_of(list(last.interrupts)))
    if last.output:
        shown.append(last.output.text)
    if last.after and not last.next_nodes:
        shown.append(last.after[-1].text)
    for answer in side_calls:
        reply = answer.reply.text.strip() if answer.reply else ""
        if reply and any(reply in text and 2 * len(reply) >= len(text) for text in shown):
            return answer
    return None


def _after_response(sent: Messages, response_id: str) -> Messages:
    """Return the messages after that response's reply, since LangChain sends only those."""
    for at, message in enumerate(sent):
        if message.provider and message.provider.response_id == response_id:
            return sent[at + 1 :]
    return sent


def _after_provider(sent: ModelInput, reply: Message | None) -> ModelInput:
    """Return what was left of a request after the edits that its provider reported."""
    read, dropped, doubtful = _compacted(sent.certain, reply)
    cleared = reply.provider.cleared_results if reply and reply.provider else 0
    if cleared != 0:
        # A reply gives only a count, and the arguments of a call may have gone with its result.
        results = tuple(message for message in read if message.role == "tool")
        doubtful += tuple(message for message in read if message.tool_calls)
        if cleared is not None and cleared >= len(results):
            dropped += results
        else:
            doubtful += results
        read = tuple(m for m in read if m.role != "tool" and not m.tool_calls)
    if not dropped and not doubtful:
        return sent
    possible = None if sent.possible is None else sent.possible + doubtful
    return replace(sent, certain=read, possible=possible, dropped=dropped)


def _compacted(sent: Messages, reply: Message | None) -> tuple[Messages, Messages, Messages]:
    """Return what the last compaction left, what it dropped, and what it may have kept."""
    if reply and reply.provider and reply.provider.compaction is not None:
        # The provider compacted this very request, and answered from the summary.
        sent = (*sent, replace(reply, text=reply.provider.compaction, tool_calls=()))
    for at in reversed(range(len(sent))):
        report = sent[at].provider
        if report and report.compaction is not None:
            prompts = tuple(message for message in sent[:at] if message.role == "system")
            if report.compaction:
                return prompts + sent[at:], sent[:at], ()
            return prompts + sent[at:], (), sent[:at]  # The summary is encrypted.
    return sent, (), ()


def _implied_input(step: Step, shaper: Step, reply: Message) -> ModelInput:
    """Return what the state tells of a request that nobody recorded."""
    if prepared := _prepared_input(shaper):
        return _after_provider(ModelInput(prepared), reply)
    # `step.before` lacks the turn's input if only the end of each turn is stored.
    stored = step.after[: step.after.index(reply)]
    match step.fields_after.get(SUMMARY_EVENT):
        case {"cutoff_index": int(cutoff), "summary_message": summary}:
            return ModelInput(possible=(as_message(summary), *stored[cutoff:]))
    edited = _after_provider(ModelInput(stored), reply)
    if edited.dropped:
        # Middleware may have removed more, so this is only the most that the model read.
        return ModelInput((), edited.offered, edited.dropped)
    return _UNKNOWN


def _prepared_input(step: Step) -> Messages:
    """Return the model's input if the step left it in a field, and otherwise nothing."""
    for name in REQUEST_FIELDS:
        if _changes_field(step, name) or any(write.field == name for write in step.returned):
            return tuple(as_message(item) for item in as_list(step.fields_after.get(name)))
    return ()


def _changes_field(step: Step, name: str) -> bool:
    return name in step.fields_after and step.fields_after[name] != step.fields_before.get(name)


def model_reply(step: Step) -> Message | None:
    """Return the last reply that the step added, unless a hook or a person wrote it."""
    if step.after is step.before or step.nodes in ((INPUT_NODE,), (UPDATE_NODE,)):
        return None
    if step.nodes and all(".before_" in node or ".after_" in node for node in step.nodes):
        return None
    replies = replies_in(step)
    return replies[-1] if replies else None
