"""One run of the ticket graph. It works in the background, since a model can hang."""

import threading
from collections.abc import Callable
from functools import partial

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from ...history.reader import History
from ...models.failures import explain
from ...models.providers import ModelChoice
from ...problems import Problem
from ...values import Step
from ..demo_agent import Graph
from .graph import build_ticket_graph
from .ticket import Ticket
from .wording import Language

_THREAD = "ticket"


class TicketRun:
    def __init__(
        self,
        ticket: Ticket,
        language: Language,
        model: ModelChoice,
        model_for: Callable[[ModelChoice], BaseChatModel],
    ) -> None:
        self.problem: Problem | None = None
        self._saver = InMemorySaver()
        self._ended = threading.Event()
        self._ending = threading.Lock()

        def build() -> Graph:
            return build_ticket_graph(
                None if model.is_offline else model_for(model),
                language=language,
                reducer=ticket.reducer,
                raw_documents=ticket.raw_documents,
                checkpointer=self._saver,
            )

        work = partial(self._work, build, ticket.request, model)
        threading.Thread(target=work, name="ticket", daemon=True).start()

    @property
    def steps(self) -> list[Step]:
        return History(self._saver).steps(_THREAD)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended by then."""
        return self._ended.wait(seconds)

    def stop(self) -> None:
        """A call that is under way is left to end by itself, and its answer is dropped."""
        self._end(Problem("The run was stopped before its end."))

    def _end(self, problem: Problem | None) -> None:
        with self._ending:
            if not self._ended.is_set():
                self.problem = problem
                self._ended.set()

    def _work(self, build: Callable[[], Graph], request: str, model: ModelChoice) -> None:
        config: RunnableConfig = {"configurable": {"thread_id": _THREAD}}
        try:
            for _ in build().stream({"zayavka": request}, config, durability="sync"):
                if self._ended.is_set():
                    return
        except Exception as error:
            self._end(explain(error, model))
        else:
            self._end(None)
