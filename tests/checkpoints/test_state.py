"""Messages before and after, against LangGraph's own `get_state_history`."""

import operator
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage, convert_to_messages
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Overwrite, interrupt

from tests.checkpoints.graphs import agent, chain, keep_three, on, read_file, reply, say, texts
from threadglass.agent.checkpoints.decode import DataOnlySerializer
from threadglass.agent.checkpoints.diff import changes
from threadglass.agent.checkpoints.reader import History


def state_with(key, reducer, **others):
    return TypedDict("State", {key: Annotated[list, reducer], **others})


def delta(frequency=100):
    def add(messages, writes):
        return reduce(add_messages, writes, messages)

    return DeltaChannel(add, snapshot_frequency=frequency)


def assert_same_as_langgraph(graph, key="messages"):
    states = list(graph.get_state_history(on()))
    lists = {
        state.config["configurable"]["checkpoint_id"]: [
            message.text for message in convert_to_messages(state.values.get(key, []))
        ]
        for state in states
    }
    expected = {
        state.config["configurable"]["checkpoint_id"]: (
            lists.get(state.parent_config and state.parent_config["configurable"]["checkpoint_id"])
            or [],
            lists[state.config["configurable"]["checkpoint_id"]],
        )
        for state in states
        if state.metadata.get("source") != "input"
    }
    steps = History(graph.checkpointer).steps("t")
    assert {step.checkpoint: (texts(step.before), texts(step.after)) for step in steps} == expected
    assert any(step.after for step in steps)
    assert not any(step.unreadable for step in steps)
    # Only `durability="exit"` leaves the inputs unstored, and steps with them.
    has_inputs = any(state.metadata.get("source") == "input" for state in states)
    assert any(step.follows_gap for step in steps) != has_inputs
    return steps


def test_an_agent_that_trims(saver):
    graph = agent(saver, keep_three)
    say(graph, "one", "tools 1", "three", "four")
    assert_same_as_langgraph(graph)


def obey(state):
    first, last = state["messages"][0], state["messages"][-1]
    return {
        "messages": {
            "drop": [RemoveMessage(id=first.id)],
            "edit": [AIMessage("edited", id=first.id)],
            "drop and add": [RemoveMessage(id=first.id), AIMessage("back", id=first.id)],
            "clear": [AIMessage("gone"), RemoveMessage(id=REMOVE_ALL_MESSAGES), last],
            "overwrite": Overwrite([last]),
        }.get(last.text, [])
    }


@pytest.mark.parametrize(
    ("frequency", "durability"), [(100, "sync"), (3, "async"), (100, "exit"), (4, "exit")]
)
def test_a_delta_channel(saver, frequency, durability):
    graph = chain(saver, state_with("messages", delta(frequency)), obey=obey, reply=reply)
    lines = ("one", "two", "drop", "edit", "drop and add", "clear", "x", "overwrite", "y")
    say(graph, *lines, durability=durability)
    steps = assert_same_as_langgraph(graph)
    assert steps[-1].turn == len(lines)
    assert {node for step in steps for node in step.nodes} <= {
        "__start__",
        "obey",
        "reply",
        "update_state",
    }


@pytest.mark.parametrize("reducer", [add_messages, delta(100), delta(3)], ids=["ids", "delta", "3"])
def test_the_newest_step_is_right_or_left_out(saver, reducer):
    graph = chain(saver, state_with("messages", reducer), reply=reply)
    for line in ("one", "two", "three", "four"):
        say(graph, line)
        quick, whole = History(saver).newest_step("t"), History(saver).steps("t")[-1]
        assert quick or reducer is not add_messages
        assert not quick or (quick.before, quick.after) == (whole.before, whole.after)


def test_a_delta_channel_with_forks_edits_and_interrupts(saver):
    def ask(state):
        return {"messages": [interrupt("?")] if state["messages"][-1].text == "ask" else []}

    graph = chain(saver, state_with("messages", delta(4)), ask=ask, reply=reply)
    say(graph, "one", "ask")
    graph.invoke(Command(resume="yes"), on())
    graph.update_state(on(), {"messages": [("user", "edit")]})
    past = [state for state in graph.get_state_history(on()) if state.next == ("reply",)][-1]
    graph.invoke(None, past.config)
    graph.invoke(None, graph.update_state(past.config, {"messages": [("user", "other")]}))
    graph.invoke({"messages": [("user", "new input")]}, past.config)
    say(graph, "last")
    steps = assert_same_as_langgraph(graph)
    names = {node for step in steps for node in step.nodes}
    assert names == {"__start__", "ask", "reply", "update_state"}


