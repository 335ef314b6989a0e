"""A disk that is really full or read-only, and a system that keeps open files in place."""

import errno
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    NAME,
    THREAD,
    after_server_restart,
    files_holding,
    new_visitor,
    reply,
    said,
    say,
)
from threadglass.agent import settings
from threadglass.agent.hosting import backends, host
from threadglass.agent.hosting.host_records import HostRecords
from threadglass.agent.hosting.visitor import new_visitor_id
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.database.faults import storage_problem
from threadglass.agent.workspace.turns.workspace import Workspace, workspace_file

pytestmark = pytest.mark.usefixtures("sqlite_host")
PASTE = "Zanzibar. " * 3_000


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """The data folder, on a small disk of its own."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Mounting a disk takes Linux and root.")
    monkeypatch.setenv("THREADGLASS_DATA_DIR", str(folder / "data"))
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(65_536))
    assert shutil.disk_usage(disk).free == 0


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("kept_pastes", [0, 4])
def test_deleting_frees_room_on_a_full_disk(disk, restarted, kept_pastes):
    visitor = new_visitor()
    say(visitor.home, NAME, *["Hello. " * 4_000] * kept_pastes, thread="kept")
    say(visitor.home, *[PASTE] * 5)
    size = visitor.home.memory().size()
    if restarted:
        visitor.home.database.close()
    fill(disk)
    if restarted:
        visitor = after_server_restart(visitor)
        assert said(visitor.home) == [PASTE] * 5
        fill(disk)
    visitor.home.erase("sqlite", THREAD)

    assert shutil.disk_usage(disk).free > 500_000
    assert visitor.home.memory().size() < size - 500_000
    assert files_holding("Zanzibar", disk) == []
    visitor = after_server_restart(visitor)
    say(visitor.home, ASK_NAME, thread="kept")
    assert (visitor.event, said(visitor.home), reply(visitor.home, "kept")) == (None, [], ANSWER)

    (disk / "filler").unlink()
    visitor.home.erase("sqlite", "kept")
    new_visitor()
    assert (settings.data_dir() / "reserve").exists()


def test_deleting_frees_room_in_a_file_whose_log_is_empty(disk):
    workspace = Workspace(connect_database(str(disk / "own.db")))
    say(workspace, *[PASTE] * 6)
    workspace.database.sql("PRAGMA wal_checkpoint(TRUNCATE)", ())
    fill(disk)
    workspace.erase("sqlite", THREAD)
    assert shutil.disk_usage(disk).free > 500_000
    assert workspace.database.sql("PRAGMA journal_mode", ()) == [("wal",)]
    assert say(workspace, NAME).number == 1


@pytest.mark.parametrize("local", ["0", "1"])
@pytest.mark.parametrize("returning", [False, True])
def test_a_read_only_folder_is_named_without_its_path(disk, monkeypatch, local, returning):
    monkeypatch.setenv("THREADGLASS_LOCAL", local)
    name = new_visitor_id()
    if returning:
        host.visitor(name).home.database.close()
        backends._in_folder.cache_clear()  # A disk with an open file cannot be made read-only.
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    with pytest.raises(OSError) as raised:
        host.visitor(name)
    cause = str(storage_problem(raised.value))
    assert "read-only" in cause
    assert "/" not in cause


def test_only_errors_about_our_own_files_are_put_down_to_storage(tmp_path_factory):
    ours, theirs = settings.data_dir() / "workspaces", tmp_path_factory.mktemp("theirs")
    blocked = storage_problem(OSError(errno.ENOTDIR, "Not a directory", str(ours)))
    assert str(blocked) == "The data folder cannot be used: Not a directory."
    assert "may not write" in str(storage_problem(OSError(errno.EACCES, "Denied", str(ours))))
    assert storage_problem(OSError(errno.EACCES, "Denied", str(theirs))) is None
    assert storage_problem(OSError(errno.EACCES, "Denied")) is None


@pytest.fixture
def open_files_stay(monkeypatch):
    """As on Windows."""

    def refusing(change):
        def run(path, *args, dir_fd=None):
            folder = os.fstat(dir_fd) if dir_fd else Path(path).parent.stat()
            for held in (Path(file.path) for file in psutil.Process().open_files()):
                if held.name == Path(path).name and os.path.samestat(held.parent.stat(), folder):
                    pytest.fail(f"{held.name} is open.")
            return change(path, *args, **({"dir_fd": dir_fd} if dir_fd else {}))

        return run

    monkeypatch.setattr(os, "unlink", refusing(os.unlink))
    monkeypatch.setattr(os, "replace", refusing(os.replace))


@pytest.mark.usefixtures("open_files_stay")
@pytest.mark.parametrize("while_open", [False, True])
def test_no_open_file_is_set_aside(while_open):
    visitor = new_visitor()
    say(visitor.home, NAME)
    store = visitor.home.database
    if while_open:
        held = store.saver
        store.reopen()
        store.sql("UPDATE threadglass_turns SET data = ''")
        assert store.set_aside_if_damaged()
        assert held is not store.saver
    else:
        store.close()
        store.path.write_bytes(b"not a database " * 500)
        visitor = after_server_restart(visitor)
    assert (visitor.event, said(visitor.home)) == ("damaged", [])


@pytest.mark.usefixtures("open_files_stay")
def test_an_export_deletes_no_open_file_and_needs_no_log():
    home = new_visitor().home
    say(home, NAME)
    content = workspace_file(home)
    assert NAME.encode() in content
    assert content[18:20] == b"\1\1"  # In WAL mode these two are 2.


def test_a_threads_size_is_about_what_its_copy_adds(any_host):
    home = new_visitor().home
    say(home, *[PASTE] * 3, *["Hello."] * 5)
    before = home.database.size(home.scope)
    home.copy("sqlite", THREAD, "copy")
    added = home.database.size(home.scope) - before
    assert added > 20 * len(PASTE)
    assert home.database.thread_size(home.scope + THREAD) == pytest.approx(added, rel=0.1)


def test_spending_adds_up_for_each_visitor_and_for_all(tmp_path):
    records = HostRecords.in_folder(tmp_path)
    spent = [records.spend(*spending) for spending in [("a", 5), ("b", 7), ("a", -2)]]
    assert spent == [(5, 5), (7, 12), (3, 10)]
