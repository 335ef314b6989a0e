"""Turn uploaded files into a database of checkpoints on disk, and one of calls if there is one."""

import gzip
import re
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple, cast

from ...middleware.recorder.table import TABLE
from ...problems import Problem
from ...settings import MB, Limits
from .headers import (
    GZIP_MAGIC,
    SQLITE_MAGIC,
    WAL_MAGIC,
    checked_header,
    page_size_of,
    read_only_uri,
)
from .wal import another_database, check_pair

_MAX_ZIPPED_FILES = 200
_ZIP_ENTRY_MAGIC = b"PK\x01\x02"
_ZIP_ENCRYPTED_FLAG = 1
_LOG_NAME = re.compile(r"[-._]wal(?![a-z])", re.IGNORECASE)
_MAX_DATABASES = 2

Kind = Literal["checkpoints", "calls"]


class Upload(NamedTuple):
    name: str
    size: int
    content: IO[bytes]


def check_size(uploads: Sequence[Upload], limits: Limits) -> None:
    if sum(upload.size for upload in uploads) > limits.upload_mb * MB:
        raise Problem("The upload is larger than the limit of {limit} MB.", limit=limits.upload_mb)


def calls_beside(database: Path) -> Path:
    """Return where `unpack` writes the database of `CallRecorder`, if the upload has one."""
    return database.with_name("calls.db")


def plain_name(file: Upload) -> str:
    """Return the name without the " (1)" that a browser adds to a copy."""
    return re.sub(r" ?\(\d+\)", "", file.name.lower())


def _is_companion(file: Upload) -> bool:
    """Return whether the file is a -wal or an -shm, which SQLite keeps beside a database."""
    return _is_log(file) or file.name.lower().endswith("-shm")


def unpack(uploads: Sequence[Upload], folder: Path, limits: Limits) -> Path:
    """Write the databases and their -wal files into `folder`, and return that of the checkpoints.

    The files get names of our own, so that no uploaded name becomes a path.
    """
    target = folder / "upload.db"
    with _loose_files(uploads, limits) as files:
        databases = _write_databases(files, folder)
        if not databases:
            # Opening the likeliest file will name what is wrong with it.
            candidates = [file for file in files if not _is_companion(file)] or files
            return _copy(max(candidates, key=lambda file: file.size), target)
        if "checkpoints" not in databases:
            raise Problem(
                "This database holds only the records of CallRecorder. Upload the checkpoints'"
                " database too."
            )
        logs = [file for file in files if _is_log(file)]
        if "calls" in databases:
            calls, path = databases["calls"]
            own_logs = _logs_named_for(calls, logs)
            logs = [log for log in logs if log not in own_logs]
            _write_log(calls, own_logs, path.replace(calls_beside(target)))
        database, path = databases["checkpoints"]
        _write_log(database, _logs_named_for(database, logs) or logs, path.replace(target))
    return target


def kinds_in(uploads: Sequence[Upload], folder: Path, limits: Limits) -> set[Kind]:
    """Return the kinds of database in the files. `folder` is for temporary copies.

    A file of no known kind stands for checkpoints, since `unpack` would try it as those.
    """
    with _loose_files(uploads, limits) as files:
        kinds = set(_write_databases(files, folder))
        if not kinds and not all(map(_is_companion, files)):
            kinds.add("checkpoints")
    return kinds


@contextmanager
def _loose_files(uploads: Sequence[Upload], limits: Limits) -> Iterator[list[Upload]]:
    """Yield the uploads, with an archive's files in its place, to be read inside the block."""
    check_size(uploads, limits)
    max_bytes = limits.unzipped_mb * MB
    try:
        with ExitStack() as stack:
            files = [file for upload in uploads for file in _files_in(upload, max_bytes, stack)]
            if sum(file.size for file in files) > max_bytes:
                raise Problem(
                    "Unzipped, the upload is larger than the limit of {limit} MB.",
                    limit=limits.unzipped_mb,
                )
            yield files
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise Problem("The zip file cannot be read: {cause}.", cause=error) from None


def _files_in(upload: Upload, max_bytes: int, stack: ExitStack) -> list[Upload]:
    """Return the files in an archive, or else the upload itself. `stack` closes them."""
    start = _first_bytes(upload)
    if start.startswith(GZIP_MAGIC):
        content = stack.enter_context(gzip.open(upload.content))  # noqa: SIM115
        try:
            # The size that the file states may be false, and a seek stops at the true end.
            size = content.seek(max_bytes + 1)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise Problem("The gzip file cannot be read: {cause}.", cause=error) from None
        return [Upload(upload.name.removesuffix(".gz"), size, cast(IO[bytes], content))]
    if start.startswith(b"PK"):
        return _unzip(upload, stack)
    return [upload]


