"""What an audit could not see in a thread."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ...checkpoints.diff import changes
from ...checkpoints.reader import History
from ...problems import Sentence
from ...values import Step
from ..requests import Answer
from ..store import has_unrecorded_store

Doubt = str
"""A key of `DOUBTS`."""

UNCHECKED = {
    "no_messages": Sentence("the state has no list of messages to audit"),
    "unreadable": Sentence("some checkpoints are unreadable"),
    "pruned": Sentence("the oldest checkpoints have been deleted"),
    "lost_inputs": Sentence("a turn's input was removed before any checkpoint stored it"),
    "lost_records": Sentence("the records of some calls are missing, unreadable or another run's"),
    "provider": Sentence(
        "the provider changed or kept the history, so what the model read is unknown"
    ),
}
"""With one of these, the evidence that a check needs is missing, so the check cannot pass."""

DOUBTS = UNCHECKED | {
    # These follow from how an agent is set up: with no recorder, with `durability="exit"`, with
    # a Store of its own, or on `langgraph dev`.
    "unrecorded": Sentence(
        "what was sent is unknown, so more may be hidden. CallRecorder records it"
    ),
    "turn_ends": Sentence("only the end of a turn was stored"),
    "store": Sentence("the Store's writes were not recorded, so an overwrite would not show"),
    "subagents": Sentence("a subagent may have run whose steps the server does not list"),
}


def describe_doubts(
    counts: Counter[Doubt], doubts: Mapping[Doubt, Sentence] = DOUBTS
) -> list[Sentence]:
    """Return a sentence for each of those doubts that holds for some threads, with their count."""
    return [
        Sentence("In {n}, {cause}.", n=counts[doubt], cause=cause)
        for doubt, cause in doubts.items()
        if counts[doubt]
    ]


def doubts_of(
    history: History, line: Sequence[Step], answers: Sequence[Answer]
) -> frozenset[Doubt]:
    doubts: set[Doubt] = set()
    for step in line:
        if step.uncertain:
            doubts.add("unreadable")
        if step.follows_pruning:
            doubts.add("pruned")
        elif step.follows_gap:
            doubts.add("lost_inputs" if _hides_its_input(step) else "turn_ends")
        if step.has_unreadable_calls:
            doubts.add("lost_records")
    if not doubts and not any(step.after for step in line):
        doubts.add("no_messages")
    for answer in answers:
        if not answer.input.is_exact:
            doubts.add("provider" if answer.call or _reports_an_edit(answer) else "unrecorded")
    if history.has_named_calls and _lacks_records(line, answers):
        doubts.add("lost_records")
    if has_unrecorded_store(history, line):
        doubts.add("store")
    if line and history.hides_subgraphs(line[0].thread):
        doubts.add("subagents")
    return frozenset(doubts)


def _hides_its_input(step: Step) -> bool:
    """Return whether a whole turn removed messages, and left no sign of what the user said."""
    changed = changes(step.before, step.after)
    has_input = any(c.kind == "added" and c.message.role == "user" for c in changed)
    return not has_input and not step.calls and any(c.kind == "removed" for c in changed)


def _reports_an_edit(answer: Answer) -> bool:
    report = answer.reply.provider if answer.reply else None
    return report is not None and report.cleared_results != 0


def _lacks_records(line: Sequence[Step], answers: Sequence[Answer]) -> bool:
    """Return whether a reply has no record, though its node is one that calls a model."""
    replying = [line[answer.state] for answer in answers if not answer.call]
    calling = {step.nodes for step in line if step.calls}
    if not calling:
        return bool(replying)
    return any(step.nodes in calling and not step.calls for step in replying)
