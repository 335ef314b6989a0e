import gzip
import lzma
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import agent, alter, read_file, saver_of, say, texts, write_file
from threadglass.agent.checkpoints.decode import DataOnlySerializer
from threadglass.agent.checkpoints.external.database import is_ours_or_new, open_database
from threadglass.agent.checkpoints.external.headers import read_only_uri
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database.base import connect_database


@pytest.fixture
def file(tmp_path):
    return write_file(tmp_path / "agent.db", "one", "two")


@pytest.fixture
def live(tmp_path):
    """An agent that has its file open, with all that it wrote still in the -wal."""
    with SqliteSaver.from_conn_string(str(tmp_path / "live.db")) as saver:
        say(graph := agent(saver), "one", "two")
        yield graph


def copy_of_live(tmp_path, *suffixes):
    (folder := tmp_path / "copy").mkdir()
    for suffix in suffixes:
        shutil.copy(tmp_path / f"live.db{suffix}", folder)
    return folder / "live.db"


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def refusal(path):
    with pytest.raises(Problem) as caught:
        read_file(path)
    return str(caught.value)


@pytest.mark.parametrize("name", ["a b.db", "a?mode=rwc#x", "100%25.db", "база", "~copy.db"])
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_closed_file_of_any_name_is_left_as_it_was(file, name, journal, monkeypatch):
    alter(file, f"PRAGMA journal_mode={journal}")
    file.rename(file.with_name(name))
    monkeypatch.chdir(file.parent)
    before = contents(file.parent)
    assert len(read_file(name)) == 4
    assert contents(file.parent) == before


@pytest.mark.parametrize("suffixes", [("", "-wal"), ("", "-wal", "-shm")])
def test_a_copy_with_its_wal_is_left_as_it_was(live, tmp_path, suffixes):
    path = copy_of_live(tmp_path, *suffixes)
    before = contents(path.parent)
    assert texts(read_file(path)[-1].after) == ["one", "ok", "two", "ok"]
    assert contents(path.parent) == before


@pytest.mark.parametrize("suffixes", [("", "-wal"), ("", "-wal", "-shm"), ()])
def test_read_only_files_in_a_read_only_folder(live, tmp_path, suffixes):
    path = copy_of_live(tmp_path, *suffixes)
    if not suffixes:
        write_file(path, "one", "two")
    for each in (*path.parent.iterdir(), path.parent):
        each.chmod(0o555)
    try:
        assert len(read_file(path)) == 4
    finally:
        path.parent.chmod(0o755)


def test_an_agent_is_followed_while_it_writes(live, tmp_path):
    writer = threading.Thread(target=say, args=(live, *"abcdefghij"))
    writer.start()
    counts = []
    while writer.is_alive():
        steps = read_file(tmp_path / "live.db")
        assert not any(step.unreadable for step in steps)
        counts.append(len(steps))
    writer.join()
    assert counts == sorted(counts)
    assert len(read_file(tmp_path / "live.db")) == 24


def test_an_agent_that_closes_its_file_just_as_it_is_opened(live, tmp_path, monkeypatch):
    connect = sqlite3.connect

    def too_late(*args, **kwargs):
        live.checkpointer.conn.close()
        return connect(*args, **kwargs)

    monkeypatch.setattr(sqlite3, "connect", too_late)
    assert len(read_file(tmp_path / "live.db")) == 4


def test_a_look_does_not_drop_this_process_s_locks(live, tmp_path):
    read_file(path := tmp_path / "live.db")
    # The last program to close a database deletes its -wal. This one must know that it is not.
    visit = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]);"
    visit += "c.execute('SELECT 1 FROM writes').fetchall(); c.close()"
    subprocess.run([sys.executable, "-c", visit, path], check=True)
    assert Path(f"{path}-wal").exists()


def test_a_copy_without_its_wal(live, tmp_path):
    assert "copied without its -wal file" in refusal(copy_of_live(tmp_path, ""))
    assert "-wal file alone" in refusal(tmp_path / "live.db-wal")


def test_a_copy_without_its_wal_whose_tables_were_made_earlier(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "live.db")) as saver:
        saver.setup()
        saver.conn.execute("PRAGMA wal_checkpoint")
        say(agent(saver), "one")
        assert "lacks its -wal file" in refusal(copy_of_live(tmp_path, ""))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda _: b"", "The file is empty."),
        (lambda _: b"id,text\n1,hello\n", "The file is not a SQLite database."),
        (lambda whole: b"PK\x03\x04" + whole, "is a zip"),
        (gzip.compress, "archive (gzip)"),
        (lzma.compress, "archive (xz)"),
        (pickle.dumps, "pickle format"),
        (lambda _: b"PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;", "is a dump"),
        (lambda whole: whole[:50], "truncated: only 50 bytes"),
        (lambda whole: whole[:9000], "truncated: 9000 of its"),
        (lambda whole: random.Random(0).randbytes(len(whole)), "or it is encrypted"),
        (lambda whole: whole[:100] + bytes(len(whole) - 100), "damaged"),
        (lambda whole: whole.replace(b"TABLE writes", b"\xffABLE writes"), "damaged"),
    ],
)
def test_a_bad_file_is_refused_by_cause(file, spoil, cause):
    file.write_bytes(spoil(file.read_bytes()))
    assert cause in refusal(file)


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path / "none.db", tmp_path, "nul\0.db"):
        assert refusal(path) == f"There is no file {path}."
    assert "cannot be read" in refusal(tmp_path / ("x" * 300))
    assert not contents(tmp_path)