def test_parallel_writes_to_a_delta_channel_keep_their_order(saver):
    builder = StateGraph(state_with("messages", delta()))
    for name in "dbeac":
        builder.add_node(name, lambda _, name=name: {"messages": name}).add_edge(START, name)
    graph = builder.compile(checkpointer=saver)
    say(graph, "one", "two")
    assert_same_as_langgraph(graph)


@pytest.mark.parametrize(
    "reducer", [add_messages, operator.add, delta()], ids=["ids", "plain", "delta"]
)
def test_a_list_under_another_key(saver, reducer):
    state = state_with("chat", reducer, tags=list)
    graph = chain(saver, state, answer=lambda _: {"chat": [("ai", "ok")], "tags": ["a", "b"]})
    for text in ("one", "two"):
        graph.invoke({"chat": [("user", text)]}, on())
    assert assert_same_as_langgraph(graph, "chat")[-1].fields_after == {"tags": ["a", "b"]}


@pytest.mark.parametrize(
    "shape", [lambda role, text: {"role": role, "content": text}, lambda role, text: (role, text)]
)
def test_messages_without_ids_keep_their_identity_when_equal_ones_are_trimmed(saver, shape):
    state = state_with("messages", lambda old, new: (old + new)[-4:])
    graph = chain(saver, state, answer=lambda _: {"messages": [shape("assistant", "ok")]})
    for text in ("one", "two", "three", "four"):
        graph.invoke({"messages": [shape("user", text)]}, on())
    steps = assert_same_as_langgraph(graph)
    for step in steps[4:]:
        removed, added = changes(step.before, step.after)
        assert (removed.kind, removed.message) == ("removed", step.before[0])
        assert (added.kind, added.message) == ("added", step.after[-1])


def test_a_graph_without_messages_shows_its_fields():
    saver = InMemorySaver()
    chain(saver, TypedDict("Sum", {"n": int}), add=lambda s: {"n": s["n"] + 1}).invoke(
        {"n": 1}, on()
    )
    step = History(saver).steps("t")[-1]
    assert (step.after, step.fields_before, step.fields_after) == ((), {"n": 1}, {"n": 2})


def test_long_lists_are_read_right_beside_a_field_that_copies_them():
    def copy(state):
        is_copied = state["messages"][-1].text == "copy"
        return {"backup": {"messages": state["messages"][:-1] if is_copied else []}}

    class State(TypedDict):
        backup: dict
        messages: Annotated[list, add_messages]

    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = chain(saver, State, copy=copy, obey=obey, reply=reply)
        for line in ("one", "copy", "two", "edit", "drop", "three", "clear", "four"):
            filler = [f"{line} {n}" for n in range(20)]
            graph.invoke({"messages": [*filler, line]}, on())
            say(graph, "a", "copy", "b")
        assert_same_as_langgraph(graph)


def test_a_message_is_not_decoded_again_at_every_checkpoint(monkeypatch):
    met, decode = [], DataOnlySerializer._from_object
    monkeypatch.setattr(DataOnlySerializer, "_from_object", lambda *a: met.append(1) or decode(*a))
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = chain(saver, reply=reply)
        graph.invoke({"messages": list(map(str, range(200)))}, on())
        say(graph, *"abcdefghij")
        history = History(saver)
        assert len(history.steps("t")[-1].after) == 221
    assert 221 <= len(met) < 2 * 221


def test_the_2024_layout(shared_data):
    steps = read_file(shared_data / "academy-2024.db", "1")
    (summary,) = (step for step in steps if step.nodes == ("summarize_conversation",))
    assert (len(summary.before), len(summary.after)) == (8, 2)
    assert summary.changed_fields == ["summary"]
    assert [message.role for message in summary.after] == ["user", "assistant"]
    assert {step.nodes for step in steps} == {("__start__",), ("conversation",), summary.nodes}
    assert {name for step in steps for name in step.fields_after} == {"summary"}
    assert not any(step.unreadable for step in steps)
