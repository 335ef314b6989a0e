"""What happened to a user's scripted lines, measured from the checkpoints."""

from dataclasses import dataclass

from ...analysis.matching import mentions
from ...analysis.trace import Trace, follow
from ...analysis.validity import Violation, violations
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
    name: str
    thread: str
    facts: list[str]
    """What the scenario watches for this user."""
    turns: list[Turn]
    steps: list[list[Step]]
    """Of each turn."""
    thread_steps: list[Step]
    """Up to the last of those turns, whoever spoke."""
    was_interrupted: bool
    """Whether a line from outside the scenario came before that last turn."""

    @property
    def replies(self) -> list[str]:
        return [reply.text if (reply := reply_of(steps)) else "" for steps in self.steps]

    @property
    def stored(self) -> list[int]:
        """The number of messages after each turn."""
        return [len(steps[-1].after) if steps else 0 for steps in self.steps]

    @property
    def calls(self) -> list[ModelCall]:
        return [call for step in self._all_steps for call in step.calls or ()]

    @property
    def unanswered(self) -> list[tuple[int, Problem | None]]:
        """Each such turn, and why it failed. One that was cut off has no cause."""
        return [
            (turn.number, Problem.from_data(turn.problem) if turn.problem else None)
            for turn in self.turns
            if turn.status != "answered"
        ]

    @property
    def failure(self) -> tuple[int, Problem] | None:
        """The first, with its turn."""
        return next(((turn, problem) for turn, problem in self.unanswered if problem), None)

    @property
    def violations(self) -> list[Violation]:
        requests = [call.sent for call in self.calls if call.purpose == "reply"]
        # No checkpoint follows a rejected call, but the one before it holds what was sent.
        for steps in self.steps:
            requests += [step.after for step in steps[-1:] if "model" in step.next_nodes]
        return [violation for sent in requests for violation in violations(sent)]

    @property
    def totals(self) -> list[int]:
        return [turn.tokens_so_far for turn in self.turns]

    @property
    def first_cut(self) -> Step | None:
        return next((step for step in self._all_steps if len(step.after) < len(step.before)), None)

    def answered_with(self, fact: str, turn: int = -1) -> bool:
        return any(mentions(reply, fact) for reply in self.replies[turn:][:1])

    def last_sent(self, fact: str) -> bool:
        """Whether the last call was sent it, whatever the model made of that."""
        return any(mentions(m.full_text, fact) for call in self.calls[-1:] for m in call.sent)

    def trace(self, fact: str) -> Trace:
        return follow(fact, self.thread_steps)

    def holding(self, fact: str) -> tuple[int, int]:
        """How many steps' checkpoints hold it, of how many."""
        steps = self._all_steps
        return sum(any(mentions(m.full_text, fact) for m in s.after) for s in steps), len(steps)

    @property
    def _all_steps(self) -> list[Step]:
        return [step for steps in self.steps for step in steps]


def outcomes(workspace: Workspace, workbench: Workbench) -> list[Outcome] | None:
    """One for each of the built-in scenario's users, unless a user or a line is missing."""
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
    """The turn from which the summarizing thread's running total stays below the other's."""
    totals = list(zip(plain.totals, summarized.totals, strict=False))
    behind = max((turn for turn, (a, b) in enumerate(totals, 1) if b >= a), default=0)
    return behind + 1 if behind < len(totals) else None