def _unzip(upload: Upload, stack: ExitStack) -> list[Upload]:
    wrong_count = Problem("A zip file must hold 1 to {limit} files.", limit=_MAX_ZIPPED_FILES)
    # `zipfile` builds its whole list of entries first, at ten times their size in the file.
    entry_count = 0
    while block := upload.content.read(MB):
        entry_count += block.count(_ZIP_ENTRY_MAGIC)
    if entry_count > 10 * _MAX_ZIPPED_FILES:
        raise wrong_count

    archive = stack.enter_context(zipfile.ZipFile(upload.content))
    files = []
    for entry in archive.infolist():
        if entry.is_dir() or "__MACOSX" in entry.filename:
            continue
        if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise Problem("The zip file is encrypted. Unzip it and upload the database.")
        # `zipfile` unpacks the other methods without a bound on memory.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Problem(
                "The zip file has an unusual compression. Unzip it and upload the database."
            )
        # `zipfile` stops at the declared size, so a false one cannot get past the limit.
        content = stack.enter_context(archive.open(entry))
        files.append(Upload(PurePosixPath(entry.filename).name, entry.file_size, content))
    if not 0 < len(files) <= _MAX_ZIPPED_FILES:
        raise wrong_count
    return files


def _write_databases(files: Sequence[Upload], folder: Path) -> dict[Kind, tuple[Upload, Path]]:
    """Copy the SQLite files into `folder`. Return each with its copy, by its kind."""
    databases = [file for file in files if _first_bytes(file) == SQLITE_MAGIC]
    written = {}
    for number, database in enumerate(databases[:_MAX_DATABASES]):
        path = _copy(database, folder / f"database-{number}")
        written[_kind_of(path)] = (database, path)
    if len(written) < len(databases):
        raise Problem(
            "Upload one database at a time, with that of its CallRecorder if it has one, not:"
            " {names}.",
            names=_names(databases),
        )
    return written


def _kind_of(database: Path) -> Kind:
    """Tell a database by its tables. What is wrong with one is named when it is opened."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name IN (?, 'checkpoints')"
    try:
        uri = read_only_uri(database, "immutable=1")
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            tables = connection.execute(query, (TABLE,)).fetchall()
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return "checkpoints"
    return "calls" if tables == [(TABLE,)] else "checkpoints"


def _logs_named_for(database: Upload, logs: Sequence[Upload]) -> list[Upload]:
    exact = [log for log in logs if log.name == f"{database.name}-wal"]
    return exact or [log for log in logs if plain_name(log) == f"{plain_name(database)}-wal"]


def _write_log(database: Upload, logs: Sequence[Upload], target: Path) -> None:
    """Write the database's log, if it has one, beside its copy `target`."""
    if len(logs) > 1:
        raise Problem("Upload one -wal file at a time, not: {names}.", names=_names(logs))
    if not logs or not logs[0].size:
        return
    [log] = logs
    # A database that is still only its first page fits any log, so the names must tell.
    is_blank = database.size <= page_size_of(checked_header(target))
    if is_blank and log.name.endswith("-wal") and _stem(log) != _stem(database):
        raise another_database()
    check_pair(target, _copy(log, Path(f"{target}-wal")))
    # With an -shm file beside them, even an empty one, the two are read in place.
    Path(f"{target}-shm").touch()


def _is_log(file: Upload) -> bool:
    start = _first_bytes(file)
    if start.startswith(WAL_MAGIC):
        return True
    # The name counts too, so that a log with a damaged header is not passed over.
    return start != SQLITE_MAGIC and bool(_LOG_NAME.search(file.name))


def _stem(file: Upload) -> str:
    """Return the name without its ending, or the " (1)" that a browser adds to a copy."""
    return re.split(r"[. (]|-wal$", file.name.lower())[0]


def _names(files: Sequence[Upload]) -> str:
    return ", ".join(file.name for file in files)


def _copy(file: Upload, target: Path) -> Path:
    with target.open("wb") as written:
        shutil.copyfileobj(file.content, written)
    return target


def _first_bytes(file: Upload) -> bytes:
    file.content.seek(0)
    start = file.content.read(len(SQLITE_MAGIC))
    file.content.seek(0)
    return start
