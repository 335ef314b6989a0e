"""Node names, against what LangGraph's `updates` stream said while the graph ran."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.checkpoints.graphs import Hooks, agent, chain, keep_three, on, reply, say, texts
from threadglass.agent.checkpoints.reader import History, branch, tips


def streamed(graph, *inputs, config=None):
    """The nodes that ran before each checkpoint, by namespace and checkpoint."""
    ran, found = {}, {}
    for given in inputs:
        given = {"messages": [("user", given)]} if isinstance(given, str) else given
        modes = ["updates", "checkpoints"]
        for path, mode, event in graph.stream(
            given, config or on(), stream_mode=modes, subgraphs=True, durability="sync"
        ):
            if mode == "updates":
                ran.setdefault(path, set()).update(n for n in event if not n.startswith("__"))
            elif nodes := ran.pop(path, None):
                address = event["config"]["configurable"]
                found[address["checkpoint_ns"], address["checkpoint_id"]] = nodes
    assert found
    return found


def read(saver):
    history = History(saver)
    return {
        (namespace, step.checkpoint): set(step.nodes)
        for namespace in ("", *history.subgraphs("t"))
        for step in history.steps("t", namespace)
        if step.nodes not in (("__start__",), ("update_state",), ())
    }


def test_an_agent_with_every_hook_and_repeated_and_parallel_tools(saver):
    expected = streamed(agent(saver, Hooks()), "hello", "tools 1 1 3", "tools 2")
    assert read(saver) == expected
    assert list(expected.values()).count({"tools"}) == 4


def test_parallel_nodes_a_join_send_and_command(saver):
    def route(state):
        return Command(goto=["left", Send("worker", {}), Send("worker", {})], update=reply(state))

    builder = StateGraph(MessagesState).add_node(route).add_edge(START, "route")
    for name in ("left", "worker", "a", "b", "slow", "join"):
        builder.add_node(name, lambda _, name=name: {"messages": [AIMessage(name)]})
    builder.add_edge("left", "a").add_edge("left", "b").add_edge("b", "slow")
    builder.add_edge(["a", "slow"], "join").add_edge("join", END)
    expected = streamed(builder.compile(checkpointer=saver), "one", "two")
    assert read(saver) == expected
    both = next(step for step in History(saver).steps("t") if set(step.nodes) == {"a", "b"})
    assert {write.node: texts(write.value) for write in both.returned} == {"a": ["a"], "b": ["b"]}


def test_a_node_that_loops_and_a_deferred_one(saver):
    builder = StateGraph(MessagesState).add_node("loop", reply).add_node("last", reply, defer=True)
    builder.add_edge(START, "loop").add_edge(START, "last")
    builder.add_conditional_edges("loop", lambda s: "loop" if len(s["messages"]) < 4 else END)
    expected = streamed(builder.compile(checkpointer=saver), "go")
    assert read(saver) == expected


def test_an_interrupt_is_pending_until_it_is_resumed(saver):
    graph = chain(saver, first=reply, ask=lambda _: {"messages": [interrupt("Refund $5?")]})
    expected = streamed(graph, "go")
    last = History(saver).steps("t")[-1]
    assert (last.next_nodes, last.interrupts) == (("ask",), ("Refund $5?",))
    expected |= streamed(graph, Command(resume="yes"))
    assert read(saver) == expected
    last = History(saver).steps("t")[-1]
    assert (last.turn, last.next_nodes, last.interrupts) == (1, (), ())


def test_an_approved_tool_call(saver):
    graph = agent(saver, HumanInTheLoopMiddleware({"look": True}))
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    expected = streamed(graph, "tools 1", approval, "thanks")
    assert read(saver) == expected


def test_a_new_message_abandons_queued_tools(saver):
    expected = streamed(agent(saver, interrupt_before=["tools"]), "tools 2", "never mind")
    assert read(saver) == expected
    assert not any("tools" in nodes for nodes in expected.values())


def test_update_state_is_a_step_of_the_same_turn(saver):
    graph = agent(saver)
    say(graph, "one")
    first = graph.get_state(on()).values["messages"][0]
    graph.update_state(on(), {"messages": [first.model_copy(update={"content": "edited"})]})
    step = History(saver).steps("t")[-1]
    assert (step.nodes, step.turn, texts(step.after)) == (("update_state",), 1, ["edited", "ok"])
    assert [texts(write.value) for write in step.returned] == [["edited"]]


def test_time_travel_makes_branches(saver):
    graph = agent(saver, keep_three)
    expected = streamed(graph, "one", "two")
    past = [state for state in graph.get_state_history(on()) if state.next == ("model",)][-1]
    expected |= streamed(graph, None, config=past.config)
    edit = graph.update_state(past.config, {"messages": [("user", "other")]})
    expected |= streamed(graph, None, config=edit)
    expected |= streamed(graph, "three")
    assert read(saver) == expected
    steps = History(saver).steps("t")
    assert [(tip.turn, texts(tip.after)[-2]) for tip in tips(steps)] == [
        (2, "three"),
        (1, "one"),
        (2, "two"),
    ]
    newest = branch(steps)
    assert not any("two" in texts(step.after) for step in newest)
    # What `model` wrote on the first branch is not the edit's work.
    (edited,) = (step for step in newest if step.nodes == ("update_state",))
    assert not any("ok" in texts(write.value) for write in edited.returned)


def test_subgraphs(saver):
    graph = chain(saver, outer=chain(None, inner=agent(None, Hooks())), after=reply)
    expected = streamed(graph, "tools 2", "again")
    assert read(saver) == expected
    assert len(History(saver).subgraphs("t")) == 4


# With `exit`, only a subgraph run that was interrupted is stored.
@pytest.mark.parametrize(("durability", "turns"), [("sync", [{1}, {2}, {3}]), ("exit", [{3}])])
def test_a_subgraph_s_steps_are_in_the_turns_of_its_thread(saver, durability, turns):
    inner = chain(None, ask=lambda s: interrupt("?") if len(s["messages"]) > 4 else reply(s))
    say(chain(saver, inner=inner), "one", "two", "three", durability=durability)
    history = History(saver)
    runs = [history.steps("t", namespace) for namespace in history.subgraphs("t")]
    assert [{step.turn for step in steps} for steps in runs] == turns


def test_turns_are_counted_when_only_the_end_of_each_is_stored(saver):
    say(agent(saver), "one", "tools 1", "three", durability="exit")
    steps = History(saver).steps("t")
    assert [(step.turn, len(step.after)) for step in steps] == [(1, 2), (2, 6), (3, 8)]


@pytest.mark.parametrize("saver", ["sqlite", "postgres"], indirect=True)
def test_pruned_history_starts_at_the_oldest_checkpoint_left(saver):
    say(agent(saver), "one", "two", "three")
    history = History(saver)
    oldest = history.steps("t")[2].checkpoint
    saver.conn.execute(f"DELETE FROM checkpoints WHERE checkpoint_id < '{oldest}'")
    assert [(step.turn, step.nodes, len(step.after)) for step in history.steps("t")] == [
        (1, (), 3),
        (1, ("model",), 4),
        (2, ("__start__",), 5),
        (2, ("model",), 6),
    ]


def test_steps_between_agree_with_the_whole_thread(saver):
    say(agent(saver, keep_three), "one", "two", "three")
    history = History(saver)
    steps = history.steps("t")
    assert history.steps_between("t", None, steps[2].checkpoint, turn=0) == steps[:3]
    assert history.steps_between("t", steps[2].checkpoint, history.head("t"), turn=1) == steps[3:]
