from dataclasses import replace

import pytest

from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import first_visit, layout, playback
from threadglass.agent.workspace.columns.first_visit import open_played
from threadglass.agent.workspace.columns.workbench import Workbench, load_workbench
from threadglass.agent.workspace.database.sqlite import SqliteDatabase
from threadglass.agent.workspace.turns.workspace import Workspace

SCENARIO = "trim-or-summarize"


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(first_visit, "_played", {})


@pytest.fixture
def newcomer(tmp_path):
    return lambda name: Workspace(SqliteDatabase(tmp_path / f"{name}.db"))


def contents(workspace):
    """Return each thread's turns, steps and calls, without their ids."""

    def texts(messages):
        return [(message.role, message.text) for message in messages]

    memory, found = workspace.memory(), []
    for thread in load_workbench(workspace).threads:
        for turn in memory.ledger.all_turns(thread):
            found.append(replace(turn, id="", started="", base=None, head=None))
        for step in memory.history().steps(thread):
            sent = [texts(call.sent) for call in step.calls or ()]
            found.append((step.nodes, texts(step.before), texts(step.after), sent))
    return found


@pytest.mark.parametrize("language", ["en", "ru"])
def test_a_newcomer_gets_what_playing_would_leave_and_can_go_on(newcomer, language):
    played, copied = newcomer("played"), newcomer("copied")
    layout.lay_out(played, Workbench.named(SCENARIO, language))
    playback.play_to(played, 4, ModelChoice())
    open_played(copied, SCENARIO, language, 4)
    assert contents(copied) == contents(played)

    for workspace in (played, copied):
        playback.play_to(workspace, 1, ModelChoice())
    assert len(copied.memory().ledger.turns("anna-1")) == 5
    assert contents(copied) == contents(played)


def test_what_one_newcomer_does_reaches_no_other(newcomer):
    first, second = newcomer("first"), newcomer("second")
    open_played(first, SCENARIO, "en", 4)
    at_first = contents(first)
    playback.play_to(first, 1, ModelChoice())
    first.erase_everywhere("boris-1")
    open_played(second, SCENARIO, "en", 4)
    assert contents(second) == at_first


def test_a_play_that_a_busy_server_refused_is_not_given_to_later_newcomers(newcomer, monkeypatch):
    first, second = newcomer("first"), newcomer("second")
    with monkeypatch.context() as busy:
        busy.delenv("THREADGLASS_LOCAL", raising=False)
        busy.setenv("THREADGLASS_MAX_RUNNING_TURNS", "0")
        open_played(first, SCENARIO, "en", 4)
    assert [turn.status for turn in first.memory().ledger.all_turns("anna-1")] == ["queued"]
    open_played(second, SCENARIO, "en", 4)
    assert [turn.status for turn in second.memory().ledger.all_turns("anna-1")] == ["answered"] * 4
