"""Reasoning under every policy: Claude's blocks, Gemini's signatures and OpenAI's items."""

import asyncio
import json

import pytest
from click.testing import CliRunner
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from tests.models.provider_apis import APIS
from tests.workspace.turns.chat import ASK_NAME, ASK_ORDER, NAME, new_visitor, say
from threadglass.agent.analysis.validity import violations
from threadglass.agent.cli.main import main
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.middleware.messages import to_message
from threadglass.agent.middleware.thinking import bound
from threadglass.agent.models.providers import build_model
from threadglass.agent.policies.build import build_middleware
from threadglass.agent.policies.spec import parse_policy

LINES = [NAME, ASK_ORDER, ASK_ORDER, ASK_NAME, ASK_ORDER]
POLICIES = [
    "trim",
    "naive-trim",
    "summarize:messages=6,keep=2",
    "clear-tools:keep=1",
    "pin:tokens=30",
    "recall:messages=7",
    "recall:tokens=150",
    "clear-tools:keep=1+trim:messages=11+pin:tokens=150",
]
CONFIG = {"configurable": {"thread_id": "anna-1"}}


def own_agent(providers, middleware):
    model = build_model(providers.choice("anthropic"), local=True)
    if isinstance(middleware, str):
        middleware = build_middleware(parse_policy(middleware), model)
    return create_agent(model, DEMO_TOOLS, middleware=middleware, checkpointer=InMemorySaver())


def thinking_sent(providers):
    return [len(APIS["anthropic"].seals(body)) for body in providers.bodies]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("policy", POLICIES)
def test_every_provider_accepts_what_each_policy_sends(providers, api, policy):
    home, choice = new_visitor().home, providers.choice(api)
    for line in LINES:
        assert say(home, line, model=choice, policy=policy).problem is None


@pytest.mark.parametrize("policy", POLICIES)
def test_the_middleware_needs_nothing_else_in_an_agent_of_ones_own(providers, policy):
    agent = own_agent(providers, policy)
    for line in LINES[:3]:
        agent.invoke({"messages": line}, CONFIG)

    async def go_on():
        for line in LINES[3:]:
            await agent.ainvoke({"messages": line}, CONFIG)

    asyncio.run(go_on())
    assert not providers.rejections
    assert any(thinking_sent(providers))


def test_the_server_rejects_what_langchains_own_editor_sends(providers):
    edit = ClearToolUsesEdit(trigger=0, keep=1)
    agent = own_agent(providers, [ContextEditingMiddleware(edits=[edit])])
    with pytest.raises(Exception, match="bound to a different conversation"):
        for line in LINES:
            agent.invoke({"messages": line}, CONFIG)


def test_a_policy_may_change_midway(providers):
    home, choice = new_visitor().home, providers.choice("anthropic")
    cleared = "clear-tools:keep=1"
    for policy in [
        "none",
        cleared,
        cleared,
        "none",
        cleared,
        "none",
        "trim",
        "none",
        "pin:tokens=100",
    ]:
        assert say(home, ASK_ORDER, model=choice, policy=policy).problem is None


def test_thinking_that_still_holds_is_sent_back(providers):
    home, choice = new_visitor().home, providers.choice("anthropic")
    say(home, NAME, ASK_ORDER, ASK_ORDER, ASK_NAME, model=choice, policy="clear-tools:keep=1")
    # The fifth call clears the first result, which the third and fourth replies followed.
    assert thinking_sent(providers) == [0, 1, 2, 3, 2, 3]


def test_the_validity_check_agrees_with_the_server(providers):
    model, history = build_model(providers.choice("anthropic"), local=True), []
    for _ in range(3):
        history.append(HumanMessage(NAME))
        history.append(bound(model.invoke(history), history))
    history.append(history[0])

    def bare(message):
        return message.model_copy(update={"content": message.text})

    edited = history[2].model_copy(update={"content": "Other words."})
    for sent, is_valid in [
        (history, True),
        ([history[0], bare(history[1]), *history[2:]], True),
        ([*history[:5], bare(history[5]), history[6]], True),
        ([*history[:3], bare(history[3]), *history[4:]], False),
        ([*history[:2], edited, *history[3:]], False),
        (history[2:], False),
    ]:
        rules = {violation.rule for violation in violations(list(map(to_message, sent)))}
        assert rules == (set() if is_valid else {"stale_thinking"})
        if is_valid:
            model.invoke(sent)
        else:
            with pytest.raises(Exception, match="bound to a different conversation"):
                model.invoke(sent)


def test_compare_counts_stale_thinking_as_invalid(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from langchain.agents.middleware import wrap_model_call\n"
        "@wrap_model_call\n"
        "def window(request, handler):\n"
        "    return handler(request.override(messages=request.messages[-3:]))\n"
    )
    chat = []
    for number in range(4):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": f"s{number}"}
        chat.append({"role": "user", "content": f"Line {number}."})
        chat.append({"role": "assistant", "content": [thought, {"type": "text", "text": "Ok."}]})
    (file := tmp_path / "chat.json").write_text(json.dumps({"messages": chat}))
    policies = ["none", "trim:messages=3", f"{tmp_path}/mine.py:window"]
    flags = [part for policy in policies for part in ("--policy", policy)]
    result = CliRunner().invoke(main, ["compare", str(file), *flags, "--json"])
    assert [json.loads(line)["invalid"] for line in result.stdout.splitlines()] == [0, 0, 2]
