"""What became of a scenario's lines: which turns said them, and what those turns show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ...analysis.matching import mentions
from ...analysis.trace import Trace
from ...analysis.validity import Violation, violations
from ...analysis.window.bars import Bar, summary_cost, tokens_sent
from ...analysis.window.meter import Meter
from ...checkpoints.reader import History
from ...middleware.values import Message
from ...problems import Problem
from ...values import ModelCall, Step
from ..database.ledger import Turn
from ..scenarios.files import built_in
from ..turns.turns import reply_of
from ..turns.workspace import Workspace
from .view import trace_facts
from .workbench import Column, Workbench


@dataclass(frozen=True, slots=True)
class ScriptedLine:
    position: int
    """The index of its round in `Workbench.rounds`."""
    column: Column
    text: str


@dataclass(frozen=True, slots=True)
class Progress:
    turns: list[Turn]
    due: list[ScriptedLine]
    """The lines that playing the workbench up to its position would leave in this thread."""
    played: dict[int, ScriptedLine]
    """Those lines by the turn that said each. The other turns are not from the scenario."""

    @property
    def is_whole(self) -> bool:
        """True if every line that is due has been said in this thread."""
        if len(self.played) == len(self.due):
            return True
        # A turn that fails before its first checkpoint gives its number to the next one.
        last = self.turns[-1] if self.turns else None
        is_unstarted = last is not None and last.status == "failed" and last.head == last.base
        return is_unstarted and self.due[-1] in self.played.values()


def progress(workspace: Workspace, workbench: Workbench, column: Column) -> Progress:
    due = _due_lines(workbench, column)
    turns = workspace.memory(column.memory).ledger.turns(column.thread)
    texts = [line.text for line in due]
    played = {}
    start = 0
    for turn in turns:
        if turn.scripted and turn.text in texts[start:]:
            index = texts.index(turn.text, start)
            played[turn.number] = due[index]
            start = index + 1
    return Progress(turns, due, played)


def _due_lines(workbench: Workbench, column: Column) -> list[ScriptedLine]:
    due = []
    for position, round_ in enumerate(workbench.rounds[: workbench.position]):
        if round_ is not None:
            for speaker in workbench.speakers(round_):
                if speaker.thread == column.thread:
                    due.append(ScriptedLine(position, speaker, speaker.lines[round_]))
        elif column.memory != "sqlite":
            due.clear()  # The restart emptied this memory.
    return due


def moments(workspace: Workspace, workbench: Workbench) -> list[tuple[int, ...]]:
    """Return every column's newest turn at each moment so far. 0 stands for no turn.

    If a restart emptied a column, the moments before the restart are left out.
    """
    # For each time, the turn that each column reached then, by the column's index.
    events: dict[tuple[int, int], dict[int, int]] = {}
    for index, column in enumerate(workbench.columns):
        thread = progress(workspace, workbench, column)
        for number, time in _times(thread, workbench.position).items():
            events.setdefault(time, {})[index] = number
    restart = emptied_at(workbench)
    if restart is not None:
        events.setdefault((restart, 0), {})

    found = []
    newest = dict.fromkeys(range(len(workbench.columns)), 0)
    for position, order in sorted(events):
        newest |= events[position, order]
        if restart is None or position >= restart:
            found.append(tuple(newest.values()))
    return found


def _times(thread: Progress, end: int) -> dict[int, tuple[int, int]]:
    """Give each turn's number a time: a position in the scenario, and an order within that."""
    # A typed turn has no position, so it goes just before the thread's next scripted turn.
    scripted = thread.played.items()
    times = {}
    previous, order = None, 0
    for turn in thread.turns:
        position = next((line.position for number, line in scripted if number >= turn.number), end)
        if turn.number not in thread.played:
            position -= 1
        if position == previous:
            order += 1
        else:
            order = 0 if turn.number in thread.played else 1
        times[turn.number] = (position, order)
        previous = position
    return times


def emptied_at(workbench: Workbench) -> int | None:
    """Return the position of a restart that has been played and has emptied a column's memory."""
    if workbench.has_restarted and any(column.memory != "sqlite" for column in workbench.columns):
        return workbench.rounds.index(None)
    return None


