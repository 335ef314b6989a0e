"""Telling what was said in a thread from what its graph wrote for itself.

Users, models and tools say things. A node may also store a summary, a memory or a note, in any role
and with no mark. Those are told by the step that wrote them and by their place, not by their words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Literal

from ..middleware.text import fold, words_of
from ..middleware.values import Message
from ..values import INPUT_NODE, UPDATE_NODE, Change, Step

Origin = Literal["said", "note", "appended", "replacing"]
"""How a message came. The last two are a node's, and only the messages around them can tell what
they are. `replacing` means that its step also removed messages."""

Nodes = tuple[str, ...]

# LangChain gives a model's reply such an id, unless the provider gave it one.
_RUN_IDS = ("lc_run-", "run-")


@dataclass(slots=True)
class Entry:
    """A message, and the step in which it arrived."""

    message: Message
    step: Step
    origin: Origin
    is_rewritten: bool = False
    """Whether a node changed it in a later turn."""


def is_merged(step: Step) -> bool:
    """Return whether the step may hold both a turn's input and what nodes then did."""
    return step.follows_gap or step.follows_unreadable or not step.nodes


def arrivals(step: Step, added: Sequence[Message]) -> Iterator[Entry]:
    """Yield an entry for each of the step's new messages."""
    if not added:
        return
    removes = len(step.after) < len(step.before) + len(added)
    # The messages that follow all the older ones were appended, and the others were inserted.
    new_ids = {message.id for message in added}
    appended = {m.id for m in takewhile(lambda m: m.id in new_ids, reversed(step.after))}
    roles = [message.role for message in added]
    is_input = step.nodes == (INPUT_NODE,) and not is_merged(step)
    is_tool_result = roles[:1] == ["tool"] and "assistant" not in roles and not removes
    for at, message in enumerate(added):
        origin: Origin = "replacing" if removes else "appended"
        if message.summary:
            origin = "note"
        elif is_input or is_tool_result or message.role == "tool":
            origin = "said"
        elif message.id not in appended:
            origin = "note"
        elif message.role == "system":
            opens_the_thread = not step.before and set(roles[:at]) <= {"system"}
            is_given = is_merged(step) or step.nodes == (UPDATE_NODE,)
            origin = "said" if opens_the_thread and is_given else "note"
        elif not removes and (
            step.nodes == (UPDATE_NODE,) or (is_merged(step) and message.role == "user")
        ):
            origin = "said"
        yield Entry(message, step, origin)


def stands_in(entry: Entry, new: Message, step: Step, changed: Sequence[Change]) -> bool:
    """Return whether an edit only borrows a message's place, for a summary of those beside it."""
    old = entry.message
    if new.summary or new.role != old.role:
        return True
    if step.turn == entry.step.turn or new.role == "tool" or new.text == old.text:
        return False
    removed = {change.message.id for change in changed if change.kind == "removed"}
    if not removed:
        return False
    at = next((at for at, message in enumerate(step.before) if message.id == old.id), 0)
    summarized = {message.id for message in step.before[max(at - 1, 0) : at + 2]}
    if any(message.role != "system" for message in step.before[:at]):
        summarized.discard(old.id)  # Only the oldest message is ever summarized alone.
    # A redaction that comes with a trim leaves most of the message as it was.
    words = _words(new)
    return not removed.isdisjoint(summarized) and 2 * len(words & _words(old)) < len(words)


def only_said(entries: Sequence[Entry], steps: Sequence[Step]) -> list[Message]:
    """Return the messages that were the input, a model's reply or a tool's result."""
    entries = _without_made_up_calls(entries)
    inputs = _longest_inputs(steps)
    paused = {step.checkpoint for step in steps if step.interrupts}
    runs = _runs([entry for entry in entries if entry.origin != "note"])
    kept: list[Entry] = []
    for number, run in enumerate(runs, 1):
        if run[0].message.role == "assistant":
            kept += run
        else:
            kept += _prompts(run, inputs, paused, is_answered=number < len(runs))

    said: list[Message] = []
    answering: set[Nodes] = set()
    runs = _runs(kept)
    alone = {r[0].step.nodes for r in runs if len(r) == 1 and r[0].message.role == "assistant"}
    for run in runs:
        if run[0].message.role != "assistant":
            said += (entry.message for entry in run)
            continue
        replies = _replies(run, answering, alone)
        answering.update(entry.step.nodes for entry in replies if entry.origin == "appended")
        said += (entry.message for entry in replies)
    return said


