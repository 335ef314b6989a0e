"""From uploaded files to one SQLite database on disk."""

import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from ...problems import Problem
from ...settings import MB, Limits
from .headers import GZIP_MAGIC, SQLITE_MAGIC, WAL_MAGIC, checked_header, page_size_of
from .wal import another_database, check_pair

_MAX_MEMBERS = 200
_ZIP_ENTRY = b"PK\x01\x02"
_LOG_NAME = re.compile(r"[-._]wal(?![a-z])", re.IGNORECASE)


class Upload(NamedTuple):
    name: str
    size: int
    content: IO[bytes]


def check_size(uploads: Sequence[Upload], limits: Limits) -> None:
    if sum(upload.size for upload in uploads) > limits.upload_mb * MB:
        raise Problem("The upload is larger than the limit of {limit} MB.", limit=limits.upload_mb)


def unpack(
    uploads: Sequence[Upload],
    folder: Path,
    limits: Limits,
    pause: Callable[[], object] = lambda: None,
) -> Path:
    """Write a database and its -wal, loose or packed, into `folder`, under names of our own."""
    check_size(uploads, limits)
    try:
        with ExitStack() as stack:
            most = limits.unzipped_mb * MB
            files = [file for upload in uploads for file in _members(upload, most, stack)]
            if sum(file.size for file in files) > most:
                raise Problem(
                    "Unzipped, the upload is larger than the limit of {limit} MB.",
                    limit=limits.unzipped_mb,
                )
            return _write(files, folder / "upload.db", pause)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise Problem("The zip file cannot be read: {cause}.", cause=error) from None


def _gunzipped(upload: Upload, most: int, stack: ExitStack) -> Upload:
    content = stack.enter_context(gzip.open(upload.content))  # noqa: SIM115
    try:
        # The size that the file states may be false, and a seek stops at the true end.
        size = content.seek(most + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Problem("The gzip file cannot be read: {cause}.", cause=error) from None
    return Upload(upload.name.removesuffix(".gz"), size, cast(IO[bytes], content))


def _members(upload: Upload, most: int, stack: ExitStack) -> list[Upload]:
    if _start(upload).startswith(GZIP_MAGIC):
        return [_gunzipped(upload, most, stack)]
    if not _start(upload).startswith(b"PK"):
        return [upload]
    # `zipfile` builds its whole list of entries first, at ten times their size in the file.
    blocks = iter(partial(upload.content.read, MB), b"")
    if sum(block.count(_ZIP_ENTRY) for block in blocks) > 10 * _MAX_MEMBERS:
        raise Problem("A zip file must hold 1 to {limit} files.", limit=_MAX_MEMBERS)
    archive = stack.enter_context(zipfile.ZipFile(upload.content))
    entries = [e for e in archive.infolist() if not e.is_dir() and "__MACOSX" not in e.filename]
    if any(entry.flag_bits & 1 for entry in entries):
        raise Problem("The zip file is encrypted. Unzip it and upload the database.")
    # `zipfile` unpacks the other methods without a bound on memory.
    if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
        raise Problem("The zip file has an unusual compression. Unzip it and upload the database.")
    if not 0 < len(entries) <= _MAX_MEMBERS:
        raise Problem("A zip file must hold 1 to {limit} files.", limit=_MAX_MEMBERS)
    # `zipfile` stops at the declared size, so a false one cannot get past the limit.
    return [
        Upload(PurePosixPath(e.filename).name, e.file_size, stack.enter_context(archive.open(e)))
        for e in entries
    ]


def _write(files: Sequence[Upload], target: Path, pause: Callable[[], object]) -> Path:
    databases = [file for file in files if _start(file) == SQLITE_MAGIC]
    if len(databases) > 1:
        raise Problem(
            "Upload one database at a time, not: {names}.",
            names=", ".join(file.name for file in databases),
        )
    # With no database among them, opening another file names what is wrong with it.
    database = min(databases or files, key=lambda file: (is_companion(file), -file.size))
    logs = [file for file in files if databases and file is not database and _is_log(file)]
    logs = [log for log in logs if log.name == f"{database.name}-wal"] or logs
    if len(logs) > 1:
        raise Problem(
            "Upload one -wal file at a time, not: {names}.",
            names=", ".join(log.name for log in logs),
        )
    _copy(database, target)
    if logs and logs[0].size:
        log = _copy(logs[0], target.with_name(f"{target.name}-wal"))
        # A database that is still only its first page fits any log, so the names must tell.
        is_blank = database.size <= page_size_of(checked_header(target))
        if is_blank and logs[0].name.endswith("-wal") and _stem(logs[0]) != _stem(database):
            raise another_database()
        check_pair(target, log, pause)
        # With an index beside them, even an empty one, the two are read in place.
        target.with_name(f"{target.name}-shm").touch()
    return target


def is_companion(file: Upload) -> bool:
    """Whether it is one of the two files that SQLite keeps beside a database."""
    return _is_log(file) or file.name.lower().endswith("-shm")


def _is_log(file: Upload) -> bool:
    # By name too, so that one with a damaged header is not passed over.
    is_named_so = _LOG_NAME.search(file.name) and _start(file) != SQLITE_MAGIC
    return bool(is_named_so) or _start(file).startswith(WAL_MAGIC)


def _stem(file: Upload) -> str:
    """Without what a browser or a file manager adds to a copy's name."""
    return re.split(r"[. (]|-wal$", file.name.lower())[0]


def _copy(file: Upload, target: Path) -> Path:
    with target.open("wb") as written:
        shutil.copyfileobj(file.content, written)
    return target


def _start(file: Upload) -> bytes:
    file.content.seek(0)
    start = file.content.read(len(SQLITE_MAGIC))
    file.content.seek(0)
    return start
