"""The file box, and the uploaded database that is in use."""

import shutil
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import streamlit as st
from pydantic import BaseModel

from threadglass.agent import settings
from threadglass.agent.checkpoints.external.upload import (
    Kind,
    Upload,
    calls_beside,
    check_size,
    plain_name,
)
from threadglass.agent.inspection.readers import (
    CLICKS,
    kinds_received,
    received_files,
    unpack_received,
)
from threadglass.agent.problems import Problem
from threadglass.agent.scratch import ScratchFolder
from threadglass.agent.workspace.database.faults import if_there_is_room

from .. import visitor
from ..drawing import draw
from ..guard import guarded
from ..language import _
from ..markup import note, text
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

    @property
    def calls(self) -> str:
        """The path of the database of `CallRecorder`, or nothing if the upload has none."""
        if self.database and (path := calls_beside(Path(self.database))).exists():
            return str(path)
        return ""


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
    label = _(
        "A LangGraph SQLite file, with its -wal file and CallRecorder's database if any, or a zip"
    )
    with st.container(horizontal=True, vertical_alignment="bottom", key="upload"):
        if upload and upload.folder:
            label = _("Add a -wal file or CallRecorder's database, or upload another database")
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
        folder = _written_to_folder([Upload(file.name, file.size, file) for file in received])
    finally:
        for file in received:
            release(file)

    names = [file.name for file in received]
    if earlier and earlier.folder:
        folder, names = _joined(earlier.folder, earlier.names, folder, names)
    upload = Uploaded(names, folder)
    try:
        job = CLICKS.start(unpack_received, folder.path, upload.names, settings.limits())
        folder.database = job.wait()
    except Problem as problem:
        upload.problem = problem.with_traceback(None)  # The traceback would hold the folder.
    box.folder = folder
    on_change(upload)


def _joined(
    old_folder: UploadFolder, old_names: Sequence[str], folder: UploadFolder, names: list[str]
) -> tuple[UploadFolder, list[str]]:
    """Return the new files after the earlier ones, or alone if both have a database of one kind."""
    if _kinds(old_folder, old_names) & _kinds(folder, names):
        return folder, names
    with ExitStack() as stack:
        new = received_files(folder.path, names, stack)
        # A new copy of a -wal file replaces the old one.
        replaced = {plain_name(file) for file in new if file.name.endswith(("-wal", "-shm"))}
        old = received_files(old_folder.path, old_names, stack)
        files = [*(file for file in old if plain_name(file) not in replaced), *new]
        return _written_to_folder(files), [file.name for file in files]


def _kinds(folder: UploadFolder, names: Sequence[str]) -> set[Kind]:
    try:
        return CLICKS.start(kinds_received, folder.path, names, settings.limits()).wait()
    except Problem:
        return {"checkpoints", "calls"}  # Files that cannot be unpacked join no other database.


def _written_to_folder(files: Sequence[Upload]) -> UploadFolder:
    check_size(files, settings.limits())
    folder = UploadFolder()
    for number, file in enumerate(files):
        file.content.seek(0)
        with (folder.path / str(number)).open("wb") as written:
            shutil.copyfileobj(file.content, written)
    return folder
