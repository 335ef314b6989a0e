"""The state of one browser tab. No other module touches `st.session_state`.

The state holds the visitor's choices, and never a copy of a chat.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem

from .markup import Tone as Tone
from .selection import Selection as Selection

if TYPE_CHECKING:
    from threadglass.agent.hosting.visitor import Visitor

T = TypeVar("T")
OnChange = Callable[[Any], object]


@dataclass
class Notice:
    tone: Tone
    message: str | Problem
    shown_on: str | None = None
    """The URL of the page that has drawn this notice."""


@dataclass
class Session:
    visitor: str | None = None
    """The visitor's id, once the browser has answered."""
    has_workspace: bool = False
    """Whether this id has had a workspace. If that is gone, the page must say so."""
    language: Literal["en", "ru"] = "en"
    chose_language: bool = False
    projector: bool = False
    room: str | None = None
    """The code of the room that the visitor is in."""
    model: ModelChoice = field(default_factory=ModelChoice)
    has_loaded_model: bool = False
    selections: dict[str, Selection] = field(default_factory=dict)
    notices: dict[str, list[Notice]] = field(default_factory=dict)
    """The notices of each place on the page. They stay until the next action in that place."""
    renewals: Counter[str] = field(default_factory=Counter)
    """How often `renewed` has changed each widget's key."""
    pages: dict[object, Any] = field(default_factory=dict)
    """The objects that `page_state` returns, by their classes."""


class _Lookup(threading.local):
    """The session that this thread last looked up, and the script's context at that time."""

    context: object = None
    session: Session


_last = _Lookup()


def session() -> Session:
    # Every translated text asks for the session, and `st.session_state` is slow to read.
    context = get_script_run_ctx(suppress_warning=True)
    if context is None or context is not _last.context:
        _last.session = st.session_state.setdefault("session", Session())
        _last.context = context
    return _last.session


def current() -> "Visitor":
    """Return the visitor, with their workspaces. The first call imports LangChain."""
    from threadglass.agent.hosting import host
    from threadglass.agent.workspace.turns.documents import load_model

    state = session()
    assert state.visitor is not None
    found = host.visitor(state.visitor, returning=state.has_workspace)
    if not state.has_loaded_model:
        state.model = load_model(found.home)
        state.has_loaded_model = True
        if state.model.key_forgotten and not state.model.is_offline:
            warning = Problem(
                "The API key for {model} is never stored. Enter it again in the model menu"
                " before you send a message.",
                model=state.model.name,
            )
            tell("warning", warning)
    return found


def page_state(kind: type[T]) -> T:
    """Return this tab's one instance of `kind`, which outlives a visit to another page."""
    state: T = session().pages.setdefault(kind, kind())
    return state


def selection(target: str) -> Selection:
    return session().selections.get(target, Selection())


def tell(tone: Tone, message: str | Problem, place: str = "page") -> None:
    """Show a notice where the page calls `draw_notices(place)`."""
    session().notices.setdefault(place, []).append(Notice(tone, message))


def notices_to_show(place: str) -> list[Notice]:
    """Return the place's notices and mark them as shown. Drop those that another page showed."""
    page = st.context.url or ""
    notices = session().notices
    notices[place] = [n for n in notices.get(place, ()) if n.shown_on in (None, page)]
    for notice in notices[place]:
        notice.shown_on = page
    return notices[place]


def has_new_notices(place: str) -> bool:
    return any(notice.shown_on is None for notice in session().notices.get(place, ()))


def dismiss_notices(*places: str) -> None:
    """Drop the notices that the visitor has seen in those places."""
    notices = session().notices
    for place in places:
        notices[place] = [n for n in notices.get(place, ()) if n.shown_on is None]


def reopen(popover: str) -> None:
    """Keep a popover open. With a new label it is a new widget, which would start closed."""
    st.session_state[popover] = True


def close(popover: str) -> None:
    st.session_state[popover] = False


def put_back(box: str, text: str) -> None:
    """Put a text back into a chat input. Call this from the input's callback."""
    st.session_state[box] = text


def widget_value(key: str) -> Any:
    return st.session_state.get(key)


def renewed(key: str, value: Any) -> str:
    """Return a key that changes whenever something other than the widget changes its value.

    Until the browser has the new value it keeps sending the old one, which would count as an edit.
    """
    renewals = session().renewals
    if st.session_state.get(f"{key}-{renewals[key]}", value) != value:
        renewals[key] += 1
    return f"{key}-{renewals[key]}"


def bound(key: str, value: Any, on_change: OnChange) -> dict[str, Any]:
    """Return the arguments that make a widget show `value`, and pass an edit to `on_change`."""
    return _binding(key, value, on_change) | {"value": value}


def bound_choice(key: str, value: Any, on_change: OnChange) -> dict[str, Any]:
    """Like `bound`, for pills, a segmented control or a multiselect."""
    return _binding(key, value, on_change) | {"default": value}


def bound_menu(key: str, options: Iterable[Any], value: Any, on_change: OnChange) -> dict[str, Any]:
    """Like `bound`, for a selectbox."""
    listed = list(options)
    index = listed.index(value) if value in listed else None
    return _binding(renewed(key, value), value, on_change) | {"options": listed, "index": index}


def _binding(key: str, value: Any, on_change: OnChange) -> dict[str, Any]:
    # A value that is set here reaches the browser only once. A widget that appears later, as in a
    # closed popover, would report its default as an edit. So the callers set the default too.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def report() -> None:
        # Streamlit also reports a widget that it no longer draws, if a late request still has it.
        if widget_value(key) != value:
            dismiss_notices("page")
            on_change(widget_value(key))

    return {"key": key, "on_change": report}
