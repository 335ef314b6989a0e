"""A message that arrives while its thread is being emptied is not erased with the thread."""

import threading

import pytest

from tests.workspace.columns.test_playback import OFFLINE, played
from tests.workspace.turns.chat import PATIENCE, THREAD, request_for, said, say
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.replay import run_again
from threadglass.agent.workspace.columns.workbench import load_workbench
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.workspace import Workspace

LATE = "I live in Zanzibar."


def run_annas_lines_again(workspace):
    run_again(workspace, load_workbench(workspace).columns[0].key, OFFLINE)


def before_clearing(workspace, monkeypatch, action):
    """Run `action` once the thread has been looked at and copied, just before it is erased."""
    clear = workspace.clear

    def act_and_clear(kind, thread, *rest):
        if thread == THREAD:
            monkeypatch.setattr(workspace, "clear", clear)
            action()
        clear(kind, thread, *rest)

    monkeypatch.setattr(workspace, "clear", act_and_clear)


@pytest.fixture(params=["scripted", "typed"])
def in_use(workspace, request):
    played(workspace, position=1)
    if request.param == "typed":
        say(workspace, "I typed this.")
    return workspace


@pytest.mark.parametrize("empty", [layout.reset, run_annas_lines_again])
def test_another_tabs_message_goes_to_the_emptied_thread(in_use, monkeypatch, empty):
    tab = threading.Thread(target=send, args=(in_use, request_for(LATE)))

    def send_from_the_tab():
        tab.start()
        tab.join(1)  # This gives the message every chance to come too early.

    before_clearing(in_use, monkeypatch, send_from_the_tab)
    empty(in_use)
    tab.join(PATIENCE)
    assert in_use.queue.wait(PATIENCE)
    assert said(in_use)[-1:] == [LATE]


@pytest.mark.parametrize("empty", [layout.reset, run_annas_lines_again])
def test_a_turn_from_another_process_keeps_the_thread(in_use, location, monkeypatch, empty):
    before = said(in_use)
    elsewhere = Workspace(connect_database(location))
    before_clearing(in_use, monkeypatch, lambda: say(elsewhere, LATE))
    with pytest.raises(Problem, match="Another process"):
        empty(in_use)
    assert in_use.queue.wait(PATIENCE)
    assert said(in_use) == [*before, LATE]
