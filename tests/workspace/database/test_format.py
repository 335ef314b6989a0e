"""`workspace-format-1.db` is a visitor's file as version 0.1.0 wrote it. Never write it again."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import psycopg
import pytest

from tests.workspace.database import processes
from tests.workspace.turns.chat import (
    after_server_restart,
    reply,
    roles,
    said,
    say,
    statuses,
    stored,
    submit,
    unsent,
    view,
)
from threadglass.agent import settings
from threadglass.agent.hosting import host
from threadglass.agent.middleware.sql import postgres_sql, sqlite_sql
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns.workbench import load_workbench
from threadglass.agent.workspace.database.base import SCOPE_END, connect_database
from threadglass.agent.workspace.database.migrations import FORMAT
from threadglass.agent.workspace.turns.workspace import Workspace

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
    home.copy("sqlite", "boris-1", "copy")
    history = home.memory().history()
    calls = [step.calls for step in history.steps("boris-1")]
    assert any(calls)
    assert [step.calls for step in history.steps("copy")] == calls


def test_its_threads_go_on(path):
    visitor = host.visitor(VISITOR, returning=True)
    say(visitor.home, "What is my order number?", thread="boris-1")
    say(visitor.home, None, thread=VERA)
    home = after_server_restart(visitor).home
    assert "2087" in reply(home, "boris-1")
    assert statuses(home, "boris-1")[-1] == (5, "answered")
    assert statuses(home, VERA) == [(1, "answered"), (2, "answered")]


FORMAT_1 = [
    "CREATE TABLE threadglass_format (version INTEGER PRIMARY KEY)",
    "INSERT INTO threadglass_format VALUES (1)",
    "CREATE TABLE threadglass_turns"
    " (thread TEXT, turn INTEGER, scope TEXT, data TEXT, PRIMARY KEY (thread, turn))",
    "CREATE INDEX threadglass_scopes ON threadglass_turns (scope, thread)",
    "CREATE TABLE threadglass_calls (thread TEXT, parent TEXT, position INTEGER, encoding TEXT,"
    " record BYTEA, PRIMARY KEY (thread, parent, position))",
    "CREATE TABLE threadglass_documents"
    " (thread TEXT, name TEXT, data TEXT, PRIMARY KEY (thread, name))",
]
SCOPES = ["", f"lessons{SCOPE_END}", f"{VISITOR}{SCOPE_END}lessons{SCOPE_END}"]
STOPPED = {"template": "The turn was stopped.", "values": {}}


@contextmanager
def plain_sql(location):
    if "://" in location:
        with psycopg.connect(location, autocommit=True) as connection:
            yield postgres_sql(connection)
    else:
        with closing(sqlite3.connect(location)) as connection:
            yield sqlite_sql(connection, nullcontext())


@pytest.fixture(params=["sqlite_location", "postgres_url"])
def with_unsent_messages(request):
    """Format 1, with a turn that was cut off and two unsent messages in each scope."""
    location = request.getfixturevalue(request.param)
    turn = {"number": 1, "text": "One.", "speaker": "Anna", "policy": "none", "scripted": False}
    turn |= {"base": None, "status": "open"}
    documents = {
        "unsent/18f2-00000002": {"text": "Three.", "scripted": True, "problem": STOPPED},
        "unsent/18f2-00000001": {"text": "Два.", "scripted": False, "problem": None},
    }
    with plain_sql(location) as sql:
        for statement in FORMAT_1:
            sql(statement)
        for scope in SCOPES:
            thread = f"{scope}anna-1"
            row = (thread, scope, json.dumps(turn))
            sql("INSERT INTO threadglass_turns VALUES (?, 1, ?, ?)", row)
            for name, fields in documents.items():
                data = json.dumps({"id": name[7:], "speaker": "Boris", "format": 1, **fields})
                sql("INSERT INTO threadglass_documents VALUES (?, ?, ?)", (thread, name, data))
        sql("INSERT INTO threadglass_documents VALUES ('other', 'unsent/1', '{')")
    return location


def assert_migrated(location):
    for scope in SCOPES:
        workspace = Workspace(connect_database(location), scope)
        assert workspace.memory().ledger.queued_threads() == {"anna-1": 2}
        assert unsent(view(workspace)) == [(t, STOPPED["template"]) for t in ("Два.", "Three.")]
        shown = submit(workspace, None)
        assert said(workspace) == ["One.", "Два.", "Three."]
        assert [(turn.speaker, turn.scripted) for turn in shown.recent] == [
            ("Anna", False),
            ("Boris", False),
            ("Boris", True),
        ]
    assert workspace.database.sql("SELECT name FROM threadglass_documents") == [("unsent/1",)]


def test_unsent_messages_of_format_1_become_queued_turns(with_unsent_messages):
    assert_migrated(with_unsent_messages)


def test_a_kill_during_the_migration_leaves_format_1_whole(with_unsent_messages):
    assert processes.was_killed(processes.start(processes.die_in_a_migration, with_unsent_messages))
    with plain_sql(with_unsent_messages) as sql:
        assert sql("SELECT version FROM threadglass_format") == [(1,)]
    assert_migrated(with_unsent_messages)


def test_a_newer_file_is_refused_and_left_as_it_is(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("INSERT INTO threadglass_format VALUES (?)", (FORMAT + 1,))
    content = path.read_bytes()
    with pytest.raises(Problem, match="A newer Threadglass wrote this database"):
        host.visitor(VISITOR, returning=True)
    assert path.read_bytes() == content


def test_a_newer_postgres_database_is_refused_and_left_as_it_is(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE threadglass_format AS SELECT {FORMAT + 1} AS version")
        with pytest.raises(Problem, match="A newer Threadglass wrote this database"):
            connect_database(postgres_url)
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert tables.fetchall() == [("threadglass_format",)]


def test_another_programs_file_is_refused_and_left_as_it_is(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    content = path.read_bytes()
    with pytest.raises(Problem, match="another program's database"):
        connect_database(str(path))
    assert path.read_bytes() == content