@dataclass(frozen=True, slots=True)
class Outcome:
    """One user's part of a built-in scenario. The lessons draw their verdicts from this."""

    name: str
    thread: str
    facts: list[str]
    """What the scenario watches for this user."""
    turns: list[Turn]
    steps: list[list[Step]]
    """The steps of each of those turns."""
    thread_turns: list[Turn]
    """The thread's turns up to the last of those, whoever spoke."""
    history: History
    was_interrupted: bool
    """True if a line from outside the scenario came before that last turn."""

    @property
    def replies(self) -> list[str]:
        return [reply.text if reply else "" for reply in map(reply_of, self.steps)]

    @property
    def stored(self) -> list[int]:
        """The number of messages after each turn."""
        return [len(steps[-1].after) if steps else 0 for steps in self.steps]

    @property
    def calls(self) -> list[ModelCall]:
        return [call for step in self._all_steps for call in step.calls or ()]

    @property
    def unanswered(self) -> list[tuple[int, Problem | None]]:
        """Each unanswered turn's number, and why it failed. A cut-off turn has no cause."""
        return [
            (turn.number, Problem.from_data(turn.problem) if turn.problem else None)
            for turn in self.turns
            if turn.status != "answered"
        ]

    @property
    def failure(self) -> tuple[int, Problem] | None:
        """The number and the cause of the first turn that failed."""
        return next(((turn, problem) for turn, problem in self.unanswered if problem), None)

    @property
    def violations(self) -> list[Violation]:
        requests = [call.sent for call in self.calls if call.purpose == "reply"]
        # No checkpoint follows a rejected call, but the one before it holds what was sent.
        for steps in self.steps:
            if steps and "model" in steps[-1].next_nodes:
                requests.append(steps[-1].after)
        return [violation for sent in requests for violation in violations(sent)]

    @property
    def bars(self) -> list[list[Bar]]:
        """The calls of each turn."""
        meter = Meter()
        return [meter.add_steps(steps) for steps in self.steps]

    @property
    def totals(self) -> list[int]:
        """The tokens paid for by the end of each turn."""
        return list(accumulate(tokens_sent(bars) + summary_cost(bars) for bars in self.bars))

    @property
    def first_cut(self) -> Step | None:
        return next((step for step in self._all_steps if len(step.after) < len(step.before)), None)

    def answered_with(self, fact: str, turn: int = -1) -> bool:
        """Return True if the reply at that index mentions the fact."""
        replies = self.replies[turn:]
        return bool(replies) and mentions(replies[0], fact)

    def last_sent(self, fact: str) -> bool:
        """Return True if the last call was sent the fact, whatever the model made of it."""
        calls = self.calls
        return bool(calls) and _holds(calls[-1].sent, fact)

    def trace(self, fact: str) -> Trace:
        # The watched facts are traced together, so that the thread is read only once.
        return trace_facts(self.history, self.thread, [fact, *self.facts], self.thread_turns)[fact]

    def holding(self, fact: str) -> tuple[int, int]:
        """Return the number of steps whose checkpoints hold the fact, and the number of steps."""
        steps = self._all_steps
        return len([step for step in steps if _holds(step.after, fact)]), len(steps)

    @property
    def _all_steps(self) -> list[Step]:
        return [step for steps in self.steps for step in steps]


def _holds(messages: Sequence[Message], fact: str) -> bool:
    return any(mentions(message.full_text, fact) for message in messages)


def outcomes(workspace: Workspace, workbench: Workbench) -> list[Outcome] | None:
    """Return an outcome for each scenario user, or None if a user or a line is missing."""
    found = []
    for origin, user in enumerate(built_in(workbench.source or "", workbench.language).users):
        column = next((column for column in workbench.columns if column.origin == origin), None)
        if column is None:
            return None
        thread = progress(workspace, workbench, column)
        own = [number for number, line in thread.played.items() if line.column is column]
        if not own or not thread.is_whole:
            return None
        memory = workspace.memory(column.memory)
        history = memory.history()
        turns = [turn for turn in thread.turns if turn.number <= own[-1]]
        own_turns = [turn for turn in turns if turn.number in own]
        found.append(
            Outcome(
                name=column.name,
                thread=column.thread,
                facts=user.watch,
                turns=own_turns,
                steps=[memory.steps(column.thread, turn, history) for turn in own_turns],
                thread_turns=turns,
                history=history,
                was_interrupted=any(turn.number not in thread.played for turn in turns),
            )
        )
    return found


def payback_turn(plain: Outcome, summarized: Outcome) -> int | None:
    """Return the turn from which the summarizing thread's running total stays the lower one."""
    payback = None
    totals = zip(plain.totals, summarized.totals, strict=False)
    for turn, (plain_total, summarized_total) in enumerate(totals, start=1):
        if summarized_total >= plain_total:
            payback = None
        elif payback is None:
            payback = turn
    return payback
