"""Turn uploaded files into one SQLite database on disk."""

import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from ...problems import Problem
from ...settings import MB, Limits
from .headers import GZIP_MAGIC, SQLITE_MAGIC, WAL_MAGIC, checked_header, page_size_of
from .wal import another_database, check_pair

_MAX_ZIPPED_FILES = 200
_ZIP_ENTRY_MAGIC = b"PK\x01\x02"
_ZIP_ENCRYPTED_FLAG = 1
_LOG_NAME = re.compile(r"[-._]wal(?![a-z])", re.IGNORECASE)


class Upload(NamedTuple):
    name: str
    size: int
    content: IO[bytes]


def check_size(uploads: Sequence[Upload], limits: Limits) -> None:
    if sum(upload.size for upload in uploads) > limits.upload_mb * MB:
        raise Problem("The upload is larger than the limit of {limit} MB.", limit=limits.upload_mb)


def is_companion(file: Upload) -> bool:
    """Return whether the file is a -wal or an -shm, which SQLite keeps beside a database."""
    return _is_log(file) or file.name.lower().endswith("-shm")


def unpack(uploads: Sequence[Upload], folder: Path, limits: Limits) -> Path:
    """Write a database and its -wal, loose or packed, into `folder`, and return the database.

    The files get names of our own, so that no uploaded name becomes a path.
    """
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
            return _write_database(files, folder / "upload.db")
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


def _write_database(files: Sequence[Upload], target: Path) -> Path:
    databases = [file for file in files if _first_bytes(file) == SQLITE_MAGIC]
    if len(databases) > 1:
        raise Problem("Upload one database at a time, not: {names}.", names=_names(databases))
    if not databases:
        # Opening the likeliest file will name what is wrong with it.
        candidates = [file for file in files if not is_companion(file)] or files
        return _copy(max(candidates, key=lambda file: file.size), target)

    [database] = databases
    logs = [file for file in files if _is_log(file)]
    logs = [log for log in logs if log.name == f"{database.name}-wal"] or logs
    if len(logs) > 1:
        raise Problem("Upload one -wal file at a time, not: {names}.", names=_names(logs))
    _copy(database, target)
    if logs and logs[0].size:
        [log] = logs
        # A database that is still only its first page fits any log, so the names must tell.
        is_blank = database.size <= page_size_of(checked_header(target))
        if is_blank and log.name.endswith("-wal") and _stem(log) != _stem(database):
            raise another_database()
        check_pair(target, _copy(log, Path(f"{target}-wal")))
        # With an -shm file beside them, even an empty one, the two are read in place.
        Path(f"{target}-shm").touch()
    return target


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
