"""One run of the ticket graph. Like a turn, it runs in the background, since a model can hang."""

import threading
from dataclasses import replace

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from ...checkpoints.reader import History
from ...models.failures import explain
from ...models.providers import ModelChoice
from ...problems import Problem
from ...sandbox.faults import CodeProblem
from ...values import Step
from ...workspace.turns.agent import ModelFactory
from ...workspace.turns.queue import ACTIVE_RUNNERS, Runner, running_limit_problem
from .script import Script
from .ticket import Ticket
from .wording import wording

_THREAD = "ticket"


class TicketRun:
    """Making one starts the run. Its steps can be read while it goes on."""

    def __init__(self, ticket: Ticket, model: ModelChoice, model_for: ModelFactory) -> None:
        self.problem: Problem | None = None
        self.printed: list[str] = []
        """What each call of the student's node printed, a failed call included."""
        own = ticket.own_in_graph
        self.script = self._plain_script = Script(ticket, model)
        try:
            if own:
                self.script = Script(ticket, model, own.for_card(ticket.language))
        except CodeProblem as problem:
            # Code that cannot even be a node leaves the graph as it was.
            self.problem = problem
        self.own = self.script.own
        self._saver = InMemorySaver()
        self._runner = Runner()
        self._ended = threading.Event()
        if refusal := running_limit_problem():
            self.problem = refusal
            self._ended.set()
            return
        ACTIVE_RUNNERS.add(self._runner)
        arguments = (ticket, model, model_for)
        threading.Thread(target=self._run, args=arguments, name="ticket", daemon=True).start()

    @property
    def whole_script(self) -> str:
        """A program that runs, so it leaves out a student's node that was refused or failed."""
        return (self._plain_script if isinstance(self.problem, CodeProblem) else self.script).text

    @property
    def steps(self) -> list[Step]:
        return [self._with_own_field(step) for step in History(self._saver).steps(_THREAD)]

    def own_calls(self, steps: list[Step]) -> list[tuple[int, str]]:
        """Return the positions of the steps that the student's node made, with what it printed."""
        name = self.own.name if self.own else None
        positions = [index for index, step in enumerate(steps) if name in step.nodes]
        return list(zip(positions, self.printed, strict=False))

    def wait(self, seconds: float) -> bool:
        """Wait for the run's end. Return False if it is still going after that time."""
        return self._ended.wait(seconds)

    def stop(self) -> None:
        """End the run. A call that is under way is left to finish, and its answer is dropped."""
        if not self._ended.is_set():
            self.problem = Problem("The run was stopped before its end.")
            self._runner.stop.request()
            self.wait(1)  # The run that replaces this one may need its place within the limit.

    def _run(self, ticket: Ticket, model: ModelChoice, model_for: ModelFactory) -> None:
        stop = self._runner.stop
        config: RunnableConfig = {"configurable": {"thread_id": _THREAD}}
        card = {wording(ticket.language)["request"]: ticket.request}
        try:
            chat_model = None if model.is_offline else model_for(model)
            graph = self.script.build(chat_model, self.printed.append)
            graph.checkpointer = stop.guard_saver(self._saver)
            stop.run(lambda: graph.invoke(card, config, durability="sync"))
        except CodeProblem as problem:
            self.problem = self.problem or problem
        except Exception as error:
            self.problem = self.problem or explain(error, model)
        finally:
            ACTIVE_RUNNERS.discard(self._runner)
            self._ended.set()

    def _with_own_field(self, step: Step) -> Step:
        """Move the step's messages to the student's field.

        The ticket has no messages, but the reader takes any list of `{"role": ...}` items for them.
        """
        if not (self.own and step.after):
            return step
        before = {**step.fields_before, self.own.field: list(step.before) or None}
        after = {**step.fields_after, self.own.field: list(step.after)}
        return replace(step, before=(), after=(), fields_before=before, fields_after=after)
