"""Reading takes memory in proportion, and a thread past the limit is refused by name."""

import json
import random
import tracemalloc

import ormsgpack
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages

from tests.checkpoints.graphs import chain, on, reply, say
from tests.checkpoints.test_state import delta, state_with
from threadglass.agent.analysis.trace import trace_thread
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.keeper import Keeper, TooLarge
from threadglass.agent.checkpoints.packed import Packed, unpacked
from threadglass.agent.checkpoints.weight import json_weight, msgpack_weight
from threadglass.agent.middleware.messages import to_message
from threadglass.agent.settings import MB


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def with_field(path, value_at, turns=1):
    def fill(state):
        return {"rows": value_at(len(state["messages"]))}

    with SqliteSaver.from_conn_string(str(path)) as saver:
        state = state_with("messages", add_messages, rows=object)
        say(chain(saver, state, fill=fill), *map(str, range(turns)))
        say(chain(saver, reply=reply), "small", thread="other")
    return str(path)


def test_large_fields_are_traced_and_compared_without_being_kept_decoded(tmp_path):
    def rows(turn):
        return [{"title": f"Report {turn}", "n": n} for n in range(1500)]

    path = with_field(tmp_path / "a.db", rows, turns=20)
    with open_database(path) as history:
        steps, peak = peak_of(lambda: history.steps("t"))
        trace = trace_thread(history, "t", "Report 17")
    assert peak < 2 * (tmp_path / "a.db").stat().st_size
    assert (trace.status, trace.entered.turn, trace.loss.turn) == ("lost", 17, 18)
    assert (trace.entered.node, trace.loss.node) == ("fill", "fill")
    assert [step.changed_fields for step in steps] == [[], ["rows"]] * 20
    assert unpacked(steps[-1].fields_after["rows"]) == rows(20)


def test_a_packed_value_comes_back_whole():
    message = to_message(HumanMessage("hello", id="1"))
    value = {"pad": "x" * 200_000, 7: [message, b"\xff", None, 1.5, {"deep": [message]}]}
    packed = Keeper().value(value)
    assert isinstance(packed, Packed)
    assert unpacked(packed) == value
    assert packed == Keeper().value(dict(value)) != Keeper().value(value | {7: []})
    assert Keeper().value("half a pair: \ud83d") == "half a pair: \ud83d"


@pytest.mark.parametrize(
    "value",
    [[{}] * 500_000, "x" * 3 * MB, [AIMessage([{}] * 100_000)]],
    ids=["dicts", "text", "nested"],
)
def test_a_value_past_the_limit_is_refused_undecoded_and_other_threads_open(tmp_path, value):
    def refused():
        with pytest.raises(TooLarge, match="more than 5 MB"):
            history.steps("t")

    with open_database(with_field(tmp_path / "a.db", lambda _: value), 5 * MB) as history:
        assert peak_of(refused)[1] < 5 * MB
        assert len(history.steps("other")) == 2


def test_lists_that_are_rebuilt_from_a_small_file_count_towards_the_limit(tmp_path):
    with SqliteSaver.from_conn_string(path := str(tmp_path / "a.db")) as saver:
        graph = chain(saver, state_with("messages", delta(10_000)), reply=reply)
        graph.invoke({"messages": [HumanMessage("x", id=str(n)) for n in range(200)]}, on())
        with open_database(path, MB * 4 // 10) as history:
            assert history.steps("t")
            say(graph, *"x" * 60)
            with pytest.raises(TooLarge):
                history.steps("t")


def some_value(rng, depth=0):
    makers = [lambda: rng.getrandbits(rng.choice([3, 12, 40])), rng.random, lambda: None]
    makers += [lambda: "aя"[rng.random() < 0.5] * rng.choice([2, 40, 400])]
    if depth < 3:
        size = rng.choice([0, 2, 20])
        makers = [
            *makers[: 4 * bool(depth)],
            lambda: [some_value(rng, depth + 1) for _ in range(size)],
        ]
        makers += [lambda: {f"k{n}": some_value(rng, depth + 1) for n in range(size)}]
    return rng.choice(makers)()


@pytest.mark.parametrize("seed", range(5))
def test_a_value_s_weight_is_near_what_decoding_takes(seed):
    value = [some_value(random.Random(seed * 100 + n)) for n in range(30)]
    packed, text = ormsgpack.packb(value), json.dumps(value, ensure_ascii=False).encode()
    taken = peak_of(lambda: ormsgpack.unpackb(packed))[1]
    assert taken * 0.7 < msgpack_weight(packed, 100 * MB, lambda: None) < taken * 2
    assert taken * 0.7 < json_weight(text) < taken * 3
