"""Fields that are a `DeltaChannel`, against LangGraph's own `get_state`."""

import operator
import pickle
import random
import tracemalloc
from functools import reduce
from itertools import pairwise
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from tests.checkpoints.graphs import Model, alter, chain, on, read_file, reply, say
from threadglass.agent.analysis.fields import mentioned_in
from threadglass.agent.checkpoints.external.state_file import state_file
from threadglass.agent.checkpoints.fields import guessed_fields
from threadglass.agent.checkpoints.reader import History, branch
from threadglass.agent.middleware.values import Message
from threadglass.agent.workspace.columns.foreign_thread import ForkPoint
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.workspace import Workspace


def delta(kind, reducer, frequency=100):
    def add(value, writes):
        return reduce(reducer, writes, value)

    return Annotated[kind, DeltaChannel(add, snapshot_frequency=frequency)]


def state_with(**fields):
    return TypedDict("State", {"messages": Annotated[list, add_messages], **fields})


def merge(files, write):
    return {path: file for path, file in (files | write).items() if file is not None}


def comparable(values):
    """LangGraph gives a field that nothing wrote to as empty, and the reader leaves it out."""

    def plain(item):
        return (item.id, item.text) if isinstance(item, Message | BaseMessage) else item

    return {
        name: list(map(plain, value)) if isinstance(value, list) else value
        for name, value in values.items()
        if value and name != "messages"
    }


def random_graph(saver, rng):
    """Two parallel nodes and a subgraph, each of which writes to some of the fields."""
    state = state_with(
        files=delta(dict, merge, rng.choice([2, 5, 100])),
        log=delta(list, operator.add, rng.choice([3, 100])),
        drafts=delta(list, add_messages, rng.choice([4, 100])),
        text=delta(str, operator.add, rng.choice([3, 100])),
        total=delta(int, operator.add, rng.choice([3, 100])),
    )

    def write(_state=None):
        word = f"w{rng.randrange(10**6)}"
        writes = {
            "files": {rng.choice("abc"): rng.choice([None, {"content": word * 200}])},
            "log": rng.choice([[], [word], [{"said": word}, word]]),
            "drafts": rng.choice([AIMessage(word, id=rng.choice("xyz")), [AIMessage("", id=word)]]),
            "text": f"{word}. ",
            "total": rng.randrange(9),
        }
        return {name: value for name, value in writes.items() if rng.random() < 0.4}

    def remove(state):
        removals = [RemoveMessage(id=draft.id) for draft in state["drafts"][:1]]
        return rng.choice(
            [
                {"drafts": removals},
                {"drafts": [RemoveMessage(id=REMOVE_ALL_MESSAGES), AIMessage("anew", id="x")]},
                {"log": Overwrite(["reset"]), "files": Overwrite({})},
                {},
                {},
            ]
        )

    # Parallel nodes would draw from `rng` in any order, so their writes are fixed.
    builder = StateGraph(state).add_sequence([("write", write), ("remove", remove)])
    for name in ("right", "left"):
        builder.add_node(name, lambda _, name=name: {"log": [name]}).add_edge("remove", name)
    builder.add_node(
        "inner", chain(None, state, first=write, second=write), input_schema=state_with()
    )
    builder.add_edge(START, "write").add_edge(["left", "right"], "inner")
    return builder.compile(checkpointer=saver), write


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("seed", range(3))
def test_every_step_has_the_fields_that_langgraph_gives(saver, seed, durability):
    rng = random.Random(seed)
    graph, write = random_graph(saver, rng)
    past = [on()]
    for action in ["say", *rng.choices(["say", "say", "say", "edit", "fork", "edit past"], k=9)]:
        config = rng.choice(past) if action in ("fork", "edit past") else on()
        if action.startswith("edit"):
            graph.update_state(config, write(), as_node="inner")
        else:
            graph.invoke({"messages": "hi", **write()}, config, durability=durability)
        states = graph.get_state_history(on(), limit=8)
        # In a state without `messages`, the reader would take `drafts` for the conversation.
        past = [state.config for state in states if state.values["messages"]]

    history = History(saver)
    assert history.subgraphs("t") or durability == "exit"
    for namespace in ("", *history.subgraphs("t")[:2]):
        steps = history.steps("t", namespace)
        parents = history.backend.parents("t", namespace)

        def expected(checkpoint, namespace=namespace):
            if checkpoint is None:
                return {}
            address = history.address("t", namespace, checkpoint)._asdict()
            return comparable(graph.get_state({"configurable": address}).values)

        # A value must not depend on which ones were looked up before it.
        for step in rng.sample(steps, len(steps)):
            assert comparable(step.fields_after) == expected(step.checkpoint)
            assert comparable(step.fields_before) == expected(parents[step.checkpoint])
            assert not guessed_fields(step.fields_after)

    steps = branch(history.steps("t"))
    assert len(comparable(steps[-1].fields_after)) >= 3
    for base, step in pairwise(steps):
        [alone] = History(saver).steps_between(
            "t", base.checkpoint, step.checkpoint, turn=base.turn
        )
        assert (alone.fields_before, alone.fields_after) == (step.fields_before, step.fields_after)
        assert not guessed_fields(alone.fields_before) | guessed_fields(alone.fields_after)


def test_a_result_that_deepagents_moved_to_a_file_is_read(saver):
    def look(n: int) -> str:
        """Read the register."""
        return "\n".join(["an empty row of the register"] * 2000 + ["code QP-9051", ""]) * 2

    graph = create_deep_agent(Model(), tools=[look], checkpointer=saver)
    say(graph, "tools 1", "thanks")
    steps = History(saver).steps("t")
    assert steps[-1].fields_after["files"] == graph.get_state(on()).values["files"]
    assert mentioned_in(steps[-1].fields_after["files"], "QP-9051")
    assert [step.nodes for step in steps if "files" in step.changed_fields] == [("tools",)]


