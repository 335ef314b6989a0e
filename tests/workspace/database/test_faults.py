import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from psycopg_pool.base import AttemptWithBackoff

from tests.workspace.database import processes
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    NAME,
    PATIENCE,
    after_server_restart,
    holding,
    new_visitor,
    reply,
    request_for,
    roles,
    said,
    say,
    served_by,
    statuses,
    submit,
    unsent,
    view,
)
from threadglass.agent import settings
from threadglass.agent.hosting import host
from threadglass.agent.workspace.database import postgres as postgres_store
from threadglass.agent.workspace.database import sqlite
from threadglass.agent.workspace.database.faults import Damage, Repaired
from threadglass.agent.workspace.database.location import open_store
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.workspace import Workspace

pytestmark = pytest.mark.usefixtures("sqlite_host")
LINES = [NAME, ASK_ORDER, "I live in Kazan."]


def retry(workspace, shown, **options):
    """What the Retry button sends."""
    assert shown.can_retry
    return submit(workspace, None, **options)


def assert_whole(workspace):
    assert statuses(workspace) == [(1, "answered"), (2, "answered"), (3, "answered")]
    assert "1042 is packed" in reply(workspace, turn=2)
    say(workspace, ASK_NAME)
    assert (said(workspace), reply(workspace)) == ([*LINES, ASK_NAME], ANSWER)


def close(workspace):
    workspace.store.saver.conn.close()
    return workspace.store.path


@pytest.mark.parametrize("schema", ["main", "backup"])
def test_a_disk_that_fills_at_any_point_of_a_turn(schema):
    text = "word " * 1_000
    for room in range(0, 100, 2):
        home = new_visitor().home
        say(home, NAME)
        pages = home.store.sql(f"PRAGMA {schema}.page_count", ())[0][0]
        home.store.sql(f"PRAGMA {schema}.max_page_count = {pages + room}", ())
        shown = submit(home, text)
        if not shown.can_retry:
            break
        cause = unsent(shown)[0][1] if shown.unsent else shown.problem
        assert str(cause) == "The disk is full. Earlier turns are safe."
        assert reply(home, turn=1) == "Got it."

        home.store.sql(f"PRAGMA {schema}.max_page_count = 100000", ())
        assert not retry(home, shown).can_retry
        assert (said(home), roles(home)) == ([NAME, text], ["user", "assistant"] * 2), room
    assert 4 < room < 98


def test_a_locked_file_can_be_read_and_holds_the_message_back(monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    visitor = new_visitor()
    say(visitor.home, *LINES[:2])
    with closing(sqlite3.connect(visitor.home.store.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        visitor = after_server_restart(visitor)
        shown = submit(visitor.home, LINES[2])
        assert "1042 is packed" in reply(visitor.home)
    assert "has locked the database" in unsent(shown)[0][1]
    assert visitor.event is None
    retry(visitor.home, shown)
    assert_whole(visitor.home)


DAMAGE = {
    "overwritten": lambda path: path.write_bytes(b"not a database " * 500),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:10_000]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_comes_back_from_its_backup(damage):
    visitor = new_visitor()
    say(visitor.home, *LINES)
    DAMAGE[damage](close(visitor.home))
    visitor = after_server_restart(visitor)
    assert visitor.event == "restored"
    assert_whole(visitor.home)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_backup_is_made_again(damage):
    visitor = new_visitor()
    say(visitor.home, *LINES)
    DAMAGE[damage](close(visitor.home).with_suffix(".spare"))
    visitor = after_server_restart(visitor)
    assert visitor.event is None
    DAMAGE[damage](close(visitor.home))
    assert_whole(after_server_restart(visitor).home)


def test_with_both_files_damaged_the_visitor_is_told_and_the_file_is_kept():
    visitor = new_visitor()
    say(visitor.home, NAME)
    path = close(visitor.home)
    for file in (path, visitor.home.store.backup):
        DAMAGE["overwritten"](file)
    visitor = after_server_restart(visitor)
    assert (visitor.event, view(visitor.home).turn) == ("damaged", None)
    assert path.with_suffix(".damaged").read_bytes().startswith(b"not a database")
    assert say(visitor.home, NAME).status == "answered"


def test_a_log_that_was_damaged_after_a_kill_loses_no_turn(sqlite_location):
    close(processes.open_as_host(sqlite_location))
    assert processes.was_killed(processes.start(processes.die_after, sqlite_location, LINES))
    DAMAGE["overwritten"](Path(f"{sqlite_location}-wal"))
    workspace = processes.open_as_host(sqlite_location)
    assert workspace.store.recovery == "restored"
    assert_whole(workspace)


@pytest.mark.parametrize(
    "garbling",
    [
        "UPDATE checkpoints SET checkpoint = x'c1c1c1'",
        "UPDATE threadglass_turns SET data = '{\"numb'",
    ],
)
@pytest.mark.parametrize("met_by", ["reading", "a turn"])
def test_damage_met_while_the_file_is_open_is_repaired(garbling, met_by):
    visitor = new_visitor()
    say(visitor.home, *LINES[:2])
    visitor.home.store.sql(garbling, ())
    if met_by == "reading":
        with pytest.raises(Repaired):
            view(visitor.home)
    shown = submit(visitor.home, LINES[2])
    if met_by == "a turn":
        retry(visitor.home, shown)
    assert (visitor.take_event(), visitor.event) == ("restored", None)
    assert_whole(visitor.home)

    # Damage so soon after is not mended by another restore.
    visitor.home.store.sql(garbling, ())
    with pytest.raises(Damage) as raised:
        view(visitor.home)
    assert not isinstance(raised.value, Repaired)


@pytest.mark.parametrize("restarted", [False, True])
def test_after_a_wipe_the_visitor_is_told_and_starts_afresh(restarted):
    visitor = new_visitor()
    say(visitor.home, NAME)
    shutil.rmtree(settings.data_dir())
    visitor = after_server_restart(visitor) if restarted else host.visitor(visitor.id)
    assert (visitor.event, view(visitor.home).turn) == ("wiped", None)
    say(visitor.home, *LINES)
    assert_whole(after_server_restart(visitor).home)


def test_damaged_host_records_shut_nobody_out():
    visitor = new_visitor()
    say(visitor.home, *LINES)
    DAMAGE["overwritten"](settings.data_dir() / "host.db")
    assert say(new_visitor().home, NAME).status == "answered"
    assert_whole(after_server_restart(visitor).home)


def test_postgres_restarts_between_turns_and_within_one(postgres, postgres_location, provider):
    workspace = Workspace(open_store(postgres_location))
    say(workspace, NAME)
    postgres.stop()
    postgres.start()
    with holding(provider) as asked:
        send(workspace, request_for(ASK_ORDER, model=served_by(provider)))
        assert asked.wait(PATIENCE)
        postgres.stop()
        postgres.start()
    assert workspace.queue.wait(PATIENCE)
    say(workspace, LINES[2])
    assert_whole(workspace)


def test_while_postgres_is_down_a_message_is_held_back(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_store, "WAIT_SECONDS", 3)
    # The pause between the pool's attempts that a long outage leads to.
    monkeypatch.setattr(AttemptWithBackoff, "INITIAL_DELAY", 128)
    workspace = Workspace(open_store(postgres_url))
    say(workspace, *LINES[:2])
    postgres.stop()
    try:
        send(workspace, request_for(LINES[2]))
        assert workspace.queue.wait(PATIENCE)
    finally:
        postgres.start()
    shown = view(workspace)
    assert unsent(shown)[0][1].startswith("Postgres failed")
    retry(workspace, shown)
    assert_whole(workspace)
