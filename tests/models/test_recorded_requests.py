"""What each real client sends and reports reaches `steps --json`, from a user's own agent."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel, Field

from tests.cli.commands import rows
from tests.models.provider_apis import APIS, CACHED, READ, TOOL
from tests.workspace.turns.chat import ASK_ORDER, NAME, new_visitor, say, view
from threadglass.agent import CallRecorder
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.middleware.tokens import tool_tokens
from threadglass.agent.models.providers import ModelChoice, build_model

every_api = pytest.mark.parametrize("api", APIS)
CITY = "The city that the parcel goes to."


class Address(BaseModel):
    city: str = Field(description=CITY)


@pytest.fixture
def calls_of(tmp_path):
    """Run an agent's turn, and return its calls as the command gives them."""
    path = tmp_path / "a.db"
    config = {"configurable": {"thread_id": "anna"}, "callbacks": [CallRecorder(path)]}

    async def run_async(graph, said, mode):
        async with AsyncSqliteSaver.from_conn_string(str(path)) as graph.checkpointer:
            return [event async for event in graph.astream(said, config, stream_mode=mode)]

    def calls_of(graph, text=NAME, mode="values", *, is_async=False):
        said = {"messages": text}
        if is_async:
            asyncio.run(run_async(graph, said, mode))
        else:
            with SqliteSaver.from_conn_string(str(path)) as graph.checkpointer:
                list(graph.stream(said, config, stream_mode=mode))
        steps = rows("steps", path, "--thread", "anna")
        return [call for step in steps for call in step["calls"] or ()]

    return calls_of


def graph_calling(model):
    def answer(state):
        model.invoke(state["messages"])

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()


@every_api
@pytest.mark.parametrize("mode", ["values", "messages"], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_the_tools_the_usage_and_the_limit(providers, calls_of, api, mode, is_async):
    model = build_model(providers.choice(api), local=True)
    model.profile = {"max_input_tokens": 5_000}
    calls = calls_of(create_agent(model, DEMO_TOOLS), ASK_ORDER, mode, is_async=is_async)
    assert len(calls) == 2
    for call, body in zip(calls, providers.bodies, strict=True):
        assert TOOL in json.dumps(call["tools"])
        # A client may respell a definition after the callback has seen it.
        assert call["tokens"]["tools"] == pytest.approx(tool_tokens(body["tools"]), rel=0.2)
        assert call["usage"]["input_tokens"] == READ
        assert call["cache_read"] == (None if api == "ollama" else CACHED)
        assert call["context_limit"] == (16_384 if api == "ollama" else 5_000)


@every_api
@pytest.mark.parametrize("way", ["agent", "model"])
def test_an_output_schema_counts_as_a_tool_definition(providers, calls_of, api, way):
    model = build_model(providers.choice(api), local=True)
    if way == "agent":
        graph = create_agent(model, response_format=ProviderStrategy(Address))
    else:
        graph = graph_calling(model.with_structured_output(Address, method="json_schema"))
    providers.coming.append({"text": '{"city": "Kazan"}'})
    (call,) = calls_of(graph)
    assert CITY in json.dumps(providers.bodies)
    (definition,) = call["tools"]
    assert definition["schema"]["properties"]["city"]["description"] == CITY
    assert call["tokens"]["tools"] == tool_tokens([definition])


@pytest.mark.parametrize(
    ("name", "bound", "limit"),
    [("gpt-4o", {}, 128_000), ("gpt-4o-of-my-own", {}, None), ("gpt-4o", {"model": "other"}, None)],
)
def test_a_limit_is_never_guessed_from_a_name(providers, calls_of, name, bound, limit):
    choice = ModelChoice(f"openai:{name}", "key", providers.choice("chat").base_url)
    (call,) = calls_of(graph_calling(build_model(choice, local=True).bind(**bound)))
    assert call["context_limit"] == limit


@pytest.mark.parametrize(("options", "limit"), [({"num_ctx": 700}, 700), ({"seed": 1}, None)])
def test_a_calls_options_replace_ollamas_own(providers, calls_of, options, limit):
    model = build_model(providers.choice("ollama"), local=True)
    (call,) = calls_of(graph_calling(model.bind(options=options)))
    assert call["context_limit"] == limit
    assert providers.bodies[0]["options"].get("num_ctx") == limit


def test_a_column_knows_the_offline_models_window():
    home = new_visitor().home
    say(home, NAME, model=ModelChoice(context_window=150))
    assert [bar.limit for bar in view(home).bars] == [150]


def test_a_column_knows_the_limit_of_an_async_graph(monkeypatch):
    monkeypatch.setattr("threadglass.agent.workspace.turns.running.is_async", lambda _graph: True)
    home = new_visitor().home
    say(home, NAME, model=ModelChoice(context_window=150))
    assert [bar.limit for bar in view(home).bars] == [150]
