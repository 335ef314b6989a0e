from contextlib import contextmanager
from dataclasses import replace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import keep_three, write_file
from tests.checkpoints.other_agents import deep, play
from tests.user_agent.projects import SHOP, write
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.reader import branch
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.replay import fork_steps, reload_and_replay
from threadglass.agent.workspace.columns.workbench import (
    Column,
    Workbench,
    load_workbench,
)
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario
from threadglass.agent.workspace.turns.sending import resend, send, unsent
from threadglass.agent.workspace.turns.turns import reply_of
from threadglass.agent.workspace.turns.workspace import Workspace

MODEL = ModelChoice()


@pytest.fixture
def workspace(project, monkeypatch):
    write(project, {"app.py": SHOP})
    monkeypatch.setenv("THREADGLASS_AGENT", f"{project / 'app.py'}:agent")
    workspace = Workspace(connect_database("ours.db"))
    phone = Column(name="Phone", thread="phone-1", context={"user_id": "anna"})
    layout.lay_out(
        workspace, Workbench(columns=[Column(name="Anna", thread="anna-1"), phone]).for_own_agent()
    )
    return workspace


def request(workspace, thread, text):
    workbench = load_workbench(workspace)
    return workbench.request(next(c for c in workbench.columns if c.thread == thread), text, MODEL)


def say(workspace, thread, *texts):
    send(workspace, *(request(workspace, thread, text) for text in texts))
    assert workspace.queue.wait(60)


def answer(workspace, thread, value):
    turn, retry = workspace.memory().ledger.last_turn(thread), request(workspace, thread, None)
    resend(workspace, retry, first=replace(retry, resume=(turn.pause, value)))
    assert workspace.queue.wait(60)
    return turn


def replies(workspace, thread):
    assert workspace.queue.wait(60)
    memory = workspace.memory()
    found = (reply_of(memory.steps(thread, turn)) for turn in memory.ledger.turns(thread))
    return [reply and reply.text for reply in found]


def reload(workspace):
    reload_and_replay(workspace, MODEL)
    assert workspace.queue.wait(60)
    return [(column.thread, column.is_old_run) for column in load_workbench(workspace).columns]


def test_a_reload_says_the_lines_again_in_their_order_and_from_an_empty_store(workspace, project):
    say(workspace, "phone-1", "use visit")
    say(workspace, "anna-1", "order 1042", "use visit", "Which?")
    write(project, {"app.py": SHOP.replace("WINDOW = 1", "WINDOW = 9")})
    assert reload(workspace) == [
        ("anna-1", True),
        ("anna-2", False),
        ("phone-1", True),
        ("phone-2", False),
    ]
    assert replies(workspace, "anna-1")[1:] == ["Visit 2 of anna", "First: Which?"]
    assert replies(workspace, "anna-2")[1:] == ["Visit 2 of anna", "First: order 1042"]
    assert reload(workspace)[:2] == [("anna-2", True), ("anna-3", False)]
    saved = read_scenario(
        write_scenario(conversation_as_scenario(workspace, load_workbench(workspace))).encode()
    )
    assert [(len(user.lines), user.context) for user in saved.users] == [
        (4, {}),
        (1, {"user_id": "anna"}),
    ]
    layout.reset(workspace)
    assert len(load_workbench(workspace).columns) == 2
    assert list(workspace.database.backend().store_items()) == []


def test_code_that_does_not_load_changes_nothing(workspace, project):
    say(workspace, "anna-1", "use visit")
    write(project, {"shop_model.py": "Model = oops"})
    with pytest.raises(Problem, match=r"shop_model.py, line 1: NameError"):
        reload(workspace)
    say(workspace, "anna-1", "use visit")
    assert replies(workspace, "anna-1")[-1] == "Visit 2 of anna"


def test_two_interrupts_of_one_node_are_answered_in_turn(workspace):
    say(workspace, "anna-1", "use pay", "Thanks")
    first = answer(workspace, "anna-1", "0")
    retry = request(workspace, "anna-1", None)
    resend(workspace, retry, first=replace(retry, resume=(first.pause, "9")))  # A late click.
    assert workspace.queue.wait(60)
    second = answer(workspace, "anna-1", "EUR")
    assert [turn.asked[0][1] for turn in (first, second)] == [
        "How much?",
        {"choose": ["EUR", "USD"]},
    ]
    assert replies(workspace, "anna-1") == ["Paid 0 in EUR", "First: Thanks"]

    reload(workspace)
    assert [line.text for line in unsent(workspace, "sqlite", "anna-2")] == ["Thanks"]


def test_parallel_interrupts_in_subgraphs_and_a_static_one(workspace, project):
    code = """
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt

    def asking(name):
        ask = lambda state: {"messages": [("ai", f"{name} {interrupt(name)}")]}
        return StateGraph(MessagesState).add_node("ask", ask).add_edge(START, "ask").compile()

    builder = StateGraph(MessagesState).add_node("a", asking("a")).add_node("b", asking("b"))
    builder.add_node("end", lambda state: {"messages": [("ai", str(sorted(m.text for m in state["messages"])))]})
    agent = builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "end").compile(interrupt_before=["end"])
    """
    write(project, {"app.py": code})
    say(workspace, "anna-1", "go")
    for _ in range(2):
        answer(
            workspace, "anna-1", workspace.memory().ledger.last_turn("anna-1").asked[0][1].upper()
        )
    assert answer(workspace, "anna-1", "resume").status == "paused"
    assert replies(workspace, "anna-1") == ["['a A', 'b B', 'go']"]


