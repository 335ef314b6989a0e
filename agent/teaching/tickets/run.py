"""One run of the ticket graph. It is queued like a turn, since a model can hang."""

from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from ... import settings
from ...history.reader import History
from ...models.failures import explain
from ...models.providers import ModelChoice
from ...problems import Problem
from ...run.agent import Agent, Graph, ModelFactory
from ...run.queue import Job, TurnQueue, running_turns
from ...run.request import Request
from ...values import Step
from ..translated import Language
from .graph import build_ticket_graph
from .ticket import Ticket

_THREAD = "ticket"


@dataclass(frozen=True)
class _TicketAgent(Agent):
    ticket: Ticket
    language: Language

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        return build_ticket_graph(
            None if choice.is_offline else model_for(choice),
            language=self.language,
            reducer=self.ticket.reducer,
            raw_documents=self.ticket.raw_documents,
        )


class TicketRun:
    def __init__(
        self, ticket: Ticket, language: Language, model: ModelChoice, model_for: ModelFactory
    ) -> None:
        self.problem: Problem | None = None
        self._saver = InMemorySaver()
        self._queue = TurnQueue()

        def work(job: Job) -> None:
            config: RunnableConfig = {"configurable": {"thread_id": _THREAD}}
            try:
                graph = job.request.agent.graph(model, model_for)
                graph.checkpointer = job.stop.guard_saver(self._saver)
                card = {"zayavka": ticket.request}
                job.stop.run(lambda: graph.invoke(card, config, durability="sync"))
            except Exception as error:
                self.problem = self.problem or explain(error, model)

        if running_turns() < (limit := settings.limits().running_turns):
            request = Request(_THREAD, ticket.request, _TicketAgent(ticket, language))
            self._queue.put(Job(request), work)
        else:
            self.problem = Problem(
                "The server is running its limit of {limit} turns. Try again.", limit=limit
            )

    @property
    def steps(self) -> list[Step]:
        return History(self._saver).steps(_THREAD)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended by then."""
        return self._queue.wait(seconds)

    def stop(self) -> None:
        """A call that is under way is left to end by itself, and its answer is dropped."""
        if not self._queue.is_idle:
            self.problem = Problem("The run was stopped before its end.")
            self._queue.stop(_THREAD)
            self.wait(1)  # So that the run which replaces it can have its place.
