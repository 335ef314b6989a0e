"""Agents of deepagents and langmem, and one that clears tool results. Each forgets 7731."""

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import MessagesState
from langmem.short_term import SummarizationNode

from tests.checkpoints.graphs import Model, chain, on

TOLD, ASKED = "My locker is 7731.", "Which locker is mine?"


class Summarizing(Model):
    summary: str = "They talked about nothing much."

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self.summary if len(messages) == 1 else "ok"
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])


class Condensed(MessagesState):
    context: dict
    summarized_messages: list


def deep(saver, **summary):
    model = Summarizing(profile={"max_input_tokens": 20_000}, **summary)
    return create_deep_agent(model, checkpointer=saver), [TOLD, *["blah " * 5_000] * 3, ASKED]


def langmem(saver, summary="They talked about nothing much."):
    condense = SummarizationNode(
        model=FakeListChatModel(responses=[summary]),
        max_tokens=200,
        max_tokens_before_summary=100,
        max_summary_tokens=40,
    )

    def answer(state):
        return {
            "messages": [FakeListChatModel(responses=["ok"]).invoke(state["summarized_messages"])]
        }

    graph = chain(saver, Condensed, condense=condense, answer=answer)
    return graph, [TOLD, *["blah " * 40] * 2, ASKED]


def clearing(saver):
    def look(n: int) -> str:
        """Look something up."""
        return "Locker: 7731" if n == 0 else "nothing"

    clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])
    return create_agent(Model(), [look], middleware=[clear], checkpointer=saver), ["tools 2", ASKED]


def play(graph, lines, *callbacks, thread="t", **options):
    for line in lines:
        graph.invoke(
            {"messages": [("user", line)]}, on(thread) | {"callbacks": [*callbacks]}, **options
        )
