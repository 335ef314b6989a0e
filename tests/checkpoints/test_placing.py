"""Each recorded call belongs to one step, and says where it was made."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import ormsgpack
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ContextEditingMiddleware
from langchain.agents.middleware.context_editing import ClearToolUsesEdit
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from tests.checkpoints.graphs import Model, agent, alter, chain, on, read_file, reply, say
from threadglass.agent import CallRecorder, PinFactsMiddleware, RecallMiddleware
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.reader import branch
from threadglass.agent.middleware.recorder.table import TABLE


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.db"


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver


def recorded(graph, path):
    return graph.with_config(callbacks=[CallRecorder(path)])


def answer(state):
    return {"messages": [Model().invoke(state["messages"])]}


def answer_or_fail(state):
    update = answer(state)
    if state["messages"][-1].text == "fail":
        raise ConnectionError
    return update


def calls_of(steps):
    return [call for step in steps for call in (*(step.calls or ()), *step.unfinished_calls)]


def placed(path):
    """Return the steps with calls, having checked that every stretch of every branch agrees."""
    steps = read_file(path)
    ids = [call.id for call in calls_of(steps)]
    assert len(ids) == len(set(ids))
    with open_database(str(path)) as history:
        for tip in steps:
            line = branch(steps, tip.checkpoint)
            assert history.steps_between("t", None, tip.checkpoint, turn=0) == line
            for at, base in enumerate(line, 1):
                found = history.steps_between("t", base.checkpoint, tip.checkpoint, turn=base.turn)
                assert [(step.calls, step.unfinished_calls) for step in found] == [
                    (step.calls, step.unfinished_calls) for step in line[at:]
                ]
    return [step for step in steps if calls_of([step])]


def counts(path):
    return [(s.nodes, len(s.calls or ()), len(s.unfinished_calls)) for s in placed(path)]


@pytest.mark.parametrize("then", [(), ("next",)])
def test_a_failed_turns_call_is_unfinished(saver, path, then):
    graph = recorded(chain(saver, answer=answer_or_fail), path)
    with pytest.raises(ConnectionError):
        say(graph, "fail")
    say(graph, *then)
    assert counts(path) == [(("__start__",), 0, 1), *[(("answer",), 1, 0)] * len(then)]
    [call] = placed(path)[0].unfinished_calls
    assert (call.node, call.subgraph, call.purpose) == ("answer", "", "reply")


def test_tries_before_a_retry_stay_with_the_step(saver, path):
    tries = iter([ConnectionError(), None])

    def flaky(state):
        update = answer(state)
        if error := next(tries):
            raise error
        return update

    builder = StateGraph(MessagesState).add_node(flaky, retry_policy=RetryPolicy(0, jitter=False))
    say(recorded(builder.add_edge(START, "flaky").compile(saver), path), "hi")
    assert counts(path) == [(("flaky",), 2, 0)]


def test_a_replay_and_an_edit_take_only_their_own_calls(saver, path):
    graph = recorded(chain(saver, answer=answer), path)
    say(graph, "one")
    before_answer = next(state for state in graph.get_state_history(on()) if state.next).config
    graph.invoke(None, before_answer)
    graph.invoke(None, graph.update_state(before_answer, {"messages": [("user", "two")]}))
    assert counts(path) == [(("answer",), 1, 0)] * 3
    assert [step.calls[0].reply.id == step.after[-1].id for step in placed(path)] == [True] * 3


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_overlapping_runs_are_told_apart(saver, path, durability):
    both = threading.Barrier(2)

    def together(state):
        update = answer(state)
        both.wait(30)
        return update

    graph = recorded(chain(saver, answer=together), path)
    say(graph, "one", interrupt_before=["answer"])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: graph.invoke(None, on(), durability=durability), range(2)))
    assert [[call.reply.id for call in step.calls] for step in placed(path)] == [
        [step.after[-1].id] for step in placed(path)
    ]
    assert len(placed(path)) == 2


def test_only_the_ends_of_turns_are_stored(saver, path):
    graph = recorded(chain(saver, first=answer, second=answer_or_fail), path)
    say(graph, "tools 0", "two", durability="exit")
    assert [[call.node for call in step.calls] for step in placed(path)] == [
        ["first", "second"]
    ] * 2


def with_subagent(saver, path, checkpointer=None, after=lambda: None):
    subagent = agent(checkpointer)

    def look(n: int) -> str:
        """Ask the subagent."""
        subagent.invoke({"messages": [("user", "brief")]})
        after()
        return "found"

    return recorded(create_agent(Model(), [look], checkpointer=saver), path)


@pytest.mark.parametrize("checkpointer", [None, False, True])
def test_a_subagents_call_names_its_graph(saver, path, checkpointer):
    say(with_subagent(saver, path, checkpointer), "tools 1")
    first, inner, last = calls_of(placed(path))
    assert first.id < inner.id < last.id
    assert [call.node for call in (first, inner, last)] == ["model"] * 3
    assert (first.subgraph, inner.subgraph.partition(":")[0]) == ("", "tools")
    with open_database(str(path)) as history:
        own = calls_of(history.steps("t", inner.subgraph))
    assert [call.id for call in own] == ([] if checkpointer is False else [inner.id])


def test_a_paused_subagents_call_is_not_the_answer(saver, path):
    graph = with_subagent(saver, path, False, after=lambda: interrupt("Sure?"))
    say(graph, "tools 1")
    assert [call.purpose for call in placed(path)[-1].unfinished_calls] == ["other"]
    graph.invoke(Command(resume=True), on())
    assert counts(path) == [(("model",), 1, 0), (("tools",), 2, 0), (("model",), 1, 0)]


def test_a_replay_from_inside_a_subgraph_files_no_later_call_there(saver, path):
    graph = recorded(chain(saver, inner=chain(None, quiet=reply), outer=answer), path)
    say(graph, "one")
    with open_database(str(path)) as history:
        [namespace] = history.subgraphs("t")
    inside = {"configurable": {"thread_id": "t", "checkpoint_ns": namespace}}
    graph.invoke(None, next(s for s in graph.get_state_history(inside) if s.next).config)
    assert len(calls_of(placed(path))) == 2
    with open_database(str(path)) as history:
        assert calls_of(history.steps("t", namespace)) == []


@pytest.mark.parametrize(("checkpointer", "graph"), [(None, "tools"), (False, "?")])
def test_what_an_earlier_release_left_out_is_derived(saver, path, checkpointer, graph):
    say(with_subagent(saver, path, checkpointer), "tools 1")
    ids = [call.id for call in calls_of(read_file(path))]
    for name, content in alter(path, f"SELECT name, content FROM {TABLE} WHERE length(name) > 8"):
        record = ormsgpack.unpackb(content)
        old = {key: record[key] for key in ("purpose", "model", "usage", "sent", "reply", "tools")}
        alter(path, f"UPDATE {TABLE} SET content = ? WHERE name = ?", ormsgpack.packb(old), name)
    calls = calls_of(placed(path))
    assert [call.id for call in calls] == ids
    assert [(call.node, call.subgraph.partition(":")[0]) for call in calls] == [
        ("model", ""),
        (None, graph),
        ("model", ""),
    ]


def test_records_of_format_1_have_ids():
    calls = calls_of(
        read_file(Path(__file__).parents[1] / "workspace/database/recorder-format-1.db")
    )
    assert [call.id for call in calls] == sorted({call.id for call in calls})
    # That file has only the end of each turn, so no step tells the node.
    assert {(call.node, call.subgraph) for call in calls} == {(None, "")}


@pytest.mark.parametrize("damaged", ["length(name) > 8", "length(name) = 8"])
def test_a_record_that_cannot_be_read_is_said(saver, path, damaged):
    graph = recorded(agent(saver), path)
    say(graph, "one")
    assert not any(step.has_unreadable_calls for step in read_file(path))
    alter(path, f"UPDATE {TABLE} SET content = x'c1' WHERE {damaged}")
    assert [(step.calls, step.has_unreadable_calls) for step in read_file(path)] == [
        (None, False),
        (None, True),
    ]


def test_a_damaged_page_costs_only_its_own_records(saver, path):
    say(recorded(agent(saver), path), *(f"turn {n}" for n in range(60)))
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM INTO ?", (str(copy := path.with_name("copy.db")),))
    content = bytearray(copy.read_bytes())
    pages = [at for at in range(0, len(content), 4096) if b"selected_by" in content[at : at + 4096]]
    leaves = [at for at in pages if content[at] == 0x0A]
    content[leaves[1] : leaves[1] + 4096] = bytes(4096)
    copy.write_bytes(content)
    steps = read_file(copy)
    assert any(step.has_unreadable_calls for step in steps)
    assert len(steps) == 120


def test_another_runs_records_are_no_evidence(saver, path):
    say(agent(saver), "one")
    other = path.with_name("other.db")
    with SqliteSaver.from_conn_string(str(other)) as others:
        say(recorded(agent(others), other), "one")
    with open_database(str(path), calls=str(other)) as history:
        steps = history.steps("t")
        assert (history.has_named_calls, history.records_store) == (True, False)
    assert calls_of(steps) == []
    assert steps[-1].has_unreadable_calls


@pytest.mark.parametrize("name", ["recall", "pin"])
def test_a_selector_is_named_on_every_call_that_it_chose(saver, path, name):
    selector = RecallMiddleware(messages=2) if name == "recall" else PinFactsMiddleware(tokens=5)
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)])
    say(recorded(agent(saver, selector, clearing), path), "order 1042", "tools 1", "Which order?")
    assert [call.selected_by for call in calls_of(read_file(path))] == [name] * 4


def test_a_selection_is_not_taken_for_other_calls(saver, path):
    recall, inner = RecallMiddleware(messages=6), agent(False)

    def plain(state):
        sent = recall.shorten(state["messages"])
        Model().invoke("Which topic?")
        inner.invoke({"messages": sent})
        return {"messages": [Model().invoke([("system", "Be brief."), *sent])]}

    def chained(state):
        return {"messages": [(RunnableLambda(recall.shorten) | Model()).invoke(state["messages"])]}

    say(recorded(chain(saver, plain=plain, next=answer, chained=chained), path), "order 1042")
    selectors = [call.selected_by for call in calls_of(read_file(path))]
    assert selectors == [None, None, "recall", None, "recall"]
