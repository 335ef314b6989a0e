"""Inspect's choices across a reload, which begins a new session."""

import copy
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .. import visitor
from ..visitor import Selection
from .reading import Reading
from .source import Inspection, spotS
from .upload import Uploaded

_MOST_VISITORS = 1_000


@dataclass(frozen=True)
class _Visit:
    source: Inspection
    selections: dict[str, Selection]
    names: Sequence[str]
    upload: weakref.ref[Uploaded] | None
    """It lasts as long as the old session, which Streamlit keeps for a while after a reload."""


_visits: dict[str | None, _Visit] = {}
_lock = threading.Lock()


def resumed_inspection() -> Inspection:
    """This session's source. A new session takes up where the visitor's last one was."""
    session = visitor.session()
    if Inspection not in session.pages and (last := _visits.get(session.visitor)):
        upload = (last.upload() or Uploaded(last.names)) if last.upload else None
        session.pages[Inspection] = replace(_choices(last.source), upload=upload)
        session.selections |= last.selections
    return visitor.page_state(Inspection)


def remember(source: Inspection) -> None:
    session, upload = visitor.session(), source.upload
    selections = {name: session.selections[name] for name in spotS if name in session.selections}
    names, held = (upload.names, weakref.ref(upload)) if upload else ((), None)
    visit = _Visit(_choices(source), selections, names, held)
    with _lock:
        _visits.pop(session.visitor, None)
        _visits[session.visitor] = visit
        if len(_visits) > _MOST_VISITORS:
            del _visits[next(iter(_visits))]


def _choices(source: Inspection) -> Inspection:
    focus = copy.copy(source.focus)
    return replace(source, upload=None, focus=focus, traces={}, reading=Reading())
