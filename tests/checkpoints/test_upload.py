import gzip
import io
import pickle
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import agent, read_file, say, texts
from threadglass.agent import CallRecorder
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.upload import Upload, calls_beside, kinds_in, unpack
from threadglass.agent.problems import Problem
from threadglass.agent.settings import MB, Limits

LIMITS = Limits(upload_mb=1, unzipped_mb=2)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "a.db"
    with SqliteSaver.from_conn_string(str(path)) as saver:
        say(agent(saver), "one")
        return {f"a.db{end}": Path(f"{path}{end}").read_bytes() for end in ("-shm", "-wal", "")}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return {"a.zip": content.getvalue()}


def uploads(files):
    return [Upload(name, len(data), io.BytesIO(data)) for name, data in files.items()]


def opened(files, folder):
    return texts(read_file(unpack(uploads(files), folder, LIMITS))[-1].after)


def gzipped(files):
    return {f"{name}.gz": gzip.compress(data) for name, data in files.items()}


@pytest.mark.parametrize("pack", [dict, zipped, gzipped])
def test_a_database_and_its_wal_are_known_by_content(files, pack, tmp_path):
    renamed = {f"../file {at}": data for at, data in enumerate(files.values())}
    (folder := tmp_path / "inner").mkdir()
    assert opened(pack(renamed | {"README": b"hello"}), folder) == ["one", "ok"]
    assert list(tmp_path.iterdir()) == [folder]


def test_of_two_logs_the_one_of_the_same_name_is_taken(files, tmp_path):
    other = {"b.db-wal": files["a.db-wal"][:32]}
    assert opened(other | files, tmp_path) == ["one", "ok"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Checkpoints and their separate calls. The last turn of each is only in its -wal file."""
    folder = tmp_path_factory.mktemp("recorded")
    with SqliteSaver.from_conn_string(str(folder / "a.db")) as saver:
        graph = agent(saver).with_config(callbacks=[CallRecorder(folder / "a.calls.db")])
        say(graph, "one")
        with closing(sqlite3.connect(folder / "a.calls.db")) as viewer:
            viewer.execute("PRAGMA journal_mode=WAL")
            viewer.execute("SELECT * FROM sqlite_master").fetchall()
            say(graph, "two")
            return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def backwards(files):
    return dict(reversed(files.items()))


def as_second_downloads(files):
    return {name.replace(".db", f" ({at}).db"): files[name] for at, name in enumerate(files)}


@pytest.mark.parametrize("pack", [dict, backwards, zipped, gzipped, as_second_downloads])
def test_the_recorders_database_is_used_with_its_own_log(recorded, pack, tmp_path):
    assert recorded["a.calls.db-wal"]
    database = unpack(uploads(pack(recorded)), tmp_path, LIMITS)
    with open_database(str(database), str(calls_beside(database))) as history:
        sent = [texts(call.sent) for step in history.steps("t") for call in step.calls or ()]
    assert sent == [["one"], ["one", "ok", "two"]]


def test_the_recorders_database_needs_checkpoints_and_comes_once(recorded, tmp_path):
    calls = {"calls.db": recorded["a.calls.db"]}
    with pytest.raises(Problem, match="Upload the checkpoints' database too"):
        opened(calls, tmp_path)
    with pytest.raises(Problem, match="one database at a time"):
        opened(recorded | calls, tmp_path)


def test_a_database_is_told_by_its_tables(recorded, tmp_path):
    def kinds(files):
        return kinds_in(uploads(files), tmp_path, LIMITS)

    assert kinds({"agent.db": recorded["a.calls.db"]}) == {"calls"}
    assert kinds({"calls.db": recorded["a.db"]}) == {"checkpoints"}
    assert kinds(zipped(recorded)) == {"checkpoints", "calls"}
    assert kinds(zipped({"a.db-wal": recorded["a.db-wal"]})) == set()
    assert kinds({"notes.txt": b"hello"}) == {"checkpoints"}


def locked(files):
    content = bytearray(zipped(files)["a.zip"])
    content[content.index(b"PK\x01\x02") + 8] |= 1
    return {"a.zip": bytes(content)}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda files: {"a.db": files["a.db"]}, "without its -wal file"),
        (lambda files: {"a.db-wal": files["a.db-wal"]}, "-wal file alone"),
        (lambda files: files | {"b.db": files["a.db"]}, "one database at a time"),
        (lambda f: {"a": f["a.db"], "b": f["a.db-wal"], "c": f["a.db-wal"]}, "one -wal file"),
        (lambda _: {"a.db": b""}, "is empty"),
        (lambda _: zipped({"notes.txt": b"hello"}), "not a SQLite database"),
        (lambda _: zipped({}), "must hold 1 to 200 files"),
        (lambda _: zipped(dict.fromkeys(map(str, range(201)), b"")), "must hold 1 to 200 files"),
        (lambda files: {"a.zip": zipped(files)["a.zip"][:-40]}, "zip file cannot be read"),
        (lambda files: zipped(files, zipfile.ZIP_BZIP2), "unusual compression"),
        (lambda f: {"a.db.gz": gzip.compress(f["a.db"])[:-9]}, "gzip file cannot be read"),
        (lambda _: zipped({".langgraph_api/store.pckl": pickle.dumps({})}), "langgraph dev"),
        (lambda f: {"a.db": f["a.db"], "other.db-wal": f["a.db-wal"]}, "another database"),
        (locked, "zip file is encrypted"),
    ],
)
def test_a_bad_upload_is_refused_by_cause(files, make, cause, tmp_path):
    with pytest.raises(Problem, match=cause):
        opened(make(files), tmp_path)


def test_a_large_upload_is_refused_unread(tmp_path):
    (unreadable := io.BytesIO()).close()
    with pytest.raises(Problem, match="limit of 1 MB"):
        unpack([Upload("a.db", MB + 1, unreadable)], tmp_path, LIMITS)


@pytest.mark.parametrize("pack", [zipped, gzipped])
def test_a_zip_that_would_swell_is_refused_unwritten(pack, tmp_path):
    with pytest.raises(Problem, match=r"Unzipped.*limit of 2 MB"):
        opened(pack({"a.db": bytes(3 * MB)}), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_zip_of_very_many_files_is_refused_unlisted(tmp_path, monkeypatch):
    files = zipped(dict.fromkeys(map(str, range(5_000)), b""))
    monkeypatch.setattr(zipfile, "ZipFile", lambda *_: pytest.fail("listed"))
    with pytest.raises(Problem, match="must hold 1 to 200 files"):
        opened(files, tmp_path)
