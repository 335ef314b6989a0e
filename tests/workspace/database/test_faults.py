import shutil
import sqlite3
from contextlib import closing

import pytest
from psycopg_pool.base import AttemptWithBackoff

from tests.released.pages import VISITOR, texts, visit
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    NAME,
    PATIENCE,
    THREAD,
    after_server_restart,
    files_holding,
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
from threadglass.agent.hosting.backends import backend
from threadglass.agent.workspace.database import postgres as postgres_store
from threadglass.agent.workspace.database import sqlite
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.database.faults import Damage, storage_problem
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
    workspace.database.saver.conn.close()
    return workspace.database.path


def refusal(workspace, text):
    """Send a message that cannot be stored. The page then puts the text back into its box."""
    with pytest.raises(Exception) as raised:
        send(workspace, request_for(text))
    return str(storage_problem(raised.value))


def test_a_disk_that_fills_at_any_point_of_a_turn():
    text, full = "word " * 1_000, "The disk is full. Earlier turns are safe."
    for room in range(0, 100, 2):
        home = new_visitor().home
        say(home, NAME)
        pages = home.database.sql("PRAGMA page_count")[0][0]
        home.database.sql(f"PRAGMA max_page_count = {pages + room}")
        if room == 0:
            assert refusal(home, text) == full
            home.database.sql("PRAGMA max_page_count = 100000")
            submit(home, text)
        else:
            shown = submit(home, text)
            if not shown.can_retry:
                break
            assert str(shown.unsent_cause or shown.problem) == full
            assert reply(home, turn=1) == "Got it."
            home.database.sql("PRAGMA max_page_count = 100000")
            assert not retry(home, shown).can_retry
        assert (said(home), roles(home)) == ([NAME, text], ["user", "assistant"] * 2), room
    assert 4 < room < 98


def test_a_locked_file_can_be_read_and_refuses_a_message(monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    visitor = new_visitor()
    say(visitor.home, *LINES[:2])
    with closing(sqlite3.connect(visitor.home.database.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        visitor = after_server_restart(visitor)
        assert "has locked the database" in refusal(visitor.home, LINES[2])
        assert "1042 is packed" in reply(visitor.home)
    assert visitor.event is None
    submit(visitor.home, LINES[2])
    assert_whole(visitor.home)


def test_a_file_that_is_locked_in_mid_turn_keeps_the_waiting_message(provider, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    home = new_visitor().home
    say(home, NAME)
    with closing(sqlite3.connect(home.database.path)) as other:
        with holding(provider) as asked:
            send(home, request_for(ASK_ORDER, model=served_by(provider)), request_for(LINES[2]))
            assert asked.wait(PATIENCE)
            other.execute("BEGIN EXCLUSIVE")
        assert home.queue.wait(PATIENCE)
        shown = view(home)
    ((text, cause),) = unsent(shown)
    assert (text, "has locked the database" in cause) == (LINES[2], True)
    retry(home, shown)
    assert_whole(home)


def test_a_message_for_several_threads_is_queued_for_all_or_for_none(monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    home = new_visitor().home
    with closing(sqlite3.connect(home.database.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(sqlite3.OperationalError):
            send(home, request_for(NAME, thread="boris-1", memory="memory"), request_for(NAME))
    assert home.memory("memory").ledger.all_turns("boris-1") == []


DAMAGE = {
    "overwritten": lambda path: path.write_bytes(b"not a database " * 500),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:10_000]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_set_aside_and_the_visitor_is_told(damage):
    visitor = new_visitor()
    say(visitor.home, NAME)
    path = close(visitor.home)
    DAMAGE[damage](path)
    content = path.read_bytes()
    visitor = after_server_restart(visitor)
    assert (visitor.event, view(visitor.home).turn) == ("damaged", None)
    assert path.with_suffix(".damaged").read_bytes() == content
    say(visitor.home, *LINES)
    assert_whole(after_server_restart(visitor).home)


def garble_a_page(database):
    database.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    [(page,)] = database.sql("SELECT rootpage FROM sqlite_master WHERE name = 'checkpoints'")
    with database.path.open("r+b") as file:
        file.seek((page - 1) * 4_096)
        file.write(b"\xff" * 4_096)
    database.sql("PRAGMA shrink_memory")


GARBLING = {
    "a page": garble_a_page,
    "a turn": lambda database: database.sql("UPDATE threadglass_turns SET data = '{\"numb'"),
    "the columns": lambda database: database.sql("UPDATE threadglass_documents SET data = '{'"),
}


@pytest.mark.parametrize("garbled", GARBLING)
def test_damage_that_a_page_meets_sets_the_file_aside(garbled):
    app = visit()
    database = host.visitor(VISITOR).home.database
    GARBLING[garbled](database)
    app.run()
    assert not app.exception
    assert any("set aside" in note for note in texts(app, "note"))
    assert database.path.with_suffix(".damaged").exists()
    assert say(host.visitor(VISITOR).home, NAME).status == "answered"


def test_a_sound_file_is_not_set_aside_for_a_row_that_we_cannot_use():
    home = new_visitor().home
    say(home, NAME)
    say(home, NAME, thread="boris-1")
    home.database.sql("UPDATE threadglass_turns SET data = '{}' WHERE thread = 'boris-1'")
    with pytest.raises(Damage):
        view(home, "boris-1")
    assert not home.database.set_aside_if_damaged()
    assert reply(home) == "Got it."


def test_a_garbled_checkpoint_fails_only_its_own_thread():
    home = new_visitor().home
    say(home, NAME)
    say(home, NAME, thread="boris-1")
    home.database.sql("UPDATE checkpoints SET checkpoint = x'c1c1c1' WHERE thread_id = 'boris-1'")
    assert all(step.unreadable for step in view(home, "boris-1").steps)
    assert "damaged" in str(submit(home, ASK_NAME, thread="boris-1").problem)
    say(home, ASK_NAME)
    assert reply(home) == ANSWER


@pytest.mark.parametrize("removed_by", ["erasing", "expiry"])
def test_the_text_in_a_file_that_was_set_aside_does_not_stay(removed_by, tmp_path):
    visitor = new_visitor()
    say(visitor.home, "I live in Zanzibar.")
    GARBLING["a turn"](visitor.home.database)
    assert visitor.home.database.set_aside_if_damaged()
    assert files_holding("Zanzibar", tmp_path) == ["workspace.damaged"]
    if removed_by == "erasing":
        visitor.home.erase_everywhere(THREAD)
    else:
        backend().remove(visitor.id)
    assert files_holding("Zanzibar", tmp_path) == []


def test_the_backup_of_an_earlier_release_is_removed(tmp_path):
    visitor = new_visitor()
    say(visitor.home, *LINES)
    for suffix in (".spare", ".spare-wal"):
        visitor.home.database.path.with_suffix(suffix).write_text("I live in Zanzibar.")
    assert_whole(after_server_restart(visitor).home)
    assert files_holding("Zanzibar", tmp_path) == []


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
    workspace = Workspace(connect_database(postgres_location))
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


def test_while_postgres_is_down_a_message_is_refused(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_store, "WAIT_SECONDS", 3)
    # The pause between the pool's attempts that a long outage leads to.
    monkeypatch.setattr(AttemptWithBackoff, "INITIAL_DELAY", 128)
    workspace = Workspace(connect_database(postgres_url))
    say(workspace, *LINES[:2])
    postgres.stop()
    try:
        assert refusal(workspace, LINES[2]).startswith("Postgres failed")
    finally:
        postgres.start()
    submit(workspace, LINES[2])
    assert_whole(workspace)
