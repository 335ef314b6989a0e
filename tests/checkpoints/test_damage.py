"""Values that must not be built, and checkpoints that cannot be read."""

import json
import pickle
import sys
from dataclasses import dataclass

import ormsgpack
import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages

from tests.checkpoints.graphs import (
    alter,
    chain,
    keep_three,
    read_file,
    reply,
    saver_of,
    say,
    texts,
    write_file,
)
from tests.checkpoints.test_state import delta, obey, state_with
from threadglass.agent.analysis.timeline import lives_of
from threadglass.agent.analysis.trace import follow, trace_thread
from threadglass.agent.checkpoints.decode import CLASS, DataOnlySerializer, Unreadable
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.reader import branch


@dataclass
class Order:
    number: int


class Opens:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_an_unknown_class_is_shown_as_data(tmp_path):
    state = state_with("messages", add_messages, order=Order)
    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as saver:
        say(chain(saver, state, fill=lambda _: {"order": Order(1042)}), "hello")
    fields = read_file(tmp_path / "a.db")[-1].fields_after
    assert fields == {"order": {CLASS: f"{__name__}.Order", "number": 1042}}


def test_nothing_that_a_value_names_is_imported_or_run(tmp_path, monkeypatch):
    made = str(tmp_path / "made")
    (tmp_path / "named_module.py").write_text("def call(*args): pass")
    monkeypatch.syspath_prepend(tmp_path)
    loads = DataOnlySerializer().loads_typed
    for module, name in (("os", "mkdir"), ("named_module", "call")):
        for code in range(6):
            packed = ormsgpack.packb(ormsgpack.Ext(code, ormsgpack.packb([module, name, made])))
            assert loads(("msgpack", packed)) == {CLASS: f"{module}.{name}", "value": made}
        old = {"lc": 2, "type": "constructor", "id": [module, name], "args": [made]}
        assert loads(("json", json.dumps(old))) == {CLASS: f"{module}.{name}", "value": [made]}
    assert loads(("pickle", pickle.dumps(Opens(made)))) == Unreadable("pickle")
    assert not (tmp_path / "made").exists()
    assert "named_module" not in sys.modules


@pytest.fixture
def file(tmp_path):
    return write_file(tmp_path / "a.db", "order 1042", "two", "three", middleware=[keep_three])


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE checkpoints SET checkpoint = substr(checkpoint, 1, 200)",
        "UPDATE checkpoints SET checkpoint = NULL",
        "UPDATE checkpoints SET checkpoint = x'01'",
        "UPDATE checkpoints SET checkpoint = CAST(x'ff' AS TEXT)",
        "UPDATE checkpoints SET type = 'pickle'",
        "DELETE FROM checkpoints",
    ],
)
@pytest.mark.parametrize("at", [3, 5])
def test_one_unreadable_checkpoint_is_marked_and_the_rest_open(file, statement, at):
    sound = read_file(file)
    alter(file, f"{statement} WHERE checkpoint_id = ?", sound[at].checkpoint)
    steps = branch(read_file(file))
    assert [step.unreadable for step in steps] == [n == at for n in range(len(sound))]
    assert [step.turn for step in steps] == [step.turn for step in sound]
    assert [step.after for step in steps[at + 1 :]] == [step.after for step in sound[at + 1 :]]
    assert [n for n, step in enumerate(steps) if step.follows_unreadable] == {3: [4], 5: []}[at]
    assert steps[at].nodes == sound[at].nodes
    assert len(lives_of(steps)) == 6


def test_a_loss_in_an_unreadable_step_is_not_blamed_on_the_next(file):
    lost = follow("1042", read_file(file)).loss
    alter(file, "UPDATE checkpoints SET checkpoint = x'' WHERE checkpoint_id = ?", lost.checkpoint)
    trace = follow("1042", read_file(file))
    assert (trace.status, trace.reason) == ("lost", "unknown")
    assert (trace.loss.turn, trace.loss.node) == (3, None)


def test_unreadable_metadata_loses_no_messages(file):
    sound = read_file(file)
    alter(
        file, "UPDATE checkpoints SET metadata = '{' WHERE checkpoint_id = ?", sound[4].checkpoint
    )
    assert read_file(file) == sound