def noting(saver, field, write, lines):
    """Return a graph whose one node writes what the user said to the field `notes`."""
    graph = chain(
        saver, state_with(notes=field), note=lambda s: {"notes": write(s["messages"][-1].text)}
    )
    say(graph, *lines)
    return graph


def noted(steps):
    return [step for step in steps if step.nodes == ("note",)]


def test_a_snapshot_shows_that_a_reducer_drops_items(saver):
    last_two = delta(list, lambda notes, write: (notes + write)[-2:], frequency=4)
    noting(saver, last_two, lambda text: [text], "abcde")
    steps = noted(History(saver).steps("t"))
    assert ["".join(step.fields_after["notes"]) for step in steps] == [
        "a",
        "ab",
        "abc",
        "cd",
        "cde",
    ]
    are_guessed = [guessed_fields(step.fields_after) == {"notes"} for step in steps]
    assert are_guessed == [True, True, True, False, True]


@pytest.mark.parametrize(
    ("field", "write"),
    [
        (delta(list, lambda notes, write: sorted({*notes, *write}), 3), lambda text: [text]),
        (delta(list, lambda notes, write: [*notes, write], 3), lambda text: {"said": text}),
        (delta(list, lambda notes, write: [*notes, write], 3), str),
        (delta(list, add_messages, 3), lambda text: [("ai", text)]),
        (delta(str, lambda notes, write: f"{notes}; {write}", 3), str),
        (delta(set, operator.or_, 3), lambda text: {text}),
    ],
    ids=["sorted", "dicts", "texts", "pairs", "joined", "set"],
)
def test_a_reducer_that_keeps_everything_in_its_own_way_loses_no_fact(field, write):
    lines = ["K-2", "K-1", "K-2", "K-4", "K-5"]
    noting(saver := InMemorySaver(), field, write, lines)
    for at, step in enumerate(noted(History(saver).steps("t"))):
        assert all(mentioned_in(step.fields_after["notes"], line) for line in lines[: at + 1])
        assert not guessed_fields(step.fields_after)


def test_an_unreadable_checkpoint_makes_a_guess_until_the_next_snapshot(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        noting(saver, delta(list, operator.add, 4), lambda text: [text], "abcde")
    damaged = noted(read_file(path))[1].checkpoint
    alter(path, "UPDATE checkpoints SET checkpoint = x'c1' WHERE checkpoint_id = ?", damaged)
    steps = noted(read_file(path))[-3:]
    assert ["".join(step.fields_after["notes"]) for step in steps] == ["abc", "abcd", "abcde"]
    assert [guessed_fields(step.fields_after) for step in steps] == [{"notes"}, set(), set()]


def test_a_field_is_one_object_until_it_changes_and_no_step_holds_a_copy():
    rng = random.Random(0)
    state = state_with(notes=delta(str, operator.add, 1000))
    graph = chain(
        saver := InMemorySaver(),
        state,
        note=lambda _: {"notes": f"{rng.randbytes(5_000).hex()} "},
        reply=reply,
    )
    say(graph, *"x" * 60)
    tracemalloc.start()
    steps = History(saver).steps("t")
    for step in steps[1:]:
        is_same = step.fields_after["notes"] is step.fields_before.get("notes")
        assert is_same == (step.nodes != ("note",))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * len(steps[-1].fields_after["notes"])
    # A worker process returns steps in this way.
    assert pickle.loads(pickle.dumps(steps[-1])).fields_after == steps[-1].fields_after


def test_the_newest_steps_are_read_from_each_fields_last_snapshot(monkeypatch):
    state = state_with(a=delta(list, operator.add, 2), b=delta(list, operator.add, 3))
    graph = chain(
        saver := InMemorySaver(), state, a=lambda _: {"a": ["a"]}, b=lambda _: {"b": ["b"]}
    )
    say(graph, *"x" * 20)
    history, fetched = History(saver), []
    fetch = history.backend.fetch
    monkeypatch.setattr(history.backend, "fetch", lambda *a: fetched.append(a) or fetch(*a))
    assert history.newest_step("t").fields_after == {"a": ["a"] * 20, "b": ["b"] * 20}
    assert len(fetched) < 12


def test_the_state_file_keeps_the_fields(saver, tmp_path):
    field = delta(dict, merge, 3)
    noting(saver, field, lambda text: {text: text}, "abcdef")
    history = History(saver)
    step = noted(history.steps("t"))[4]
    (path := tmp_path / "state.db").write_bytes(state_file(history, "t", "", step.checkpoint))
    with SqliteSaver.from_conn_string(str(path)) as copy:
        graph = noting(copy, field, lambda text: {text: text}, "z")
        assert "".join(graph.get_state(on()).values["notes"]) == "abcdez"


def test_a_fork_of_another_programs_thread_keeps_the_fields(tmp_path):
    field = delta(dict, merge)
    noting(saver := InMemorySaver(), field, lambda text: {text: text}, "abc")
    memory = Workspace(connect_database(str(tmp_path / "ours.db"))).memory()
    graph = noting(memory.saver, field, lambda text: {text: text}, "")
    point = ForkPoint(History(saver).steps("t"), turn=3)
    point.write_state(memory, "fork", graph, with_fields=True)
    assert graph.invoke({"messages": "z"}, memory.address("fork"))["notes"].keys() == set("abz")
    assert memory.history().steps("fork")[-1].fields_after["notes"].keys() == set("abz")
