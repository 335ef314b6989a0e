"""Run keeps the old run until the new one has replaced it."""

import os
from dataclasses import replace

import pytest

from tests.workspace.database import processes
from tests.workspace.turns.chat import (
    ASK_NAME,
    NAME,
    PATIENCE,
    THREAD,
    holding,
    new_visitor,
    rows_holding,
    served_by,
)
from threadglass.agent.hosting.backends import backend
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.code import STARTER
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.replay import erase_old_run, restore_old_run, run_again
from threadglass.agent.workspace.columns.workbench import Column, Workbench, editing, load_workbench
from threadglass.agent.workspace.database.ledger import Ledger
from threadglass.agent.workspace.database.memory import Memory
from threadglass.agent.workspace.turns.sending import discard, resend, send, unsent
from threadglass.agent.workspace.turns.turns import reply_of
from threadglass.agent.workspace.turns.workspace import Workspace

OFFLINE = ModelChoice()
OLD = "anna-1-old-1"
LINES = [NAME, "Hello.", "Hello.", ASK_NAME]
PAID = [f"Paid answer {number}." for number in range(1, 5)]
FAILS_AT_ONCE = STARTER.replace("len(old)", "1 / 0")
FAILS_AT_THE_THIRD = STARTER.replace("len(old)", '1 / (len(state["messages"]) - 5)')


def chat(workspace, provider, memory="sqlite"):
    """Give Anna answers that no other model would, and then the policy `code`."""
    anna = Column(name="Anna", thread=THREAD, key="anna", memory=memory)
    layout.lay_out(workspace, Workbench(columns=[anna, Column(name="Boris", thread="boris-1")]))
    replies = iter(PAID)
    provider.answer = lambda _: next(replies, "A new answer.")
    write(workspace, *LINES, model=served_by(provider))
    change(workspace, policy="code")
    assert answers(workspace, THREAD, memory) == PAID


def write(workspace, *texts, model=OFFLINE):
    workbench = load_workbench(workspace)
    send(workspace, *(workbench.request(workbench.column("anna"), text, model) for text in texts))
    assert workspace.queue.wait(PATIENCE)


def change(workspace, **fields):
    with editing(workspace) as workbench:
        workbench.change("anna", **fields)


def run(workspace, code=STARTER, model=OFFLINE):
    change(workspace, code=code)
    run_again(workspace, "anna", model)
    assert workspace.queue.wait(PATIENCE)


def retry(workspace, key="anna"):
    workbench = load_workbench(workspace)
    request = workbench.request(workbench.column(key), None, OFFLINE)
    resend(workspace, request, first=request)
    assert workspace.queue.wait(PATIENCE)


def answers(workspace, thread, kind="sqlite"):
    memory = workspace.memory(kind)
    answered = (turn for turn in memory.ledger.turns(thread) if turn.status == "answered")
    return [reply_of(memory.steps(thread, turn)).text for turn in answered]


def lines(workspace, kind="sqlite"):
    said = [*workspace.memory(kind).ledger.turns(THREAD), *unsent(workspace, kind, THREAD)]
    return [line.text for line in said]


def threads(workspace, kind="sqlite"):
    return workspace.memory(kind).ledger.threads()


def test_a_forgotten_key_leaves_the_thread_alone(sqlite_workspace, provider):
    chat(sqlite_workspace, provider)
    with pytest.raises(Problem, match="never stored"):
        run(sqlite_workspace, model=replace(served_by(provider, key=""), key_forgotten=True))
    assert (answers(sqlite_workspace, THREAD), threads(sqlite_workspace)) == (PAID, {THREAD: 4})


def test_a_providers_error_keeps_the_old_run_until_retry_replaces_it(workspace, provider):
    chat(workspace, provider)
    provider.fail("500", "500")
    run(workspace, model=served_by(provider))
    assert (answers(workspace, THREAD), lines(workspace)) == ([], LINES)
    assert answers(workspace, OLD) == PAID

    retry(workspace)
    assert threads(workspace) == {THREAD: 4}
    assert rows_holding("Paid answer", workspace.database) == []
    assert workspace.old_runs("sqlite").all() == {}


