"""The real OpenAI client, inside a real agent, against a server on loopback."""

import os

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from tests.models.fake_provider import USAGE_OVERHEAD, FakeProvider
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.models.failures import explain
from threadglass.agent.models.providers import ModelChoice, build_model

KEY = "typed-0123456789-wxyz"
CALL = AIMessage("", tool_calls=[{"id": "a", "name": "order_status", "args": {"order_id": "7"}}])
RESULT = ToolMessage("{}", tool_call_id="a")
HELLO = HumanMessage("Hello")

both_ways = pytest.mark.parametrize("streaming", [True, False], ids=["streamed", "whole"])


@pytest.fixture
def provider():
    with FakeProvider() as running:
        yield running


class Chat:
    def __init__(self, url, *, name="openai:gpt-6-luna", tools=DEMO_TOOLS, **options):
        self.choice = ModelChoice(name, KEY, url)
        model = build_model(self.choice, local=True, **{"max_retries": 0} | options)
        model.temperature = 0
        self.agent = create_agent(model, tools, checkpointer=InMemorySaver())

    def say(self, messages, *, streaming=True, thread="anna"):
        config = {"configurable": {"thread_id": thread}}
        mode = "messages" if streaming else "updates"
        self.events = list(self.agent.stream({"messages": messages}, config, stream_mode=mode))
        return self.agent.get_state(config).values["messages"][-1]

    def failure(self, messages="Hello", **options):
        with pytest.raises(Exception) as raised:
            self.say(messages, **options)
        return str(explain(raised.value, self.choice))


@both_ways
def test_memory_tools_and_usage(provider, streaming):
    chat = Chat(provider.url)
    chat.say("My name is Anna.", streaming=streaming)
    assert "2087" in chat.say("Where are orders 1042 and 2087?", streaming=streaming).text
    reply = chat.say("What is my name?", streaming=streaming)

    last = provider.requests[-1]
    assert reply.text == "Your name is Anna."
    assert [m["role"] for m in last.messages].count("tool") == 2
    assert (last.key, last.body["stream"]) == (KEY, streaming)
    assert reply.usage_metadata["input_tokens"] == count_tokens(last.messages) + USAGE_OVERHEAD
    assert (len(chat.events) > 3) == streaming


@both_ways
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("401", "rejected the API key"),
        ("404", "has no model openai:gpt-6-luna"),
        ("429", "rate limit or quota"),
        ("500", "The provider failed"),
        ("cut", "was cut off"),
        ("drop", "was cut off"),
    ],
)
def test_a_fault_is_named_and_the_turn_resumes(provider, streaming, fault, expected):
    chat = Chat(provider.url)
    provider.fail(fault)
    text = chat.failure("I'm Anna. Who am I?", streaming=streaming)
    assert expected in text
    assert "wxyz" not in text
    resumed = chat.agent.invoke(None, {"configurable": {"thread_id": "anna"}})
    assert [m.text for m in resumed["messages"]] == ["I'm Anna. Who am I?", "Your name is Anna."]


@both_ways
def test_timeout(provider, streaming):
    provider.fail("timeout")
    assert "did not answer in time" in Chat(provider.url, timeout=0.2).failure(streaming=streaming)


def test_a_stream_that_stalls_times_out(provider):
    provider.delay = 5
    assert "did not answer in time" in Chat(provider.url, timeout=0.2).failure()


def test_one_retry_outlasts_one_rate_limit(provider):
    provider.fail(429)
    assert Chat(provider.url, max_retries=1).say("I'm Anna").text == "Got it."
    assert len(provider.requests) == 2


def test_an_empty_reply(provider, caplog):
    provider.fail("empty")
    assert Chat(provider.url).failure() == "The model's reply was empty."
    # `checks.py` knows the logger of LangChain's callbacks by its name, which may change.
    assert [record.name for record in caplog.records if record.levelname == "WARNING"] == []


def test_a_server_that_has_stopped():
    with FakeProvider() as provider:
        chat = Chat(provider.url)
    assert "could not be reached" in chat.failure()


@both_ways
def test_overflow(provider, streaming):
    provider.context_window = 10
    assert "context window" in Chat(provider.url).failure("word " * 20, streaming=streaming)


@pytest.mark.parametrize(
    "history",
    [[RESULT, HELLO], [HELLO, CALL], [CALL, HELLO, RESULT], [HELLO, CALL, RESULT, RESULT]],
    ids=["orphan", "unanswered", "interrupted", "duplicate"],
)
def test_a_broken_history_is_rejected(provider, history):
    choice = ModelChoice("openai:any", base_url=provider.url)
    with pytest.raises(Exception, match="400") as raised:
        build_model(choice, local=True).invoke(history)
    assert "rejected the request" in str(explain(raised.value, choice))


@pytest.mark.skipif(
    not os.environ.get("THREADGLASS_TEST_MODEL_URL"),
    reason="optional: set THREADGLASS_TEST_MODEL_URL to a local model server",
)
def test_a_real_model_remembers_within_a_thread_only():
    name = os.environ.get("THREADGLASS_TEST_MODEL", "smol")
    url = os.environ["THREADGLASS_TEST_MODEL_URL"]
    provider = os.environ.get("THREADGLASS_TEST_MODEL_PROVIDER", "openai")
    chat = Chat(url, name=f"{provider}:{name}", tools=(), timeout=180)
    chat.say("My order number is 1042. Please remember it.")
    remembered = chat.say("What is my order number?")
    stranger = chat.say("What is my order number?", thread="boris")
    assert "1042" in remembered.text
    assert "1042" not in stranger.text
    assert remembered.usage_metadata["input_tokens"] > stranger.usage_metadata["input_tokens"]
