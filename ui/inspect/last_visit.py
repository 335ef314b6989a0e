"""Inspect's choices across a reload, which begins a new session."""

import copy
import weakref
from dataclasses import replace
from typing import NamedTuple

from threadglass.agent.checkpoints.external.last_upload import noted_upload
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..visitor import Selection
from .reading import Reading
from .source import THREADS, TIMELINE, Inspection
from .upload import Uploaded


class _Visit(NamedTuple):
    inspection: Inspection
    selections: dict[str, Selection]
    upload: weakref.ref[Uploaded] | None
    """It lasts as long as the old session, which Streamlit keeps for a while after a reload."""


_visits: weakref.WeakKeyDictionary[Workspace, _Visit] = weakref.WeakKeyDictionary()


def resumed_inspection() -> Inspection:
    """This session's. A new session takes up where the visitor's last one was."""
    session, home = visitor.session(), visitor.current().home
    if Inspection not in session.pages:
        if last := _visits.get(home):
            session.pages[Inspection] = resumed = _choices(last.inspection)
            resumed.upload = (last.upload and last.upload()) or resumed.upload
            session.selections |= last.selections
        elif names := noted_upload(home.memory()):
            session.pages[Inspection] = Inspection(kind="upload", upload=Uploaded(names))
    return visitor.page_state(Inspection)


def remember(inspection: Inspection) -> None:
    selections = {name: visitor.selection(name) for name in (THREADS, TIMELINE)}
    upload = weakref.ref(inspection.upload) if inspection.upload else None
    _visits[visitor.current().home] = _Visit(_choices(inspection), selections, upload)


def _choices(inspection: Inspection) -> Inspection:
    """Without the upload's files, and without anything that was read."""
    upload = inspection.upload and Uploaded(inspection.upload.names)
    focus = copy.copy(inspection.focus)
    return replace(inspection, upload=upload, focus=focus, traces={}, audits={}, reading=Reading())
