"""Which database is being inspected."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.last_upload import note_upload
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.workspace.database.store import LASTING
from threadglass.agent.workspace.turns.request import MemoryKind
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..guard import guarded
from ..language import _
from ..threads.controls import HOME, LESSONS, memory_names
from ..visitor import bound, bound_choice
from .audit import Audited
from .reading import Reading
from .upload import Uploaded, upload_row

Kind = MemoryKind | Literal["lessons", "upload", "location"]

THREADS, TIMELINE = "threads", "timeline"
_THREAD_SHARE = 0.4
"""Of the limit on an upload's size on disk, how much memory one of its threads may take."""


def thread_limit() -> int:
    return int(settings.limits().unzipped_mb * settings.MB * _THREAD_SHARE)


@dataclass
class Focus:
    """What is chosen within one thread."""

    thread: tuple[str, ...] = ()
    subgraph: str | None = None
    tip: str | None = None
    turns: tuple[int, int] | None = None
    step: int | None = None
    """The one last clicked, to tell a new click from a move of the slider."""

    def choose(self, name: str, value: object) -> None:
        setattr(self, name, value)
        if name != "turns":
            self.turns = None
            visitor.session().selections.pop(TIMELINE, None)


@dataclass
class Inspection:
    """A session's choices on the page, and what has been read for them."""

    location: str = field(default_factory=lambda: settings.opened_database() or "")
    kind: Kind = field(
        default_factory=lambda: "location" if settings.opened_database() else LASTING
    )
    upload: Uploaded | None = None
    calls: str = ""
    follow: bool = False
    fact: str = ""
    search: str = ""
    traces: dict[tuple[str, ...], Trace] = field(default_factory=dict)
    audits: dict[str, Audited] = field(default_factory=dict)
    focus: Focus = field(default_factory=Focus)
    reading: Reading = field(default_factory=Reading)

    @property
    def memory(self) -> MemoryKind | None:
        """Set if the threads are the visitor's own."""
        if self.kind in ("upload", "location"):
            return None
        return LASTING if self.kind == "lessons" else self.kind

    @property
    def workspace(self) -> Workspace:
        return (LESSONS if self.kind == "lessons" else HOME).workspace

    @property
    def address(self) -> str:
        if self.kind == "upload":
            return self.upload.folder.database if self.upload and self.upload.folder else ""
        return self.location if settings.is_local() else ""

    @property
    def shows_store(self) -> bool:
        """On a public server, a Store beside the visitors' threads would be somebody else's."""
        return not self.memory or settings.is_local()

    @property
    def is_chosen(self) -> bool:
        return bool(self.memory or self.address)

    @property
    def identity(self) -> str:
        return f"{visitor.session().visitor} {self.kind} {'' if self.memory else self.address}"

    @contextmanager
    def open(self) -> Iterator[History]:
        # While it is held here, another tab's Remove does not delete the open files.
        folder = self.upload.folder if self.upload and self.kind == "upload" else None
        calls = self.calls if self.kind == "location" else None
        with (
            nullcontext(self.workspace.memory(self.memory).history())
            if self.memory
            else open_database(self.address, thread_limit() if folder else None, calls)
        ) as history:
            yield history

    def threads(self, history: History) -> dict[str, str]:
        """The newest checkpoint of each thread that the search finds, latest first."""
        heads = self.workspace.memory(self.memory).heads() if self.memory else history.heads()
        wanted = self.search.strip().casefold()
        return {name: head for name, head in heads.items() if wanted in name.casefold()}

    def choose(self, name: str, value: object) -> None:
        setattr(self, name, value)
        self.traces.clear()
        selections = visitor.session().selections
        selections.pop(TIMELINE, None)
        if name in ("kind", "location", "calls", "upload"):
            self.audits.clear()
            selections.pop(THREADS, None)
            self.reading.forget()
        if name == "upload" or (name == "kind" and self.upload):
            shown = self.upload.names if self.upload and self.kind == "upload" else ()
            note_upload(HOME.workspace.memory(), shown)


def source_choice(inspection: Inspection) -> None:
    kinds: dict[Kind, str] = {LASTING: _("My threads")}
    if "memory" in HOME.workspace.memories() or inspection.kind == "memory":
        kinds["memory"] = memory_names()["memory"]
    if LESSONS.workspace.memory().ledger.threads() or inspection.kind == "lessons":
        kinds["lessons"] = _("Lessons")
    kinds["upload"] = _("Upload")
    if settings.is_local():
        kinds["location"] = _("Path or URL")
    st.segmented_control(
        _("Database"),
        list(kinds),
        format_func=kinds.__getitem__,
        required=True,
        label_visibility="collapsed",
        **bound_choice(
            f"source-{visitor.session().language}",
            inspection.kind,
            guarded(partial(inspection.choose, "kind")),
        ),
    )


def source_details(inspection: Inspection) -> None:
    with st.container():
        if inspection.kind == "upload":
            upload_row(inspection.upload, partial(inspection.choose, "upload"))
        elif inspection.kind == "location" and settings.is_local():
            _location_row(inspection)


def _location_row(inspection: Inspection) -> None:
    def box(name: str, label: str, width: int | Literal["stretch"]) -> None:
        value = getattr(inspection, name)
        st.text_input(
            label,
            placeholder=label,
            label_visibility="collapsed",
            width=width,
            type="password" if "@" in value else "default",  # A URL may hold one.
            **bound(name, value, lambda typed: inspection.choose(name, typed.strip().strip("\"'"))),
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        box("location", _("A SQLite path, a Postgres URL or the URL of langgraph dev"), "stretch")
        box("calls", _("CallRecorder's database, if another"), 300)
        follow = bound("follow", inspection.follow, partial(setattr, inspection, "follow"))
        st.toggle(_("Follow the agent"), **follow)
