"""The file box, and the uploaded database that is in use."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.checkpoints.external.upload import Upload, check_size, is_companion, unpack
from threadglass.agent.problems import Problem

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, note, text
from ..uploads import release

_SHOWN_NAMES = 4


class Folder:
    """Deleted when nobody holds it any more, so never while a reader has its files open."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="threadglass-"))
        self.database = ""
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass
class Uploaded:
    """A visitor's tabs can share it."""

    names: Sequence[str]
    folder: Folder | None = None
    """`None` once it is gone."""
    problem: Problem | None = None


@dataclass
class _Box:
    key: str = "database-files"
    """A new key empties the box."""


def upload_row(held: Uploaded | None, on_change: Callable[[Uploaded | None], object]) -> None:
    """The box only receives. What it received is listed beside it, on any later visit too."""
    box = visitor.page_state(_Box)
    with st.container(horizontal=True, vertical_alignment="bottom", key="upload"):
        if held and held.folder:
            with st.container(horizontal=True, vertical_alignment="center", key="uploaded"):
                draw(text("dim", _("Uploaded") + ": "), text("file-names", _listed(held), "b"))
                remove = guarded(lambda: _remove(held, on_change))
                st.button(_("Remove"), icon=":material/close:", on_click=remove)
        st.file_uploader(
            _("Add its -wal file, or upload another database")
            if held and held.folder
            else _("A LangGraph SQLite file, with its -wal file if it has one, or a zip of both"),
            accept_multiple_files=True,
            max_upload_size=settings.limits().upload_mb,
            key=box.key,
            on_change=guarded(lambda: _receive(box, held, on_change)),
        )
    if held and held.problem:
        draw(note("error", held.problem))
    elif held and not held.folder:
        gone = _(
            "This upload is no longer on this server: {names}. Upload it again.",
            names=_listed(held),
        )
        draw(note("warning", gone))


def _listed(held: Uploaded) -> str:
    names = [name[:80] for name in held.names[:_SHOWN_NAMES]]
    return ", ".join(names + ["…"] * (len(held.names) > _SHOWN_NAMES))


def _remove(held: Uploaded, on_change: Callable[[Uploaded | None], object]) -> None:
    held.folder = None
    on_change(None)


def _receive(
    box: _Box, held: Uploaded | None, on_change: Callable[[Uploaded | None], object]
) -> None:
    files = visitor.widget_value(box.key) or []
    box.key = f"database-files-{uuid4().hex}"
    try:
        if new := [Upload(file.name, file.size, file) for file in files]:
            with ExitStack() as stack:
                stored = _stored([*_completing(held, new, stack), *new])
            on_change(stored)
    finally:
        for file in files:
            release(file)


def _completing(held: Uploaded | None, new: Sequence[Upload], stack: ExitStack) -> list[Upload]:
    """The earlier files that belong with the new: a database and its -wal may come one by one."""
    if not held or not (folder := held.folder):
        return []
    paths = [folder.path / str(at) for at in range(len(held.names))]
    earlier = [
        Upload(name, path.stat().st_size, stack.enter_context(path.open("rb")))
        for name, path in zip(held.names, paths, strict=True)
    ]
    if all(map(is_companion, new)):
        # A -wal replaces the earlier one, and an -shm does not.
        has_log = any(not file.name.endswith("-shm") for file in new)
        return [file for file in earlier if not (has_log and is_companion(file))]
    is_awaited = all(map(is_companion, earlier)) and not any(map(is_companion, new))
    return earlier if is_awaited else []


def _stored(files: Sequence[Upload]) -> Uploaded:
    limits, names = settings.limits(), [file.name for file in files]
    check_size(files, limits)
    folder = Folder()
    for at, file in enumerate(files):
        file.content.seek(0)
        with (folder.path / str(at)).open("wb") as written:
            shutil.copyfileobj(file.content, written)
    try:
        folder.database = str(unpack(files, folder.path, limits))
    except Problem as problem:
        # A copy, without the traceback and all that it holds.
        return Uploaded(names, folder, type(problem)(problem.template, **problem.values))
    return Uploaded(names, folder)