def _without_made_up_calls(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Leave out a tool call that a node wrote together with its result, as to inject memories."""
    replies = [entry for entry in entries if entry.message.role == "assistant"]
    if not any(map(_is_from_a_model, replies)):
        return entries  # No reply has a model's mark, so the lack of one tells nothing.
    results = {(entry.step.checkpoint, entry.message.tool_call_id) for entry in entries}
    made_up = {
        (entry.step.checkpoint, call.id)
        for entry in replies
        if entry.origin != "said" and not is_merged(entry.step) and not _is_from_a_model(entry)
        for call in entry.message.tool_calls
    } & results

    def is_made_up(entry: Entry) -> bool:
        ids = [entry.message.tool_call_id, *(call.id for call in entry.message.tool_calls)]
        return any((entry.step.checkpoint, call_id) in made_up for call_id in ids)

    return [entry for entry in entries if not is_made_up(entry)]


def _runs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group the entries into the assistant's messages, and those that lie between them."""
    return [list(run) for _, run in groupby(entries, lambda e: e.message.role == "assistant")]


def _longest_inputs(steps: Sequence[Step]) -> dict[int, str]:
    """Return the longest text in each turn's input, for the turns whose input is no message."""
    inputs = {}
    for step in steps:
        if step.nodes == (INPUT_NODE,) and step.after == step.before:
            texts = [write.value for write in step.returned if isinstance(write.value, str)]
            inputs[step.turn] = max(texts, key=len, default="")
    return inputs


def _prompts(
    run: Sequence[Entry], inputs: dict[int, str], paused: set[str], *, is_answered: bool
) -> Iterator[Entry]:
    """Yield what was said between two replies. A node may have spoken for the user."""
    has_said = any(entry.origin == "said" and entry.message.role != "system" for entry in run)
    for turn, grouped in groupby(run, lambda entry: entry.step.turn):
        entries = list(grouped)
        written = [entry for entry in entries if entry.origin != "said"]
        appended = [entry for entry in written if entry.origin == "appended"]
        # A node may make the message from a field of the input, or from the answer to a pause.
        quoting = [e for e in written if inputs.get(turn) and inputs[turn] in e.message.text]
        resumed = [e for e in appended if e.step.parent in paused and _is_only_change(e)]
        chosen = None
        if quoting:
            chosen = min(quoting, key=lambda entry: len(entry.message.text))
        elif resumed:
            chosen = resumed[-1]
        elif not has_said and is_answered and entries[-1] is run[-1]:
            chosen = _likeliest_prompt(written)
        yield from (entry for entry in entries if entry.origin == "said" or entry is chosen)


def _likeliest_prompt(written: Sequence[Entry]) -> Entry | None:
    """Return the message that the next reply answers, where nothing else was said to it."""
    if merged := [entry for entry in written if is_merged(entry.step)]:
        # One of them was the input. A summary draws on the earlier messages more than that does.
        earlier = set().union(*map(_words, merged[0].step.before))
        return min(reversed(merged), key=lambda entry: len(_words(entry.message) & earlier))
    for entry in reversed(written):
        if entry.origin == "appended" or entry.step.nodes == (UPDATE_NODE,):
            return entry
    return None


def _replies(run: list[Entry], answering: set[Nodes], alone: set[Nodes]) -> list[Entry]:
    """Return the replies among the assistant's messages that follow one another.

    `answering` has the nodes that have replied before, and `alone` those that ever gave the only
    reply.
    """

    def is_certain(entry: Entry) -> bool:
        return entry.origin == "said" or bool(entry.message.tool_calls)

    def is_in_a_replys_place(entry: Entry) -> bool:
        return entry.origin != "replacing" or entry.step.nodes in answering

    # If the next node failed, what replaced older messages only prepared that node's call.
    run = [e for e in run if is_certain(e) or is_in_a_replys_place(e) or not e.step.errors]
    # A test that all fail tells nothing, since a node may well trim and then write its own reply.
    for test in (is_in_a_replys_place, _is_from_a_model, lambda entry: not entry.is_rewritten):
        if any(map(test, run)):
            run = [entry for entry in run if is_certain(entry) or test(entry)]
    # With no model's mark to go by, what only ever leads up to the answering node is a note for it.
    if run and run[-1].step.nodes in alone and not any(map(_is_from_a_model, run)):
        run = [entry for entry in run if is_certain(entry) or entry.step.nodes in alone]
    # Of what one step put in the place of older messages, the reply comes last.
    last = {entry.step.checkpoint: entry for entry in run}
    return [
        entry
        for entry in run
        if is_certain(entry) or entry.origin == "appended" or last[entry.step.checkpoint] is entry
    ]


def _is_from_a_model(entry: Entry) -> bool:
    """Return whether the message bears a model's mark, or is the reply of a recorded call."""
    message = entry.message
    if message.id.startswith(_RUN_IDS) or message.reported_output is not None:
        return True
    return any(call.reply and call.reply.text == message.text for call in entry.step.calls or ())


def _is_only_change(entry: Entry) -> bool:
    return len(entry.step.after) == len(entry.step.before) + 1


def _words(message: Message) -> set[str]:
    return set(words_of(fold(message.text)))
