from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

import threadglass_middleware
from tests.middleware.agents import FILLER, turns
from tests.middleware.dev_server import dev_server
from tests.middleware.test_recorder import call_count

GRAPHS = """
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from tests.middleware.agents import Listener, text
from threadglass_middleware import *


class Echo(Listener):
    def _generate(self, messages, *args, **kwargs):
        self.replies = [AIMessage(f"{len(messages)} {text(messages)}")]
        return super()._generate(messages)


recall = create_agent(Echo(), middleware=[RecallMiddleware(tokens=300)])
pin = create_agent(Echo(), middleware=[PinFactsMiddleware(tokens=100)])
trim = create_agent(Echo(), middleware=[TrimMiddleware(tokens=100)])


async def answer(state):
    sent = RecallMiddleware(tokens=count_tokens(state["messages"]) // 3).shorten(state["messages"])
    return {"messages": [Echo().invoke(sent)]}


async def by_hand():
    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    return graph.with_config(callbacks=[CallRecorder("by_hand.db")])


recorded = recall.with_config(callbacks=[CallRecorder("recorded.db")])
"""
NAMES = ["recall", "pin", "trim", "by_hand", "recorded"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    roots = [Path(__file__).parents[2], Path(threadglass_middleware.__file__).parents[1]]
    with (
        dev_server(folder, GRAPHS, NAMES, roots) as url,
        get_sync_client(url=url, api_key=None) as client,
    ):
        yield client, folder


@pytest.mark.parametrize("name", NAMES)
def test_the_first_message_is_answered(served, name):
    client, folder = served
    history = [(m.type, m.text) for m in turns("My dog is Rex.", *FILLER)]
    said = {"messages": [*history, ("user", "Who is my dog?")]}
    state = client.runs.wait(client.threads.create()["thread_id"], name, input=said)
    count, _, sent = state["messages"][-1]["content"].partition(" ")
    assert int(count) < 30
    assert ("Rex" in sent) == (name != "trim")
    if name in ("by_hand", "recorded"):
        assert call_count(folder / f"{name}.db") == 1