@pytest.mark.parametrize("memory", ["sqlite", "memory", "none"])
def test_failed_runs_keep_one_old_run_which_can_come_back(sqlite_workspace, provider, memory):
    workspace = sqlite_workspace
    chat(workspace, provider, memory)
    for _ in range(3):
        run(workspace, STARTER.replace("len(old)", '1 / ("?" not in state["messages"][-1].text)'))
        assert threads(workspace, memory) == {THREAD: 4, OLD: 4}
        assert len(answers(workspace, THREAD, memory)) == 3

    restore_old_run(workspace, memory, THREAD, OLD)
    assert (answers(workspace, THREAD, memory), lines(workspace, memory)) == (PAID, LINES)
    assert threads(workspace, memory) == {THREAD: 4}
    run(workspace)
    assert threads(workspace, memory) == {THREAD: 4}
    assert set(answers(workspace, THREAD, memory)).isdisjoint(PAID)


def test_a_second_run_and_stop_keep_the_old_run(sqlite_workspace, provider):
    chat(sqlite_workspace, provider)
    with holding(provider) as asked:
        for _ in range(2):
            asked.clear()
            run_again(sqlite_workspace, "anna", served_by(provider))
            assert asked.wait(PATIENCE)
        sqlite_workspace.stop("sqlite", THREAD)
    assert threads(sqlite_workspace) == {THREAD: 1, OLD: 4}
    assert (answers(sqlite_workspace, OLD), lines(sqlite_workspace)) == (PAID, LINES)


def test_what_is_typed_between_two_failed_runs_keeps_its_answer(sqlite_workspace, provider):
    workspace = sqlite_workspace
    chat(workspace, provider)
    run(workspace, FAILS_AT_THE_THIRD)
    write(workspace, "Later.", model=served_by(provider))
    run(workspace, FAILS_AT_ONCE)
    first, second = workspace.old_runs("sqlite").needed(THREAD)
    assert (answers(workspace, first), answers(workspace, second)[-1]) == (PAID, "A new answer.")

    restore_old_run(workspace, "sqlite", THREAD, first)
    assert (answers(workspace, THREAD), lines(workspace)) == (PAID, [*LINES, "Later."])
    assert workspace.old_runs("sqlite").all() == {second: THREAD}
    run(workspace)
    assert threads(workspace) == {THREAD: 5}


def test_discarding_the_unsent_lines_does_not_cost_the_old_run(sqlite_workspace, provider):
    chat(sqlite_workspace, provider)
    run(sqlite_workspace, FAILS_AT_ONCE)
    discard(sqlite_workspace, "sqlite", THREAD)
    run(sqlite_workspace)
    assert (lines(sqlite_workspace), answers(sqlite_workspace, OLD)) == ([NAME], PAID)

    erase_old_run(sqlite_workspace, "sqlite", THREAD, OLD)
    assert rows_holding("Paid answer", sqlite_workspace.database) == []
    with pytest.raises(Problem, match="no longer kept"):
        restore_old_run(sqlite_workspace, "sqlite", THREAD, OLD)
    assert lines(sqlite_workspace) == [NAME]


def test_run_works_at_the_limits_on_threads_and_turns(workspace, provider, monkeypatch):
    chat(workspace, provider)
    monkeypatch.setenv("THREADGLASS_MAX_THREADS", "1")
    monkeypatch.setenv("THREADGLASS_MAX_TURNS", "4")
    run(workspace, FAILS_AT_ONCE)
    run(workspace)
    assert (threads(workspace), len(answers(workspace, THREAD))) == ({THREAD: 4}, 4)


def test_a_full_workspace_keeps_the_old_run(sqlite_workspace, provider, monkeypatch):
    chat(sqlite_workspace, provider)
    monkeypatch.setenv("THREADGLASS_MAX_DISK_MB", "0")
    run(sqlite_workspace)
    restore_old_run(sqlite_workspace, "sqlite", THREAD, OLD)
    assert (answers(sqlite_workspace, THREAD), lines(sqlite_workspace)) == (PAID, LINES)


def test_a_copy_that_fails_leaves_the_thread_alone(sqlite_workspace, provider, monkeypatch):
    def refuse(*_):
        raise Problem("The disk is full.")

    chat(sqlite_workspace, provider)
    monkeypatch.setattr(Ledger, "save_turn", refuse)
    with pytest.raises(Problem, match="full"):
        run(sqlite_workspace)
    assert answers(sqlite_workspace, THREAD) == PAID
    assert rows_holding(OLD, sqlite_workspace.database) == []


