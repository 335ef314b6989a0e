"""Facts that were lost beside a thread's line: on another branch, or in a subagent."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import TypedDict

import pytest
from langchain.agents.middleware import before_model
from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState
from langgraph.types import interrupt

from tests.analysis.noted_graphs import FOUND, RESEARCH, Recipe
from tests.checkpoints.graphs import Model, agent, chain, on, say
from tests.checkpoints.other_agents import ASKED, TOLD, play
from tests.cli.commands import fields, rows, run
from threadglass.agent import CallRecorder

VERDICT = "status reason turn node sent"


def audited(path):
    return [fields(row, "reason turn values asked") for row in rows("audit", path)]


def start_over(graph, *texts):
    """Say each text from the same checkpoint, as an app does that keeps a snapshot's config."""
    say(graph, "Hello.")
    kept = graph.get_state(on()).config
    for text in texts:
        graph.invoke({"messages": text}, kept)


@pytest.mark.parametrize(
    ("told", "asked"), [(TOLD, ASKED), ("Мой шкафчик 7731.", "Где мой шкафчик?")]
)
def test_a_stale_config_abandons_each_turn(saver, path, told, asked):
    start_over(agent(saver), told, "It rains.", asked)
    (row,) = rows("trace", path, "7731")
    assert fields(row, VERDICT) == ("lost", "abandoned_branch", 2, "__start__", None)
    assert row["entered"] == 2
    assert audited(path) == [("abandoned_branch", 2, ["7731"], True)]


@pytest.mark.parametrize(
    "texts",
    [
        [TOLD, "Never mind."],
        [TOLD, "My locker is 7732. Which locker is mine?"],
        ["Where is my order 7731?", "Where is my order 7732?"],
        ["Where is my order 7731?", "Where is my order 7731?"],
    ],
)
def test_an_edit_is_no_alarm(saver, path, texts):
    start_over(agent(saver), *texts)
    assert run("audit", path, "--fail-on-loss").exit_code == 0


def test_an_edit_through_update_state_is_named(saver, path):
    say(graph := agent(saver), "Hello.")
    kept = graph.get_state(on()).config
    say(graph, TOLD)
    graph.update_state(kept, {"messages": [HumanMessage("Never mind.")]})
    assert fields(rows("trace", path, "7731")[0], "reason node") == (
        "abandoned_branch",
        "update_state",
    )
    assert audited(path) == []
    say(graph, ASKED)
    assert [reason for reason, *_ in audited(path)] == ["abandoned_branch"]


def test_runs_that_start_together_are_an_alarm_unasked(saver, path):
    both = Barrier(2, timeout=30)

    @before_model
    def meet(state, runtime):
        both.wait()

    say(agent(saver), "Hello.")
    graph = agent(saver, meet)
    head = graph.get_state(on()).config
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda text: graph.invoke({"messages": text}, head), [TOLD, "Order 1042."]))
    left = "1042" if "7731" in graph.get_state(on()).values["messages"][2].text else "7731"
    assert fields(rows("trace", path, left)[0], "status reason") == ("lost", "abandoned_branch")
    assert audited(path) == [("abandoned_branch", 2, [left], False)]


def test_and_so_is_a_run_that_comes_and_goes_during_another(saver, path):
    @before_model
    def wait_for_another_run(state, runtime):
        with ThreadPoolExecutor() as pool:
            pool.submit(say, agent(saver), TOLD).result()

    say(agent(saver, wait_for_another_run), "Hello.", durability="sync")
    assert [(row["reason"], row["values"]) for row in rows("audit", path)] == [
        ("abandoned_branch", ["7731"])
    ]


def researcher(saver, path, *, reports=False, checkpoints=True):
    recipe = Recipe(None, None, 1, reports, checkpoints, None, is_nested=False)
    return recipe.graph().copy({"checkpointer": saver}).with_config(callbacks=[CallRecorder(path)])


@pytest.mark.parametrize("checkpoints", [True, False])
def test_what_a_subagent_keeps_to_itself_is_lost_once_it_is_asked_for(saver, path, checkpoints):
    say(graph := researcher(saver, path, checkpoints=checkpoints), RESEARCH)
    assert audited(path) == []
    say(graph, "What is the refund reference?")
    (row,) = rows("trace", path, FOUND)
    assert fields(row, VERDICT) == ("lost", "not_handed_over", 1, "tools", False)
    assert row["subgraph"].startswith("tools:")
    assert audited(path) == [("not_handed_over", 1, [FOUND], True)]


def test_what_a_subagent_reports_is_kept(saver, path):
    say(researcher(saver, path, reports=True), RESEARCH, "What is the refund reference?")
    assert fields(rows("trace", path, FOUND)[0], VERDICT) == ("present", None, None, None, True)
    assert audited(path) == []


def test_each_call_says_whether_it_had_the_fact(saver, path):
    say(researcher(saver, path), TOLD, RESEARCH)
    (row,) = rows("trace", path, "7731")
    marks = [(c["turn"], c["node"], bool(c["subgraph"]), c["had"]) for c in row["calls"]]
    main, inner = (2, "model", False, True), (2, "model", True, False)
    assert marks == [(1, "model", False, True), main, inner, inner, main]
    assert fields(row, "status sent") == ("present", True)
    assert "2 of 5 calls lacked it" in run("trace", path, "7731").stdout


def find(state):
    return {"notes": "Locker 7731."}


class Notes(MessagesState):
    notes: str


def test_a_paused_subagent_has_lost_nothing_yet(saver, path):
    inner = chain(None, Notes, find=find, ask=lambda _: interrupt("Go on?"))
    say(chain(saver, inner=inner), ASKED)
    assert fields(rows("trace", path, "7731")[0], "status reason") == ("summarized", None)
    assert audited(path) == []


def test_a_subgraph_with_a_memory_of_its_own_still_holds_it(saver, path):
    inner = chain(True, Notes, find=find)

    def answer(state):
        return {"messages": [Model().invoke(state["messages"])]}

    play(chain(saver, inner=inner, answer=answer), [ASKED], CallRecorder(path))
    (row,) = rows("trace", path, "7731")
    assert fields(row, "status reason sent") == ("hidden", "not_handed_over", False)


class Request(TypedDict):
    topic: str


def test_a_conversation_that_lives_in_a_subgraph_is_traced_there(saver, path):
    inner = agent(None)

    def chat(state):
        inner.invoke({"messages": TOLD})

    chain(saver, Request, chat=chat).invoke({"topic": "lockers"}, on())
    assert fields(rows("trace", path, "7731")[0], "status reason") == ("present", None)
