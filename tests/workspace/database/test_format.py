"""`workspace-format-1.db` is a visitor's file as version 0.1.0 wrote it. Never write it again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.workspace.turns.chat import (
    after_server_restart,
    reply,
    roles,
    say,
    statuses,
    stored,
    view,
)
from threadglass.agent import settings
from threadglass.agent.hosting import host
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns.workbench import load_workbench
from threadglass.agent.workspace.database.ledger import FORMAT
from threadglass.agent.workspace.database.location import open_store

VERA = "вера-1"
VISITOR = "a" * 32


@pytest.fixture
def path(sqlite_host):
    folder = settings.data_dir() / "workspaces" / VISITOR
    folder.mkdir(parents=True)
    original = Path(__file__).with_name("workspace-format-1.db")
    return shutil.copyfile(original, folder / "workspace.db")


def test_format_1_opens_whole(path):
    visitor = host.visitor(VISITOR, returning=True)
    home = visitor.home
    assert visitor.event is None
    threads = home.memory().ledger.threads()
    assert threads == {"anna-1": 4, "boris-1": 4, VERA: 2}
    workbench = load_workbench(home)
    assert [(column.name, column.policy) for column in workbench.columns] == [
        ("Anna", "trim:messages=6"),
        ("Boris", "summarize:messages=7,keep=3"),
    ]
    assert workbench.is_finished

    for thread, turns in threads.items():
        for number in range(1, turns + 1):
            shown = view(home, thread, turn=number)
            (call,) = shown.steps[-1].calls or shown.failed_calls
            assert shown.steps[0].after[-1].text == shown.turn.text
            assert shown.turn.text in [message.text for message in call.sent]

    trace = view(home, facts=["Anna"]).traces["Anna"]
    assert (trace.status, trace.loss.turn, trace.reason) == ("lost", 4, "trimmed")
    assert view(home, "boris-1").steps[1].calls[0].purpose == "summary"
    assert stored(home, "boris-1")[0].summary == "summarization"
    assert roles(home, VERA) == ["user", "assistant", "tool", "assistant", "user"]
    assert "no longer fits the context window" in str(view(home, VERA).problem)


def test_a_copy_of_its_thread_has_the_same_calls(path):
    home = host.visitor(VISITOR, returning=True).home
    copy = home.copy("sqlite", "boris-1", [])
    history = home.memory().history()
    calls = [step.calls for step in history.steps("boris-1")]
    assert any(calls)
    assert [step.calls for step in history.steps(copy)] == calls


def test_its_threads_go_on(path):
    visitor = host.visitor(VISITOR, returning=True)
    say(visitor.home, "What is my order number?", thread="boris-1")
    say(visitor.home, None, thread=VERA)
    home = after_server_restart(visitor).home
    assert "2087" in reply(home, "boris-1")
    assert statuses(home, "boris-1")[-1] == (5, "answered")
    assert statuses(home, VERA) == [(1, "answered"), (2, "answered")]


def test_a_newer_file_is_refused_and_left_as_it_is(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE threadglass_format SET version = ?", (FORMAT + 1,))
    content = path.read_bytes()
    with pytest.raises(Problem, match="A newer Threadglass wrote this database"):
        host.visitor(VISITOR, returning=True)
    assert path.read_bytes() == content


def test_a_newer_postgres_database_is_refused_and_left_as_it_is(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE threadglass_format AS SELECT {FORMAT + 1} AS version")
        with pytest.raises(Problem, match="A newer Threadglass wrote this database"):
            open_store(postgres_url)
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert tables.fetchall() == [("threadglass_format",)]


def test_another_programs_file_is_refused_and_left_as_it_is(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    content = path.read_bytes()
    with pytest.raises(Problem, match="another program's database"):
        open_store(str(path))
    assert path.read_bytes() == content