@pytest.mark.parametrize("table", ["songs", "checkpoints"])
def test_another_program_s_database(tmp_path, table):
    alter(tmp_path / "a.db", f"CREATE TABLE {table} (id)")
    assert refusal(tmp_path / "a.db").endswith(f"no LangGraph checkpoints, only: {table}.")


def test_encrypted_checkpoints(file):
    alter(file, "UPDATE checkpoints SET type = 'msgpack+aes'")
    assert refusal(file) == "The checkpoints are encrypted (msgpack+aes). Decrypt a copy first."


def test_only_our_own_or_a_new_database_may_become_a_workspace(file, tmp_path):
    assert is_ours_or_new(str(tmp_path / "ours.db"))
    store = connect_database(str(tmp_path / "ours.db"))
    assert is_ours_or_new(str(store.path))
    assert not is_ours_or_new(str(file))


def test_listing_ten_thousand_threads_decodes_nothing(file, monkeypatch):
    alter(
        file,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9999)"
        " INSERT INTO checkpoints SELECT i, '', checkpoint_id, NULL, type, checkpoint, metadata"
        " FROM n, (SELECT * FROM checkpoints ORDER BY checkpoint_id LIMIT 1)",
    )
    monkeypatch.setattr(DataOnlySerializer, "loads_typed", lambda *_: pytest.fail("decoded"))
    with open_database(str(file)) as history:
        threads = list(history.heads())
    assert (len(threads), threads[0]) == (10_000, "t")


def test_the_connection_cannot_write(live, tmp_path):
    with open_database(str(tmp_path / "live.db")) as history:
        sql = history.backend.sql
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            sql("DELETE FROM writes", ())


def test_postgres_is_read_through_a_connection_that_cannot_write(postgres_url, request):
    assert "no tables" in refusal(postgres_url)
    with saver_of("postgres", request) as saver:
        say(agent(saver), "one")
    assert texts(read_file(postgres_url)[-1].after) == ["one", "ok"]
    with pytest.raises(Problem, match="read-only"), open_database(postgres_url) as history:
        history.backend.sql("DELETE FROM checkpoints", ())


def test_a_postgres_error_does_not_show_the_password(postgres_url):
    said = refusal(f"{postgres_url}{'&' if '?' in postgres_url else '?'}dbname=no&password=hunter2")
    assert said.startswith("Postgres failed:")
    assert "hunter2" not in said


class Reversing:
    def encrypt(self, plain):
        return "mirror", plain[::-1]

    def decrypt(self, name, secret):
        return secret[::-1]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_encryption_is_named_though_no_writes_were_stored(kind, request, tmp_path):
    path = str(tmp_path / "a.db")
    is_file = kind == "sqlite"
    with SqliteSaver.from_conn_string(path) if is_file else saver_of(kind, request) as saver:
        saver.serde = EncryptedSerializer(Reversing())
        say(agent(saver), "one", durability="exit")
    location = path if is_file else request.getfixturevalue("postgres_url")
    assert "encrypted (msgpack+mirror)" in refusal(location)


@pytest.mark.filterwarnings("ignore:ShallowPostgresSaver")
def test_a_shallow_saver_is_named(postgres_url):
    from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver

    with ShallowPostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        say(agent(saver), "one")
    assert refusal(postgres_url).startswith("ShallowPostgresSaver wrote this database.")


def test_the_oldest_layout_is_named(tmp_path):
    alter(tmp_path / "a.db", "CREATE TABLE checkpoints (thread_id, thread_ts, checkpoint)")
    assert "before August 2024" in refusal(tmp_path / "a.db")


def test_the_folder_of_langgraph_dev_is_named(tmp_path):
    (folder := tmp_path / ".langgraph_api").mkdir()
    (folder / "store.pckl").write_bytes(pickle.dumps({}))
    for path in (tmp_path, folder, folder / "store.pckl"):
        assert "“langgraph dev”" in refusal(path)


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\a b.db"), "file:////server/share/a%20b.db"),
        (PureWindowsPath(r"C:\data\a#.db"), "file:///C:/data/a%23.db"),
        (PurePosixPath("/data/a?.db"), "file:///data/a%3F.db"),
    ],
)
def test_a_uri_never_has_a_host(path, uri):
    assert read_only_uri(path) == f"{uri}?mode=ro"