def test_an_unreadable_write_to_a_delta_channel_is_marked(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        say(chain(saver, state_with("messages", delta()), reply=reply), "one", "two")
    first = read_file(path)[0].checkpoint
    alter(path, "UPDATE writes SET value = x'c1' WHERE checkpoint_id = ?", first)
    steps = read_file(path)
    assert [step.unreadable for step in steps] == [False, True, False, False]
    assert texts(steps[-1].after) == ["one", "two", "ok"]


def test_a_damaged_page_costs_only_its_checkpoints(file):
    sound = read_file(file)
    content = bytearray(file.read_bytes())
    stored = alter(file, "SELECT checkpoint FROM checkpoints ORDER BY checkpoint_id")[6][0]
    page = content.rindex(stored) // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    file.write_bytes(content)
    steps = branch(read_file(file))
    assert 0 < sum(step.unreadable for step in steps) < 5
    assert (steps[0], steps[-1].after) == (sound[0], sound[-1].after)


@pytest.mark.parametrize("column", ["thread_id", "checkpoint_ns", "checkpoint_id"])
@pytest.mark.parametrize("garbage", [b"\xff", b""])
def test_a_checkpoint_whose_address_is_garbled_counts_as_missing(file, column, garbage):
    lost = read_file(file)[3].checkpoint
    alter(file, f"UPDATE checkpoints SET {column} = ? WHERE checkpoint_id = ?", garbage, lost)
    with open_database(str(file)) as history:
        assert (list(history.heads()), history.subgraphs("t")) == (["t"], [])
        assert [step.checkpoint for step in history.steps("t") if step.unreadable] == [lost]


def test_in_postgres_a_class_is_data_and_a_bad_value_is_marked(postgres_url, request):
    with saver_of("postgres", request) as saver:
        state = state_with("messages", add_messages, order=Order)
        say(chain(saver, state, fill=lambda _: {"order": Order(1042)}), "one", "two", "three")
        saver.conn.execute(
            "UPDATE checkpoint_blobs SET blob = '\\xc1' WHERE channel = 'messages' AND version ="
            " (SELECT max(version) FROM checkpoint_blobs WHERE channel = 'messages')"
        )
    steps = read_file(postgres_url)
    # Both checkpoints of the last turn point at that value.
    assert [step.unreadable for step in steps] == [False] * 4 + [True] * 2
    assert steps[3].fields_after == {"order": {CLASS: f"{__name__}.Order", "number": 1042}}


def statuses(path, *facts):
    with open_database(str(path)) as history:
        return [trace_thread(history, "t", fact).status for fact in facts]


def test_what_an_unreadable_step_may_hide_is_unknown(file):
    facts, steps = ("1042", "three", "zebra"), read_file(file)
    assert statuses(file, *facts) == ["lost", "present", "never_seen"]
    spoil = "UPDATE checkpoints SET checkpoint = x'' WHERE checkpoint_id = ?"
    alter(file, spoil, steps[3].checkpoint)
    assert statuses(file, *facts) == ["lost", "present", "unknown"]
    assert follow("two", read_file(file)).entered.node is None
    alter(file, spoil, steps[-1].checkpoint)
    assert statuses(file, *facts) == ["unknown"] * 3
    steps = read_file(file)
    for cut in (at for at, step in enumerate(steps) if step.nodes == ("__start__",)):
        for fact in facts:
            assert follow(fact, steps[cut:], follow(fact, steps[:cut])) == follow(fact, steps)


@pytest.mark.parametrize("kept", [1, 2])
def test_what_pruned_steps_held_is_unknown(file, kept):
    oldest = read_file(file)[-kept].checkpoint
    alter(file, "DELETE FROM checkpoints WHERE checkpoint_id < ?", oldest)
    assert statuses(file, "1042", "three") == ["unknown", "present"]


def test_what_came_and_went_within_an_unstored_turn_is_unknown(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        say(chain(saver, obey=obey, reply=reply), "drop", durability="exit")
    assert statuses(path, "drop", "ok") == ["unknown", "present"]


def test_a_list_rebuilt_across_an_unreadable_removal_is_not_trusted(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        graph = chain(saver, state_with("messages", delta()), obey=obey, reply=reply)
        say(graph, "order 1042", "drop", "three")
    assert statuses(path, "1042", "zebra") == ["lost", "never_seen"]
    before_the_drop = read_file(path)[3].checkpoint
    alter(path, "UPDATE writes SET value = x'c1' WHERE checkpoint_id = ?", before_the_drop)
    assert statuses(path, "1042") == ["unknown"]


def test_an_unreadable_subgraph_may_have_held_it(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        say(chain(saver, inner=chain(None, reply=reply)), "one")
    assert statuses(path, "zebra") == ["never_seen"]
    alter(path, "UPDATE checkpoints SET type = 'pickle' WHERE checkpoint_ns <> ''")
    assert statuses(path, "zebra", "one") == ["unknown", "present"]


def test_a_damaged_page_with_the_newest_checkpoints_leaves_the_answer_unknown(file):
    content = bytearray(file.read_bytes())
    stored = alter(file, "SELECT checkpoint FROM checkpoints ORDER BY checkpoint_id")[-1][0]
    page = content.rindex(stored) // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    file.write_bytes(content)
    assert statuses(file, "1042", "two") == ["unknown", "unknown"]
