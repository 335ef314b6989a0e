"""The runner on graphs and hooks that are not ours."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.graph import StateGraph, add_messages

from tests.policies.chats import lookup, prompts, texts
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    NAME,
    reply,
    say,
    stored,
    submit,
    view,
)
from threadglass.agent.analysis.window.bars import summary_cost, tokens_sent
from threadglass.agent.middleware.tokens import count_tokens, tool_tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.workspace.turns.agent import Agent

HOOKS = """
import asyncio, sys
from langchain.agents.middleware import after_model, before_model, wrap_model_call, wrap_tool_call
from langchain.messages import AIMessage
from threadglass.agent import OfflineChatModel

@before_model
async def shout(state, runtime):
    await asyncio.sleep(0)
    last = state["messages"][-1]
    return {"messages": [last.model_copy(update={"content": last.text.upper()})]}

@wrap_model_call
async def outer(request, handler):
    return await handler(request.override(system_prompt="Outer."))

@wrap_model_call
def between(request, handler):
    return handler(request.override(system_prompt=request.system_prompt + " Between."))

@wrap_model_call
async def inner(request, handler):
    return await handler(request.override(system_prompt=request.system_prompt + " Inner."))

@wrap_tool_call
async def shorten(request, handler):
    return (await handler(request)).model_copy(update={"content": "short"})

mixed = [shout, outer, between, inner, shorten]

@before_model(can_jump_to=["end"])
async def jump(state, runtime):
    return {"jump_to": "end", "messages": [AIMessage("Closed.")]}

@after_model
async def leaves(state, runtime):
    sys.exit(3)

@before_model
def guard(state, runtime):
    OfflineChatModel().invoke("Is this safe?")
"""


class Dialogue(TypedDict):
    chat: Annotated[list, add_messages]


def answer(state):
    return {"chat": OfflineChatModel().invoke(state["chat"])}


async def answer_later(state):
    await asyncio.sleep(0)
    return {"chat": await OfflineChatModel().ainvoke(state["chat"])}


def graph_of(node):
    return StateGraph(Dialogue).add_node("talk", node).set_entry_point("talk").compile()


@dataclass
class Theirs(Agent):
    compiled: Any

    def __str__(self):
        return "theirs"

    def graph(self, choice, model_for):
        return self.compiled


@pytest.fixture
def hooks(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    return lambda name: f"{tmp_path / 'hooks.py'}:{name}"


@pytest.mark.parametrize("node", [answer, answer_later])
def test_a_graph_with_its_own_node_and_field(workspace, node):
    say(workspace, NAME, ASK_NAME, agent=Theirs(graph_of(node)))
    step = view(workspace).steps[-1]
    assert (step.nodes, reply(workspace), step.calls[0].purpose) == (("talk",), ANSWER, "reply")
    assert tokens_sent(view(workspace).bars[-1:]) == count_tokens(step.before)


def test_an_async_node_in_a_subgraph(sqlite_workspace):
    say(sqlite_workspace, NAME, ASK_NAME, agent=Theirs(graph_of(graph_of(answer_later))))
    assert reply(sqlite_workspace) == ANSWER


def test_sync_and_async_hooks_run_in_one_chain(sqlite_workspace, hooks):
    assert say(sqlite_workspace, ASK_ORDER, policy=hooks("mixed")).status == "answered"
    expected = ["Outer. Between. Inner.", ASK_ORDER.upper(), "", "SHORT"]
    assert [m.text for m in view(sqlite_workspace).steps[-1].calls[0].sent] == expected
    chat = lookup("find", {}, "found")
    replayed = texts(prompts(chat, hooks("mixed"))[-1])
    assert (replayed[0], replayed[-1]) == (expected[0], "SHORT")


def test_an_async_hook_can_jump_and_its_exit_ends_only_its_turn(sqlite_workspace, hooks):
    assert "SystemExit" in str(submit(sqlite_workspace, NAME, policy=hooks("leaves")).problem)
    say(sqlite_workspace, NAME, policy=hooks("jump"))
    assert stored(sqlite_workspace)[-1].text == "Closed."


def test_a_hooks_own_call_is_neither_a_summary_nor_a_reply(sqlite_workspace, hooks):
    say(sqlite_workspace, NAME, policy=hooks("guard"))
    shown = view(sqlite_workspace, facts=["Anna"])
    calls = [call for step in shown.steps for call in step.calls or ()]
    assert [call.purpose for call in calls] == ["other", "reply"]
    sent = sum(count_tokens(call.sent) + tool_tokens(call.tools) for call in calls)
    assert (tokens_sent(shown.bars), summary_cost(shown.bars)) == (sent, 0)
    assert shown.traces["Anna"].loss is None
