"""What happened to a user's scripted lines, measured from the checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...analysis.matching import mentions
from ...analysis.trace import Trace, follow
from ...analysis.validity import Violation, violations
from ...middleware.values import Message
from ...problems import Problem
from ...values import ModelCall, Step
from ..database.ledger import Turn
from ..scenarios.files import built_in
from ..turns.turns import reply_of
from ..turns.workspace import Workspace
from .progress import progress
from .workbench import Workbench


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
    thread_steps: list[Step]
    """The thread's steps up to the last of those turns, whoever spoke."""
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
    def totals(self) -> list[int]:
        return [turn.tokens_so_far for turn in self.turns]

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
        return follow(fact, self.thread_steps)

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
        steps = {turn.number: memory.steps(column.thread, turn, history) for turn in turns}
        found.append(
            Outcome(
                name=column.name,
                thread=column.thread,
                facts=user.watch,
                turns=[turn for turn in turns if turn.number in own],
                steps=[steps[number] for number in own],
                thread_steps=[step for of_turn in steps.values() for step in of_turn],
                was_interrupted=not steps.keys() <= thread.played.keys(),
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
