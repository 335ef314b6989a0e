import pytest

from tests.workspace.database import processes
from tests.workspace.turns.chat import (
    ASK_ORDER,
    NAME,
    THREAD,
    reply,
    roles,
    said,
    say,
    statuses,
    submit,
    view,
)

TOOL_TURN = ["user", "assistant", "tool", "assistant"]


@pytest.fixture
def cut_off(location):
    """A workspace whose process died between a tool call and its result."""
    say(processes.open_as_host(location), NAME)
    assert processes.was_killed(processes.start(processes.die_in_the_tool, location, ASK_ORDER))
    workspace = processes.open_as_host(location)
    # Postgres frees a dead process's lock a moment later. Taking the lock waits for that.
    with workspace.memory().lock(THREAD):
        pass
    return workspace


def test_the_turn_is_shown_unfinished_and_resumes(cut_off):
    shown = view(cut_off)
    assert (shown.turn.status, shown.running, shown.can_retry) == ("open", False, True)
    assert shown.steps[-1].next_nodes == ("tools",)

    assert submit(cut_off, None).turn.status == "answered"
    assert roles(cut_off) == ["user", "assistant", *TOOL_TURN]
    assert "1042 is packed" in reply(cut_off)


def test_a_new_message_finishes_it_first(cut_off):
    say(cut_off, "Thanks.", policy="trim:messages=20")
    assert statuses(cut_off) == [(1, "answered"), (2, "answered"), (3, "answered")]
    assert roles(cut_off) == ["user", "assistant", *TOOL_TURN, "user", "assistant"]


def test_messages_that_were_waiting_outlive_a_kill(location):
    texts = [ASK_ORDER, NAME, "Thanks."]
    assert processes.was_killed(
        processes.start(processes.die_with_messages_waiting, location, texts)
    )
    workspace = processes.open_as_host(location)
    assert [turn.text for turn in view(workspace).unsent] == texts[1:]
    assert submit(workspace, None).unsent == []
    assert said(workspace) == texts


def test_a_kill_before_any_write_loses_and_doubles_nothing(location):
    policy = "trim:messages=20"
    killed = processes.start(processes.die_before_each_write, location, ASK_ORDER, policy)
    assert processes.was_killed(killed)
    workspace = processes.open_as_host(location)
    threads = workspace.memory().ledger.threads()
    assert len(threads) > 15
    for thread, turns in threads.items():
        assert reply(workspace, thread, turn=1) == "Got it."
        say(workspace, None if turns == 2 else ASK_ORDER, thread=thread, policy=policy)

        assert said(workspace, thread) == [NAME, ASK_ORDER], thread
        assert roles(workspace, thread)[2:] == TOOL_TURN, thread
        assert statuses(workspace, thread) == [(1, "answered"), (2, "answered")], thread
        assert {step.turn for step in view(workspace, thread).steps} == {2}, thread
