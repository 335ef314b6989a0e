import threading

import pytest

from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    NAME,
    PATIENCE,
    THREAD,
    after_server_restart,
    holding,
    new_visitor,
    reply,
    said,
    say,
    served_by,
    statuses,
    view,
)
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.progress import outcomes
from threadglass.agent.workspace.columns.replay import fork
from threadglass.agent.workspace.columns.workbench import (
    Column,
    Workbench,
    editing,
    load_workbench,
)
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario

OFFLINE = ModelChoice()
DEFAULT = "trim-or-summarize"


def played(workspace, name=DEFAULT, position=99):
    workbench = Workbench.named(name, "en")
    layout.lay_out(workspace, workbench)
    playback.play_to(workspace, position, OFFLINE)
    return workbench


def turn_texts(workspace, thread=THREAD):
    return [turn.text for turn in workspace.memory().ledger.turns(thread)]


def everything(workspace, thread):
    memory = workspace.memory()
    return list(memory.saver.list(memory.address(thread))), memory.ledger.turns(thread)


def finish_playing():
    for running in threading.enumerate():
        if running.name == "play":
            running.join(PATIENCE)


def test_the_first_scenario_loses_one_name_and_keeps_the_other(any_host):
    visitor = new_visitor()
    played(visitor.home)
    home = after_server_restart(visitor).home
    anna, boris = outcomes(home, load_workbench(home))

    assert (anna.trace("Anna").reason, anna.answered_with("Anna", 3)) == ("trimmed", False)
    assert (boris.trace("Boris").summarized.turn, boris.answered_with("Boris", 3)) == (4, True)
    assert (anna.answered_with("1042"), boris.answered_with("2087")) == (False, True)
    assert load_workbench(home).is_finished
    assert not playback.step(home, OFFLINE)


def test_a_restart_is_a_step_of_its_own(workspace):
    played(workspace, "restart", 2)
    assert (said(workspace, memory="memory"), len(said(workspace, "boris-1"))) == ([], 1)
    playback.play_to(workspace, 1, OFFLINE)
    assert reply(workspace, memory="memory") != ANSWER
    assert reply(workspace, "boris-1") == "Your name is Boris."


def test_play_can_be_paused_and_says_each_line_once(sqlite_workspace, provider, monkeypatch):
    monkeypatch.setattr(playback, "MAX_PAUSE_SECONDS", 0)
    workbench = played(sqlite_workspace, position=0)
    with holding(provider) as asked:
        playback.play(sqlite_workspace, served_by(provider))
        assert asked.wait(PATIENCE)
        sqlite_workspace.pause()
    finish_playing()
    assert turn_texts(sqlite_workspace) == [NAME]

    playback.play(sqlite_workspace, OFFLINE)
    playback.play(sqlite_workspace, OFFLINE)
    finish_playing()
    assert turn_texts(sqlite_workspace) == workbench.columns[0].lines
    assert not sqlite_workspace.is_busy


def test_playing_stops_at_a_refused_line(sqlite_workspace, monkeypatch):
    monkeypatch.setenv("THREADGLASS_MAX_TURNS", "2")
    workbench = played(sqlite_workspace, "own-history")
    assert [line.text for line in view(sqlite_workspace).unsent] == [workbench.columns[0].lines[2]]


def test_reset_empties_the_threads_and_keeps_the_users(workspace):
    workbench = played(workspace, position=2)
    layout.reset(workspace)
    assert (load_workbench(workspace), workspace.memory().ledger.threads()) == (workbench, {})


def test_another_scenario_moves_typed_turns_aside_and_drops_scripted_ones(workspace):
    played(workspace, position=1)
    say(workspace, "I typed this.")
    assert layout.lay_out(workspace, Workbench.named("trim", "en")) == ["anna-2"]
    assert workspace.memory().ledger.threads() == {"anna-2": 2}
    assert said(workspace, "anna-2") == [NAME, "I typed this."]


def test_a_thread_is_erased_with_its_last_user(sqlite_workspace):
    anna, boris = played(sqlite_workspace, "one-thread").columns
    with editing(sqlite_workspace) as workbench:
        workbench.add(vera := Column(name="Vera", thread="vera-1"))
    layout.remove(sqlite_workspace, anna.key)
    assert len(said(sqlite_workspace)) == 2
    layout.remove(sqlite_workspace, boris.key)
    assert said(sqlite_workspace) == []
    with pytest.raises(Problem, match="last user"):
        layout.remove(sqlite_workspace, vera.key)


