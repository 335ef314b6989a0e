"""Runs that LangChain's own tracer writes for a real agent."""

import json
from unittest.mock import MagicMock

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, before_model
from langchain_core.language_models.fake_chat_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langchain_core.tracers.langchain import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver

from threadglass.agent import TrimMiddleware
from threadglass.agent.compare.transcripts.read import read_transcript

SAID = [
    ("system", "Be brief."),
    ("user", "I am Vera."),
    ("assistant", "Hello."),
    ("user", "Where is my parcel?"),
    ("assistant", "track({})"),
    ("tool", "In Ghent"),
    ("assistant", "It is in Ghent."),
    ("user", "Thanks."),
    ("assistant", "You are welcome."),
]


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@tool
def track():
    """Ask a subagent where the parcel is."""
    subagent = create_agent(FakeListChatModel(responses=["In Ghent"]))
    return subagent.invoke({"messages": [("user", "Find it.")]})["messages"][-1].text


@before_model
def router(state, runtime):
    FakeListChatModel(responses=["parcels"]).invoke([SystemMessage("Route."), *state["messages"]])


def summarizer():
    model = FakeListChatModel(responses=["Vera has asked about a parcel."])
    return SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 2))


def traced_runs(middleware):
    call = AIMessage("", tool_calls=[{"id": "c", "name": "track", "args": {}}])
    model = Model(messages=iter(["Hello.", call, "It is in Ghent.", "You are welcome."]))
    agent = create_agent(
        model,
        [track],
        system_prompt="Be brief.",
        middleware=middleware,
        checkpointer=InMemorySaver(),
    )
    runs = {}

    def save(**fields):
        written = json.loads(json.dumps(fields, default=as_json))
        run = runs.setdefault(written.get("id") or written["run_id"], {})
        run.update({name: value for name, value in written.items() if value is not None})

    client = MagicMock(create_run=save, update_run=lambda run_id, **rest: save(id=run_id, **rest))
    config = {"configurable": {"thread_id": "t"}, "callbacks": [LangChainTracer(client=client)]}
    for role, text in SAID:
        if role == "user":
            agent.invoke({"messages": [("user", text)]}, config)
    return list(runs.values())[::-1]


def as_json(value):
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


@pytest.mark.parametrize(
    "middleware",
    [[], [router], [summarizer()], [TrimMiddleware(messages=1)]],
    ids=["plain", "router", "summarizer", "trimmer"],
)
def test_whole_traces_and_model_calls_alone_give_what_was_said(middleware):
    runs = traced_runs(middleware)
    for export in (runs, [run for run in runs if run["run_type"] == "llm"]):
        [conversation] = read_transcript(json.dumps(export)).conversations
        assert [(m.role, m.full_text) for m in conversation.messages] == SAID
        assert conversation.name == "t"
