"""One run of the ticket graph. It is queued like a turn, since a model can hang."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from ... import settings
from ...checkpoints.reader import History
from ...models.failures import explain
from ...models.providers import ModelChoice
from ...problems import Problem
from ...sandbox.faults import CodeProblem
from ...values import Step
from ...workspace.turns.agent import Agent, Graph, ModelFactory
from ...workspace.turns.queue import Job, TurnQueue, running_turns
from ...workspace.turns.request import Request
from ..translated import Language
from .graph import build_ticket_graph
from .own_node import OwnNode
from .ticket import Ticket

_THREAD = "ticket"


@dataclass(frozen=True)
class _TicketAgent(Agent):
    ticket: Ticket
    language: Language
    own: OwnNode | None
    on_print: Callable[[str], object]

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        return build_ticket_graph(
            None if choice.is_offline else model_for(choice),
            language=self.language,
            reducer=self.ticket.reducer,
            raw_documents=self.ticket.raw_documents,
            own=self.own,
            on_print=self.on_print,
        )


class TicketRun:
    def __init__(
        self, ticket: Ticket, language: Language, model: ModelChoice, model_for: ModelFactory
    ) -> None:
        self.problem: Problem | None = None
        self.printed: list[str] = []
        """By each call of the student's node, a failed one included."""
        self.own = ticket.own_in_graph
        """The student's node. Code that does not even name one leaves the graph as it was."""
        try:
            self.own_name = self.own.name if self.own else None
        except CodeProblem as problem:
            self.own, self.own_name, self.problem = None, None, problem
        self._saver = InMemorySaver()
        self._queue = TurnQueue()

        def work(job: Job) -> None:
            config: RunnableConfig = {"configurable": {"thread_id": _THREAD}}
            try:
                graph = job.request.agent.graph(model, model_for)
                graph.checkpointer = job.stop.guard_saver(self._saver)
                card = {"zayavka": ticket.request}
                job.stop.run(lambda: graph.invoke(card, config, durability="sync"))
            except CodeProblem as problem:
                self.problem = self.problem or problem
            except Exception as error:
                self.problem = self.problem or explain(error, model)

        if running_turns() < (limit := settings.limits().running_turns):
            agent = _TicketAgent(ticket, language, self.own, self.printed.append)
            self._queue.put(Job(Request(_THREAD, ticket.request, agent)), work)
        else:
            self.problem = Problem(
                "The server is running its limit of {limit} turns. Try again.", limit=limit
            )

    @property
    def steps(self) -> list[Step]:
        return list(map(self._with_own_field, History(self._saver).steps(_THREAD)))

    def own_calls(self, steps: list[Step]) -> list[tuple[int, str]]:
        """The positions of the steps that the student's node made, with what each printed."""
        own = (at for at, step in enumerate(steps) if self.own_name in step.nodes)
        return list(zip(own, self.printed, strict=False))

    def wait(self, seconds: float) -> bool:
        """Whether it has ended by then."""
        return self._queue.wait(seconds)

    def stop(self) -> None:
        """A call that is under way is left to end by itself, and its answer is dropped."""
        if not self._queue.is_idle:
            self.problem = Problem("The run was stopped before its end.")
            self._queue.stop(_THREAD)
            self.wait(1)  # So that the run which replaces it can have its place.

    def _with_own_field(self, step: Step) -> Step:
        """The reader takes a list of items such as `{"role": "user", ...}` for the messages."""
        if not (self.own and step.after):
            return step
        before = {**step.fields_before, self.own.field: list(step.before) or None}
        after = {**step.fields_after, self.own.field: list(step.after)}
        return replace(step, before=(), after=(), fields_before=before, fields_after=after)
