"""A database and its -wal, as they are copied from under a running agent."""

import io
from pathlib import Path
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import agent, read_file, say, texts
from threadglass.agent.checkpoints.external import wal
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.upload import Upload, unpack
from threadglass.agent.problems import Problem
from threadglass.agent.settings import Limits

FRAME = 24 + 4096


def copied(path, *actions):
    """Both files after the actions, each of which is a line to say, a PRAGMA or a function."""
    with SqliteSaver.from_conn_string(str(path)) as saver:
        for action in actions:
            if callable(action):
                action(saver)
            elif action.startswith("PRAGMA"):
                saver.conn.execute(action).fetchall()
            else:
                say(agent(saver), action, thread=path.stem, durability="sync")
        return path.read_bytes(), Path(f"{path}-wal").read_bytes()


def by_upload(folder, database, log):
    files = {"x.db": database, "x.db-wal": log}
    uploads = [Upload(name, len(data), io.BytesIO(data)) for name, data in files.items()]
    return unpack(uploads, folder, Limits())


def by_path(folder, database, log):
    (folder / "x.db").write_bytes(database)
    (folder / "x.db-wal").write_bytes(log)
    return folder / "x.db"


@pytest.fixture(params=[by_upload, by_path])
def read(request, tmp_path):
    def newest(database, log):
        (folder := tmp_path / "copy").mkdir()
        with open_database(str(request.param(folder, database, log))) as history:
            return texts(history.steps(next(iter(history.heads())))[-1].after)[::2]

    return newest


RESTART, APPLY = "PRAGMA wal_checkpoint(RESTART)", "PRAGMA wal_checkpoint(PASSIVE)"
EMPTY = "PRAGMA wal_checkpoint(TRUNCATE)"


@pytest.mark.parametrize(
    ("actions", "said"),
    [
        (["one", "two"], ["one", "two"]),
        (["one", EMPTY, "two"], ["one", "two"]),
        (["one", "two", EMPTY], ["one", "two"]),
        (["one", "two", APPLY], ["one", "two"]),
        (["one", "two", "three", RESTART, "four"], ["one", "two", "three", "four"]),
        (["one", EMPTY, lambda saver: saver.delete_thread("a"), "two"], ["two"]),
        (
            [
                "one" * 9000,
                lambda s: s.delete_thread("a"),
                "two",
                EMPTY,
                lambda s: s.conn.execute("VACUUM"),
            ],
            ["two"],
        ),
    ],
)
def test_a_true_pair_is_read(read, tmp_path, actions, said):
    assert read(*copied(tmp_path / "a.db", *actions)) == said


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return copied(tmp_path_factory.mktemp("live") / "a.db", "one", EMPTY, "two", "three")


def spoiled(log, at, size):
    return log[:at] + bytes(byte ^ 1 for byte in log[at : at + size]) + log[at + size :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda log: bytes(32) + log[32:], "-wal file is damaged"),
        (lambda log: bytes(len(log)), "-wal file is damaged"),
        (lambda log: spoiled(log, 17, 1), "-wal file is damaged"),
        (lambda log: spoiled(log, 25, 1), "-wal file is damaged"),
        (lambda log: log[:20], "cut short"),
        (lambda log: log[: len(log) // 2 + 1], "cut short"),
        (lambda log: log[: 32 + FRAME], "cut short"),
        (lambda log: spoiled(log, 32 + 5 * FRAME + 900, 1), "-wal file is damaged"),
        (lambda log: spoiled(log, len(log) - 9, 1), "-wal file is damaged"),
        (lambda log: log[: -5 * FRAME] + bytes(5 * FRAME), "-wal file is damaged"),
    ],
)
def test_a_damaged_log_is_named(read, pair, spoil, cause):
    with pytest.raises(Problem, match=cause):
        read(pair[0], spoil(pair[1]))


@pytest.mark.parametrize(
    "actions",
    [
        ["uno", "dos", "tres", "cuatro", EMPTY, "cinco"],
        ["PRAGMA page_size=1024", "uno"],
    ],
)
def test_another_databases_log_is_named_if_it_does_not_fit(read, pair, tmp_path, actions):
    with pytest.raises(Problem, match="belongs to another database"):
        read(pair[0], copied(tmp_path / "b.db", *actions)[1])


def test_an_index_that_only_its_own_program_can_check_is_no_fault(read, tmp_path):
    def add_index(saver):
        saver.conn.create_function("own", 1, len, deterministic=True)
        saver.conn.executescript(
            "CREATE TABLE notes (text); CREATE INDEX own ON notes (own(text));"
            " INSERT INTO notes VALUES ('a')"
        )

    assert read(*copied(tmp_path / "a.db", "one", EMPTY, add_index, "two")) == ["one", "two"]


def test_a_cut_log_is_named_beside_an_shm_file_too(pair, tmp_path):
    path = by_path(tmp_path, pair[0], pair[1][:-100])
    Path(f"{path}-shm").write_bytes(bytes(32768))
    with pytest.raises(Problem, match="cut short"), open_database(str(path)):
        pass


def test_a_writer_that_is_held_up_inside_a_page_is_waited_for(tmp_path, monkeypatch):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        say(agent(saver), "one")
        with Path(f"{path}-wal").open("ab", buffering=0) as log:
            log.write(bytes(1000))
            waits = []

            def finish_the_page(seconds):
                waits.append(seconds)
                log.write(bytes(FRAME - 1000))

            # The writer goes on only once the reader waits for it, and the clock stands still.
            clock = SimpleNamespace(monotonic=lambda: 0, sleep=finish_the_page)
            monkeypatch.setattr(wal, "time", clock)
            assert texts(read_file(path)[-1].after) == ["one", "ok"]
            assert len(waits) == 1


def test_only_a_file_that_comes_alone_may_be_behind(pair, tmp_path):
    with open_database(str(path := by_path(tmp_path, *pair))) as history:
        assert not history.without_wal
    Path(f"{path}-wal").unlink()
    with open_database(str(path)) as history:
        assert history.without_wal
