"""A conversation in which the agent forgot, as a memory test.

The turn that needed a fact becomes the probe, and all that was said before it becomes the lines.
What was said later is left out, since the user may have given the fact again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..analysis.audit.losses import Loss, audit_thread
from ..analysis.audit.ranking import rank
from ..analysis.fields import mentioned_in
from ..analysis.matching import MAX_FACT_CHARS
from ..analysis.probes import Probe
from ..analysis.requests import answers_of
from ..analysis.trace import follow
from ..approvals import APPROVE, REJECT, RESUME
from ..policies.spec import parse_policy
from ..workspace.columns.as_scenario import Turns, shares_store, turns_as_scenario, turns_of
from ..workspace.columns.withheld import withheld
from ..workspace.columns.workbench import Column, Workbench
from ..workspace.database.ledger import Turn
from ..workspace.scenarios.files import Scenario
from ..workspace.turns.workspace import Workspace
from .evidence import line_of, was_sent


@dataclass(frozen=True, slots=True)
class SavedTest:
    probe: Probe
    scenario: Scenario


def forgetting_as_test(
    workspace: Workspace, workbench: Workbench, column: Column
) -> SavedTest | None:
    """Return a test that fails as this column's agent did, or `None` if no call shows that."""
    memory = workspace.memory(column.memory)
    turns = {turn.number: turn for turn in memory.ledger.turns(column.thread)}
    # A scenario can hold neither another program's checkpoints nor the name of a Python file.
    has_file = parse_policy(column.policy, allow_files=True).has_file
    if not turns or has_file or memory.has_foreign_steps(column.thread):
        return None
    line = line_of(memory, column.thread)
    answers = {answer.turn: answer for answer in answers_of(line)}
    for number, texts in _suspected(workspace, column, turns[max(turns)]):
        turn = turns.get(number)
        if turn is None or workbench.speaker_of(turn, column) is not column:
            continue
        before = _up_to(workspace, workbench, column, turn)
        said = [
            earlier.text
            for key, its_turns in before.items()
            if workbench.column(key).effective_user_id == column.effective_user_id
            for earlier in its_turns
        ]
        # A fact that this user never had is rightly not sent.
        lacked = [
            text
            for text in texts
            if was_sent(answers.get(number), text) is False
            and (mentioned_in(said, text) or follow(text, line).entered)
        ]
        if lacked:
            return _with_probe(turns_as_scenario(workspace, workbench, before), column, lacked)
    return None


def _suspected(
    workspace: Workspace, column: Column, last: Turn
) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield a turn's number with the texts that it may have lacked, the best evidence first."""
    memory = workspace.memory(column.memory)
    losses: Sequence[Loss] = ()
    if memory.checkpoints:
        losses = audit_thread(memory.history(), column.thread).losses
    asked_for: dict[int, list[str]] = {}
    for loss in losses:
        for number, value in loss.asked_for:
            asked_for.setdefault(number, []).append(value)
    yield from sorted(asked_for.items(), reverse=True)

    yield last.number, column.watch
    steps = memory.steps(column.thread, last)
    if unanswered := withheld(workspace, column.memory, column.thread, last, steps):
        # A message of the full length has been cut, perhaps inside a word.
        yield last.number, [text for text in unanswered.needed if len(text) < MAX_FACT_CHARS]
    if from_user := [loss for loss in losses if loss.from_user]:
        worst = min(from_user, key=lambda loss: rank(column.thread, loss))
        yield last.number, worst.values[:1]


def _up_to(workspace: Workspace, workbench: Workbench, column: Column, last: Turn) -> Turns:
    """Return the turns up to that one, of the columns that may have had a part in it."""
    chosen = {}
    for key, turns in turns_of(workspace, workbench).items():
        other = workbench.column(key)
        started = [turn for turn in turns if turn.status != "queued"]
        is_same_user = column.may_use_store and other.effective_user_id == column.effective_user_id
        shares = shares_store(workspace, column) and shares_store(workspace, other)
        if other.thread == column.thread:
            chosen[key] = [turn for turn in started if turn.number <= last.number]
        elif other.store == column.store and (is_same_user or shares):
            chosen[key] = [turn for turn in started if turn.id < last.id]
    return chosen


def _with_probe(scenario: Scenario, column: Column, expect: Sequence[str]) -> SavedTest:
    """Turn the last line of the column's user into the scenario's only probe."""
    for user in scenario.users:
        user.probes = []
    asker = next(u for u in scenario.users if (u.name, u.thread) == (column.name, column.thread))
    ask = asker.lines.pop()
    while asker.lines and ask.strip().lower() in (APPROVE, REJECT, RESUME):
        ask = asker.lines.pop()
    probe = Probe(ask, tuple(dict.fromkeys(expect)))
    asker.probes = [probe]
    return SavedTest(probe, scenario)