def test_columns_on_one_thread_share_a_memory_and_a_bad_edit_is_dropped(sqlite_workspace):
    anna, boris = played(sqlite_workspace, "restart", 0).columns
    with editing(sqlite_workspace) as workbench:
        workbench.change(boris.key, thread=anna.thread)
    assert [column.memory for column in workbench.columns] == ["memory", "memory"]
    for edit in ({"name": "Bo", "thread": " "}, {"policy": "own.py:trim"}):
        with pytest.raises(Problem), editing(sqlite_workspace) as draft:
            draft.change(boris.key, **edit)
    assert load_workbench(sqlite_workspace) == workbench


@pytest.mark.parametrize("turn", [1, 4])
def test_what_if_replays_the_later_lines_and_leaves_the_original_alone(workspace, turn):
    anna = played(workspace).columns[0]
    original = everything(workspace, THREAD)
    twin = fork(workspace, anna, turn, "none", OFFLINE)
    assert workspace.queue.wait(PATIENCE)

    assert everything(workspace, THREAD) == original
    assert [column.thread for column in load_workbench(workspace).columns] == [
        THREAD,
        "anna-2",
        "boris-1",
    ]
    assert said(workspace, twin.thread) == anna.lines
    assert reply(workspace, twin.thread, turn=4) == ANSWER != reply(workspace, turn=4)
    workspace.erase("sqlite", THREAD)
    first = view(workspace, twin.thread, turn=1)
    assert (first.turn.policy == "none") == (turn == 1)
    assert first.steps[-1].calls[0].sent[-1].text == NAME


@pytest.mark.parametrize("memory", ["none", "memory"])
def test_what_if_in_the_other_memories(sqlite_workspace, memory):
    played(sqlite_workspace, position=0)
    say(sqlite_workspace, NAME, ASK_NAME, memory=memory, policy="trim:messages=1")
    column = Column(name="Anna", thread=THREAD, memory=memory)
    twin = fork(sqlite_workspace, column, 2, "none", OFFLINE)
    assert sqlite_workspace.queue.wait(PATIENCE)
    assert reply(sqlite_workspace, twin.thread, memory, turn=1) == "Got it."
    assert (reply(sqlite_workspace, twin.thread, memory) == ANSWER) == (memory == "memory")


def test_what_if_past_a_limit_changes_nothing(sqlite_workspace, monkeypatch):
    workbench = played(sqlite_workspace, "own-history")
    before = load_workbench(sqlite_workspace)
    monkeypatch.setenv("THREADGLASS_MAX_TURNS", "5")
    with pytest.raises(Problem, match="limit of 5 turns"):
        fork(sqlite_workspace, workbench.columns[0], 1, "pin", OFFLINE)
    assert load_workbench(sqlite_workspace) == before
    assert sqlite_workspace.memory().ledger.threads() == {THREAD: 3}


def test_a_lesson_opens_in_the_workbench_with_all_that_was_said(any_host):
    visitor = new_visitor()
    played(visitor.lessons, position=2)
    say(visitor.home, "Mine.")
    assert layout.transplant(visitor.lessons, visitor.home) == ["anna-2"]
    assert view(visitor.home).steps == view(visitor.lessons).steps
    playback.play_to(visitor.home, 1, OFFLINE)
    assert [len(statuses(workspace)) for workspace in (visitor.home, visitor.lessons)] == [3, 2]


def test_a_saved_conversation_plays_again_with_who_said_what(sqlite_host):
    first, second = new_visitor().home, new_visitor().home
    played(first, "one-thread")
    say(first, 'Typed, with "quotes".', speaker="Boris")
    content = write_scenario(conversation_as_scenario(first, load_workbench(first))).encode()
    layout.lay_out(second, Workbench.of(read_scenario(content), "en"))
    playback.play_to(second, 99, OFFLINE)
    assert said(second) == said(first)
    assert [turn.speaker for turn in view(second).recent] == ["Anna", "Boris", "Boris"]