def test_an_old_run_that_is_written_to_is_a_thread_of_its_own(sqlite_workspace, provider):
    chat(sqlite_workspace, provider)
    run(sqlite_workspace, FAILS_AT_ONCE)
    change(sqlite_workspace, thread=OLD, code=STARTER)
    write(sqlite_workspace, "Thanks.")
    change(sqlite_workspace, thread=THREAD)
    layout.remove(sqlite_workspace, "anna")
    assert threads(sqlite_workspace) == {OLD: 5}


def test_delete_user_erases_the_old_run(workspace, provider):
    chat(workspace, provider)
    run(workspace, FAILS_AT_ONCE)
    layout.remove(workspace, "anna")
    assert rows_holding("Paid answer", workspace.database) == []
    assert rows_holding(THREAD, workspace.database) == []


def test_the_old_run_follows_a_thread_that_is_set_aside(sqlite_workspace, provider):
    workspace = sqlite_workspace
    chat(workspace, provider)
    run(workspace, FAILS_AT_ONCE)
    change(workspace, code=STARTER)
    assert layout.lay_out(workspace, Workbench.named("trim", "en")) == ["anna-2", OLD]
    assert answers(workspace, OLD) == PAID

    layout.bring_back(workspace)
    keys = {column.thread: column.key for column in load_workbench(workspace).columns}
    retry(workspace, keys["anna-2"])
    assert threads(workspace) == {"anna-2": 4}


def test_reset_erases_an_old_run_of_scripted_lines(sqlite_workspace):
    anna = Column(name="Anna", thread=THREAD, key="anna", policy="code", lines=LINES)
    layout.lay_out(sqlite_workspace, Workbench(columns=[anna]))
    run(sqlite_workspace)
    run(sqlite_workspace, FAILS_AT_ONCE)
    assert OLD in threads(sqlite_workspace)
    assert (layout.reset(sqlite_workspace), threads(sqlite_workspace)) == ([], {})


def die_during_run(location, moment):
    """Kill this process at that moment of Run."""

    def die(*_):
        os.kill(os.getpid(), processes.KILL)

    def erase_checkpoints_only(memory, thread):
        memory.saver.delete_thread(thread)
        die()

    def save_turn(ledger, thread, *turns):
        if moment == "copying":
            die()
        if moment in ("erasing", "emptied") and turns[0].status == "queued":
            die()
        if moment == "third line" and thread == THREAD and turns[0].number == 3:
            die()
        real_save_turn(ledger, thread, *turns)

    real_save_turn, Ledger.save_turn = Ledger.save_turn, save_turn
    if moment == "copied":
        Memory.erase = die
    elif moment == "erasing" and "://" in location:  # SQLite erases in one transaction.
        Memory.erase = erase_checkpoints_only
    run(processes.open_as_host(location))


@pytest.mark.parametrize("moment", ["copying", "copied", "erasing", "emptied", "third line"])
def test_a_killed_process_loses_no_answer_and_leaves_no_copy(location, provider, moment):
    chat(processes.open_as_host(location), provider)
    assert processes.was_killed(processes.start(die_during_run, location, moment))

    workspace = processes.open_as_host(location)
    for old in workspace.old_runs("sqlite").needed(THREAD):
        restore_old_run(workspace, "sqlite", THREAD, old)
    assert (answers(workspace, THREAD), lines(workspace)) == (PAID, LINES)
    run(workspace)
    assert len(answers(workspace, THREAD)) == 4
    assert rows_holding("Paid answer", workspace.database) == []


def test_expiry_erases_a_copy_that_was_cut_off(
    sqlite_host, postgres_location, provider, monkeypatch
):
    monkeypatch.setenv("THREADGLASS_DATABASE_URL", postgres_location)
    visitor = new_visitor()
    workspace = Workspace(visitor.home.database, visitor.home.scope)
    chat(workspace, provider)
    workspace.old_runs("sqlite").assign(OLD, THREAD)
    with monkeypatch.context() as patched:
        patched.setattr(Ledger, "save_turn", lambda *_: None)
        workspace.memory().copy(THREAD, workspace.memory(), OLD)
    backend().remove(visitor.id)
    assert rows_holding("Paid answer", workspace.database) == []
