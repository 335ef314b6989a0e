import sqlite3
from contextlib import closing

import pytest

from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    NAME,
    THREAD,
    files_holding,
    new_visitor,
    reply,
    rows_holding,
    said,
    say,
    statuses,
    view,
)
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database import sqlite

SECRET = "Zanzibar"


def confide(workspace, memory="sqlite"):
    """The secret gets into checkpoints, writes, a summary, call records and a document."""
    lines = [f"I live in {SECRET}.", f"{SECRET} " * 2_000, "Hello.", "Thanks."]
    say(workspace, *lines, policy="summarize:messages=5,keep=1", memory=memory)
    # Earlier versions stored the traces of watched facts.
    statement = "INSERT INTO threadglass_documents VALUES (?, 'watch', ?)"
    workspace.memory(memory).ledger.sql(statement, (THREAD, SECRET))


def test_no_row_is_left_and_other_threads_stay(workspace):
    say(workspace, NAME, thread="anna-10")
    confide(workspace)
    assert len(rows_holding(SECRET, workspace.database)) == 5
    workspace.erase("sqlite", THREAD)

    assert rows_holding(SECRET, workspace.database) == []
    assert workspace.memory().ledger.threads() == {"anna-10": 1}
    say(workspace, ASK_NAME, thread="anna-10")
    assert reply(workspace, "anna-10") == ANSWER
    say(workspace, "Hello.")
    assert (said(workspace), statuses(workspace)) == (["Hello."], [(1, "answered")])


def test_no_byte_is_left_in_any_file(sqlite_host, tmp_path):
    home = new_visitor().home
    confide(home)
    say(home, NAME, thread="boris-1")
    assert "workspace.db-wal" in files_holding(SECRET, tmp_path)
    home.erase("sqlite", THREAD)
    assert files_holding(SECRET, tmp_path) == []
    assert files_holding(NAME, tmp_path) == ["workspace.db"]


@pytest.mark.parametrize("memory", ["none", "memory"])
def test_an_in_process_thread_never_reaches_a_file(sqlite_workspace, tmp_path, memory):
    confide(sqlite_workspace, memory)
    assert files_holding(SECRET, tmp_path) == []
    sqlite_workspace.erase(memory, THREAD)
    assert view(sqlite_workspace, memory=memory).turn is None
    assert said(sqlite_workspace, memory=memory) == []


def test_a_reader_that_keeps_the_text_in_the_log_is_named(sqlite_host, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    home = new_visitor().home
    confide(home)
    with closing(sqlite3.connect(home.database.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM checkpoints").fetchone()
        with pytest.raises(Problem, match="another program is reading the file"):
            home.erase("sqlite", THREAD)
    assert view(home).turn is None