def test_a_public_server_runs_no_file(workspace, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "0")
    with pytest.raises(Problem, match="--agent"):
        request(workspace, "anna-1", "hello")


def fork(workspace, path, turn, **fields):
    with open_database(str(path)) as history:
        steps = branch(history.steps("t"))
    fork_steps(workspace, steps, turn, Column(name="t", thread="t", **fields), MODEL)
    return load_workbench(workspace).columns[-1].thread


def test_another_programs_thread_forks_under_a_policy(workspace, project):
    path = write_file(
        project / "a.db", "My name is Mira.", "Hm.", "What is my name?", middleware=[keep_three]
    )
    (kept,) = replies(workspace, fork(workspace, path, 3, policy="none"))
    (cut,) = replies(workspace, thread := fork(workspace, path, 3, policy="trim:messages=2"))
    assert ("Mira" in kept, "Mira" in cut) == (True, False)
    numbers = [turn.number for turn in workspace.memory().ledger.turns(thread)]
    assert numbers == [workspace.memory().history().steps(thread)[-1].turn]
    assert len(replies(workspace, fork(workspace, path, 1))) == 3


def test_it_forks_into_the_users_agent_with_its_fields_and_can_be_reloaded(workspace, project):
    write(
        project,
        {"app.py": "from tests.checkpoints.other_agents import deep\nagent = deep(None)[0]"},
    )
    with SqliteSaver.from_conn_string("a.db") as saver:
        play(*deep(saver))
    fork(workspace, project / "a.db", 5, own_agent=True)
    assert workspace.queue.wait(60)
    for thread, _ in reload(workspace)[-2:]:
        steps = workspace.memory().history().steps(thread)
        (call,) = (call for step in steps for call in step.calls or ())
        first = next(message for message in call.sent if message.role != "system")
        assert (len(steps[-1].after), first.summary) == (10, "summarization")


def test_a_reset_also_takes_back_what_the_agents_in_memory_store_was_given(workspace, project):
    own = "store = InMemoryStore()\nstore.put(('visits', 'anna'), 'first', {})\nagent.store = store"
    write(project, {"app.py": f"{SHOP}from langgraph.store.memory import InMemoryStore\n{own}"})
    for _ in range(2):
        say(workspace, "anna-1", "use visit")
        assert replies(workspace, "anna-1") == ["Visit 2 of anna"]
        layout.reset(workspace)


def test_a_module_in_a_plain_folder_is_reloaded(workspace, project):
    app = SHOP.replace("WINDOW = 1", "from options import size\nWINDOW = size.WINDOW")
    write(project, {"app.py": app, "options/size.py": "WINDOW = 1"})
    say(workspace, "anna-1", "one", "two")
    write(project, {"options/size.py": "WINDOW = 9"})
    reload(workspace)
    assert replies(workspace, "anna-2") == ["First: one"] * 2


def test_a_reload_after_a_stopped_replay_loses_no_line(workspace):
    say(workspace, "anna-1", *"abcdefgh")
    reload_and_replay(workspace, MODEL)
    workspace.queue.stop_replay()
    assert len(replies(workspace, reload(workspace)[1][0])) == 8


def test_a_turn_of_a_delta_channel_shows_the_whole_list(workspace, project):
    write(
        project,
        {"app.py": "from tests.checkpoints.other_agents import deep\nagent = deep(None)[0]"},
    )
    say(workspace, "anna-1", *map(str, range(30)))  # Past its first snapshot.
    memory = workspace.memory()
    by_turn = [
        step for turn in memory.ledger.turns("anna-1") for step in memory.steps("anna-1", turn)
    ]
    assert by_turn == memory.history().steps("anna-1")
    assert len(by_turn[-1].after) == 60


def test_a_public_server_refuses_to_fork_a_huge_state(workspace, project, monkeypatch):
    path = write_file(project / "a.db", "word " * 1_100_000, "Hm.")
    monkeypatch.setenv("THREADGLASS_LOCAL", "0")
    with pytest.raises(Problem, match="at most 5 MB"):
        fork(workspace, path, 2)
    assert len(load_workbench(workspace).columns) == 2


@contextmanager
def replay_held_at_its_first_line(workspace):
    """The phone speaks first. Another process seems to hold its new thread, so Anna's lines wait."""
    say(workspace, "phone-1", "one")
    say(workspace, "anna-1", "two", "three")
    with workspace.lock("sqlite", "phone-2"):
        reload_and_replay(workspace, MODEL)
        yield load_workbench(workspace).live_columns
    assert workspace.queue.wait(60)


def test_a_replay_stores_every_line_before_it_says_the_first(workspace):
    with replay_held_at_its_first_line(workspace) as (anna, _):
        ledger = Workspace(connect_database("ours.db")).memory().ledger
        turns = [(turn.text, turn.status) for turn in ledger.all_turns(anna.thread)]
    assert turns == [("two", "queued"), ("three", "queued")]
    assert len(replies(workspace, anna.thread)) == 2


def test_a_stopped_replay_leaves_the_other_columns_lines_unsent(workspace):
    with replay_held_at_its_first_line(workspace) as (anna, _):
        workspace.queue.stop_replay()
    lines = unsent(workspace, "sqlite", anna.thread)
    assert [line.text for line in lines] == ["two", "three"]
    assert str(Problem.from_data(lines[-1].problem)) == "The replay was stopped."


def test_a_thread_that_is_erased_during_a_replay_gets_no_more_lines(workspace):
    with replay_held_at_its_first_line(workspace) as (anna, phone):
        layout.remove(workspace, anna.key)
    assert workspace.memory().ledger.all_turns(anna.thread) == []
    assert len(replies(workspace, phone.thread)) == 1
