"""The visitor's choices on the page, and the widgets that choose the database."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Self

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.inspection.calls import CallCell
from threadglass.agent.inspection.readers import DirectReader, Reader, UploadReader
from threadglass.agent.inspection.thread import Spot
from threadglass.agent.workspace.database.base import LASTING
from threadglass.agent.workspace.turns.request import MemoryKind
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..guard import guarded
from ..language import _
from ..last_tab import resumed_state
from ..threads.controls import HOME, LESSONS, memory_names
from ..visitor import Selection, bound, bound_choice
from .upload import Uploaded, keep_files, note_upload, noted_upload, upload_row

Kind = MemoryKind | Literal["lessons", "upload", "location"]

# The targets of clicks: in the thread list, in the audit, and in the open thread.
THREADS = "threads"
THREAD_PAGES = "thread-pages"
LOSSES = "losses"
LOSS_PAGES = "loss-pages"
TIMELINE = "timeline"
JUMPS = "jumps"
CALLS = "calls"
CALL_PAGES = "call-pages"
VALUE_PAGES = "value-pages"


def forget_clicks(*targets: str) -> None:
    for target in targets:
        visitor.session().selections.pop(target, None)


@dataclass
class Focus:
    """What is chosen within one thread. `None` leaves the choice to the page."""

    subject: tuple[str, ...] = ()
    """The database, the thread and the fact that these choices were made for."""
    spot: Spot | None = None
    """The step that a loss, a jump or a call led to. It may be beside the chosen branch."""
    lost_value: str = ""
    """The first value of the loss that was clicked."""
    call: CallCell | None = None
    """A call that was just clicked in the strip. It opens once its branch has been read."""
    subgraph: str = ""
    tip: str | None = None
    turns: tuple[int, int] | None = None
    step: int | None = None
    """The step that was clicked last. It tells a new click from a move of the slider."""

    def open_branch(self, subgraph: str, tip: str | None = None) -> None:
        self.subgraph, self.tip, self.turns = subgraph, tip, None
        self.spot = Spot()  # The page must not leave this branch for a step that is elsewhere.
        forget_clicks(TIMELINE, CALL_PAGES)


@dataclass
class Inspection:
    """A tab's choices on the page."""

    location: str = field(default_factory=lambda: settings.opened_database() or "")
    kind: Kind = field(
        default_factory=lambda: "location" if settings.opened_database() else LASTING
    )
    upload: Uploaded | None = None
    calls: str = ""
    follow: bool = False
    fact: str = ""
    search: str = ""
    focus: Focus = field(default_factory=Focus)
    selections: Mapping[str, Selection] | None = None
    """The session's own selections, so that the next tab can open the same thread and step."""

    def for_new_tab(self) -> Self:
        return replace(self, focus=replace(self.focus))

    @property
    def memory(self) -> MemoryKind | None:
        """Where the threads are kept if they are the visitor's own, and otherwise `None`."""
        if self.kind in ("upload", "location"):
            return None
        return LASTING if self.kind == "lessons" else self.kind

    @property
    def workspace(self) -> Workspace:
        return (LESSONS if self.kind == "lessons" else HOME).workspace

    @property
    def address(self) -> str:
        """The path or URL of another program's database. It is empty until one has been given."""
        if self.kind == "upload":
            folder = self.upload.folder if self.upload else None
            return folder.database if folder else ""
        return self.location if self.kind == "location" and settings.is_local() else ""

    @property
    def calls_address(self) -> str:
        """The path or URL of `CallRecorder`'s database, if it is another one."""
        if self.kind == "upload":
            folder = self.upload.folder if self.upload else None
            return folder.calls if folder else ""
        return self.calls if self.kind == "location" else ""

    @property
    def is_chosen(self) -> bool:
        return bool(self.memory or self.address)

    @property
    def is_following(self) -> bool:
        return self.follow and self.kind == "location" and self.is_chosen

    @property
    def identity(self) -> str:
        """A text that changes when another database is chosen."""
        return f"{visitor.session().visitor} {self.kind} {self.address} {self.calls_address}"

    def open(self) -> AbstractContextManager[History]:
        if self.memory:
            return nullcontext(self.workspace.memory(self.memory).history())
        return open_database(self.address, calls=self.calls_address)

    @contextmanager
    def reader(self, while_waiting: Callable[[], object] = lambda: None) -> Iterator[Reader]:
        if self.kind == "upload":
            yield UploadReader(self.address, while_waiting, self.calls_address)
        else:
            with self.open() as history:
                yield DirectReader(history)

    def threads(self, history: History) -> dict[str, str]:
        """Return the newest checkpoint of each thread that the search finds, latest first."""
        heads = self.workspace.memory(self.memory).heads() if self.memory else history.heads()
        return self.found_among(heads)

    def found_among(self, heads: Mapping[str, str]) -> dict[str, str]:
        wanted = self.search.strip().casefold()
        return {thread: head for thread, head in heads.items() if wanted in thread.casefold()}

    def subject(self, thread: str) -> tuple[str, ...]:
        return self.identity, thread, self.fact

    def start_focus(self, thread: str, spot: Spot | None = None) -> None:
        self.focus = Focus(self.subject(thread), spot)
        forget_clicks(TIMELINE, JUMPS, CALLS, CALL_PAGES, VALUE_PAGES, THREAD_PAGES)

    def open_step(self, thread: str, spot: Spot) -> None:
        """Choose a thread, and a step in it."""
        if not self.found_among({thread: ""}):
            self.search = ""
        visitor.session().selections[THREADS] = Selection(choice=thread)
        self.start_focus(thread, spot)

    def choose_source(self, name: str, value: object) -> None:
        """Set `kind`, `location`, `calls` or `upload`."""
        setattr(self, name, value)
        forget_clicks(THREADS, THREAD_PAGES, LOSS_PAGES)
        if name == "upload" or (name == "kind" and self.upload):
            note_upload(self.upload if self.kind == "upload" else None)


def resumed_inspection() -> Inspection:
    """Return this tab's choices. A new tab takes up where the visitor's last one was."""
    inspection = resumed_state(Inspection)
    selections = visitor.session().selections
    if inspection.selections is None:
        # There is no last tab, but there may have been one before the server restarted.
        if gone := noted_upload():
            inspection.kind, inspection.upload = "upload", gone
    elif inspection.selections is not selections:
        for target in (THREADS, TIMELINE):
            selections[target] = inspection.selections.get(target, Selection())
    inspection.selections = selections
    keep_files(inspection.upload)
    return inspection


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
            guarded(partial(inspection.choose_source, "kind")),
        ),
    )


def source_details(inspection: Inspection) -> None:
    with st.container():
        if inspection.kind == "upload":
            upload_row(inspection.upload, partial(inspection.choose_source, "upload"))
        elif inspection.kind == "location" and settings.is_local():
            _location_row(inspection)


def _location_row(inspection: Inspection) -> None:
    def box(name: str, label: str, width: int | Literal["stretch"]) -> None:
        def choose(typed: str) -> None:
            inspection.choose_source(name, typed.strip().strip("\"'"))

        value = getattr(inspection, name)
        st.text_input(
            label,
            placeholder=label,
            label_visibility="collapsed",
            width=width,
            type="password" if "@" in value else "default",  # A URL may hold a password.
            **bound(name, value, choose),
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        box("location", _("A SQLite path, a Postgres URL or the URL of langgraph dev"), "stretch")
        box("calls", _("CallRecorder's database, if another"), 300)
        follow = bound("follow", inspection.follow, partial(setattr, inspection, "follow"))
        st.toggle(_("Follow the agent"), **follow)
