"""The file box, and the uploaded database that is in use."""

import shutil
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from uuid import uuid4

import streamlit as st
from pydantic import BaseModel

from threadglass.agent import settings
from threadglass.agent.checkpoints.external.upload import Upload, check_size, is_companion
from threadglass.agent.inspection.readers import CLICKS, received_files, unpack_received
from threadglass.agent.problems import Problem
from threadglass.agent.scratch import ScratchFolder
from threadglass.agent.workspace.database.faults import if_there_is_room

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, note, text
from ..uploads import release

_SHOWN_NAMES = 4


class _UploadNames(BaseModel):
    """The upload's names, kept so that after a restart the page can say that it is gone."""

    format: int = 1
    names: Sequence[str]


class UploadFolder(ScratchFolder):
    """The folder with an upload's files. It is deleted when no session holds it."""

    database = ""
    """The path of the unpacked database, or nothing if the files did not make one."""


class Uploaded:
    """An upload, which a visitor's tabs share. It can outlast its files."""

    def __init__(self, names: Sequence[str], folder: UploadFolder | None = None) -> None:
        self.names = names
        self.problem: Problem | None = None
        self._folder = weakref.ref(folder) if folder else None

    @property
    def folder(self) -> UploadFolder | None:
        folder = self._folder() if self._folder else None
        return folder if folder and folder.delete.alive else None


@dataclass
class _Box:
    key: str = "database-files"
    """A new key empties the box."""
    folder: UploadFolder | None = None
    """This reference keeps the files on disk for as long as the session lasts."""


OnChange = Callable[[Uploaded | None], object]


def keep_files(upload: Uploaded | None) -> None:
    visitor.page_state(_Box).folder = upload.folder if upload else None


def note_upload(upload: Uploaded | None) -> None:
    noted = _UploadNames(names=upload.names if upload else [])
    with if_there_is_room():
        visitor.current().home.memory().ledger.write("upload", noted)


def noted_upload() -> Uploaded | None:
    noted = visitor.current().home.memory().ledger.read("upload", _UploadNames)
    return Uploaded(noted.names) if noted and noted.names else None


def upload_row(upload: Uploaded | None, on_change: OnChange) -> None:
    """Draw the file box. It only receives files. Those that it received are listed beside it."""
    box = visitor.page_state(_Box)
    label = _("A LangGraph SQLite file, with its -wal file if it has one, or a zip of both")
    with st.container(horizontal=True, vertical_alignment="bottom", key="upload"):
        if upload and upload.folder:
            label = _("Add its -wal file, or upload another database")
            with st.container(horizontal=True, vertical_alignment="center", key="uploaded"):
                draw(text("dim", _("Uploaded") + ": "), text("file-names", _listed(upload), "b"))
                remove = guarded(lambda: _remove(upload, on_change))
                st.button(_("Remove"), icon=":material/close:", on_click=remove)
        st.file_uploader(
            label,
            accept_multiple_files=True,
            max_upload_size=settings.limits().upload_mb,
            key=box.key,
            on_change=guarded(lambda: _receive(box, upload, on_change)),
        )
    if upload and upload.problem:
        draw(note("error", upload.problem))
    elif upload and not upload.folder:
        gone = _(
            "This upload is no longer on this server: {names}. Upload it again.",
            names=_listed(upload),
        )
        draw(note("warning", gone))


def _listed(upload: Uploaded) -> str:
    names = [name[:80] for name in upload.names[:_SHOWN_NAMES]]
    if len(upload.names) > _SHOWN_NAMES:
        names.append("…")
    return ", ".join(names)


def _remove(upload: Uploaded, on_change: OnChange) -> None:
    if upload.folder:
        upload.folder.delete()
    on_change(None)


def _receive(box: _Box, earlier: Uploaded | None, on_change: OnChange) -> None:
    received = visitor.widget_value(box.key) or []
    box.key = f"database-files-{uuid4().hex}"
    if not received:
        return
    try:
        new = [Upload(file.name, file.size, file) for file in received]
        with ExitStack() as stack:
            files = [*_files_to_keep(earlier, new, stack), *new]
            folder = _written_to_folder(files)
    finally:
        for file in received:
            release(file)

    upload = Uploaded([file.name for file in files], folder)
    try:
        job = CLICKS.start(unpack_received, folder.path, upload.names, settings.limits())
        folder.database = job.wait()
    except Problem as problem:
        upload.problem = problem.with_traceback(None)  # The traceback would hold the folder.
    box.folder = folder
    on_change(upload)


def _files_to_keep(
    earlier: Uploaded | None, new: Sequence[Upload], stack: ExitStack
) -> list[Upload]:
    """Return the earlier files that belong with the new. A database and its -wal may come apart."""
    if not earlier or not earlier.folder:
        return []
    old = received_files(earlier.folder.path, earlier.names, stack)
    if all(map(is_companion, new)):
        if all(file.name.endswith("-shm") for file in new):
            return old
        return [file for file in old if not is_companion(file)]  # A new -wal replaces the old.
    awaited_database = all(map(is_companion, old)) and not any(map(is_companion, new))
    return old if awaited_database else []


def _written_to_folder(files: Sequence[Upload]) -> UploadFolder:
    check_size(files, settings.limits())
    folder = UploadFolder()
    for number, file in enumerate(files):
        file.content.seek(0)
        with (folder.path / str(number)).open("wb") as written:
            shutil.copyfileobj(file.content, written)
    return folder
