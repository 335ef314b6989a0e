"""The overview of a thread, and reading only a part of a long one."""

import operator

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages

from tests.checkpoints.graphs import agent, alter, chain, keep_three, reply, say, write_file
from tests.checkpoints.test_state import delta, state_with
from threadglass.agent.checkpoints.backends import SqliteBackend
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.inspection.readers import UploadReader
from threadglass.agent.inspection.thread import Branch, OverviewQuery, nearby_steps, read_overview
from threadglass.agent.middleware.tokens import count_tokens

LINES = [f"Line {number}." for number in range(110)]
GRAPHS = {
    "trimmed": lambda saver: agent(saver, keep_three),
    "delta": lambda saver: chain(saver, state_with("messages", delta(50)), reply=reply),
    "without ids": lambda saver: chain(saver, state_with("messages", operator.add), reply=reply),
}


def overview_of(history):
    return read_overview(history, OverviewQuery(Branch("t")))


def write_long_thread(path, graph="trimmed"):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        say(GRAPHS[graph](saver), *LINES)
    return str(path)


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_step_of_a_long_thread_is_read_without_the_rest(tmp_path, monkeypatch, graph):
    path = write_long_thread(tmp_path / "a.db", graph)
    with open_database(path) as history:
        overview, whole = overview_of(history), history.steps("t")
    fetched, fetch = [], SqliteBackend.fetch
    monkeypatch.setattr(SqliteBackend, "fetch", lambda *args: fetched.append(1) or fetch(*args))

    for at in (0, 14, 101, len(whole) - 1):
        fetched.clear()
        with open_database(path) as history:
            first, steps = nearby_steps(history, overview.branch, overview.landmarks, at)
        assert steps[at - first] == whole[at]
        assert len(fetched) < len(whole) * 0.7


def test_a_long_thread_with_a_lost_link_opens_the_right_step(tmp_path):
    path = write_long_thread(tmp_path / "a.db")
    alter(path, "DELETE FROM checkpoints WHERE rowid = 202")
    with open_database(path) as history:
        overview, whole = overview_of(history), history.steps("t")
        for at in range(145, 160):
            first, steps = nearby_steps(history, overview.branch, overview.landmarks, at)
            assert steps[at - first] == whole[at]


def test_a_worker_gives_the_same_overview_with_exact_tokens(tmp_path):
    lines = ("My order is 1042.", "Two.", "Three.", "Four.")
    path = str(write_file(tmp_path / "a.db", *lines, middleware=[keep_three]))
    query = OverviewQuery(Branch("t"), turns=(2, 3), fact="1042")
    overview = UploadReader(path).call(read_overview, query)
    with open_database(path) as history:
        assert read_overview(history, query) == overview
        answers = [step for step in history.steps("t") if step.nodes == ("model",)]
    assert overview.trace.loss.turn == 3
    assert [bar.total for bar in overview.bars] == [count_tokens(step.before) for step in answers]


def test_equal_fields_are_one_object_and_a_step_carries_only_the_changed_ones(tmp_path):
    def work(state):
        return {
            "rows": [{"n": 1}],
            "turns": [len(state["messages"])],
            "messages": [AIMessage("ok")],
        }

    with SqliteSaver.from_conn_string(path := str(tmp_path / "a.db")) as saver:
        state = state_with("messages", add_messages, rows=list, turns=list)
        say(chain(saver, state, work=work), "one", "two")
    with open_database(path) as history:
        whole = history.steps("t")
        step = nearby_steps(history, Branch("t"), [], 3).steps[3]
    assert whole[1].fields_after["rows"] is whole[3].fields_after["rows"]
    assert (step.fields_before, step.fields_after) == ({"turns": "[1]"}, {"turns": "[3]"})
