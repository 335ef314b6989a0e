"""The sole owner of `st.session_state`. It holds choices, never a copy of a chat."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import streamlit as st

from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem

if TYPE_CHECKING:
    from threadglass.agent.hosting.visitor import Visitor

T = TypeVar("T")
Tone = Literal["info", "warning", "error", "success"]
OnChange = Callable[[Any], object]


@dataclass(frozen=True, slots=True)
class Selection:
    """Where a widget is looking. `None` leaves the choice to it."""

    turn: int | None = None
    step: int | None = None
    choice: str | None = None
    unfolded: bool = False


@dataclass
class Notice:
    tone: Tone
    message: str | Problem
    shown_on: str | None = None
    """The page that has drawn it."""


@dataclass
class Session:
    visitor: str | None = None
    returning: bool = False
    language: Literal["en", "ru"] = "en"
    chose_language: bool = False
    projector: bool = False
    room: str | None = None
    """Its code, for the heading."""
    model: ModelChoice = field(default_factory=ModelChoice)
    has_model: bool = False
    """Whether the workspace's choice has been read."""
    selections: dict[str, Selection] = field(default_factory=dict)
    notices: dict[str, list[Notice]] = field(default_factory=dict)
    """By the place that shows them. They outlast refreshes, and go with the next action there."""
    renewals: Counter[str] = field(default_factory=Counter)
    pages: dict[object, Any] = field(default_factory=dict)


def session() -> Session:
    if "session" not in st.session_state:
        st.session_state["session"] = Session()
    current: Session = st.session_state["session"]
    return current


def current() -> "Visitor":
    from threadglass.agent.hosting import host
    from threadglass.agent.workspace.columns.chosen_model import load_model

    state = session()
    assert state.visitor is not None
    found = host.visitor(state.visitor, returning=state.returning)
    if not state.has_model:
        state.model, state.has_model = load_model(found.home), True
        if state.model.key_forgotten and not state.model.is_offline:
            said = Problem(
                "The API key for {model} is never stored. Enter it again in the model menu"
                " before you send a message.",
                model=state.model.name,
            )
            tell("warning", said)
    return found


def page_state(kind: type[T]) -> T:
    """A page's own choices, which outlive a visit to another page."""
    state: T = session().pages.setdefault(kind, kind())
    return state


def selection(target: str) -> Selection:
    return session().selections.get(target, Selection())


def tell(tone: Tone, message: str | Problem, place: str = "page") -> None:
    session().notices.setdefault(place, []).append(Notice(tone, message))


def notices_to_show(place: str) -> list[Notice]:
    """Marks them as shown on this page, and drops those that another page has shown."""
    page = st.context.url or ""
    notices = session().notices
    notices[place] = [n for n in notices.get(place, ()) if n.shown_on in (None, page)]
    for notice in notices[place]:
        notice.shown_on = page
    return notices[place]


def has_new_notices(place: str) -> bool:
    return any(notice.shown_on is None for notice in session().notices.get(place, ()))


def dismiss_notices(*places: str) -> None:
    notices = session().notices
    for place in places:
        notices[place] = [n for n in notices.get(place, ()) if n.shown_on is None]


def reopen(popover: str) -> None:
    """A popover whose label changes is a new widget, which would start closed."""
    st.session_state[popover] = True


def close(popover: str) -> None:
    st.session_state[popover] = False


def put_back(box: str, text: str) -> None:
    """Into a chat input, from its callback."""
    st.session_state[box] = text


def widget_value(key: str) -> Any:
    return st.session_state.get(key)


def renewed(key: str, value: Any) -> str:
    """A key that changes when the widget's value was changed from elsewhere.

    Until the browser has the new value it keeps sending the old one, which would count as an edit.
    """
    renewals = session().renewals
    renewals[key] += st.session_state.get(f"{key}-{renewals[key]}", value) != value
    return f"{key}-{renewals[key]}"


def bound(key: str, value: Any, on_change: OnChange) -> dict[str, Any]:
    """Arguments that make a widget show `value`, which is kept elsewhere, and report edits."""
    return _binding(key, value, on_change) | {"value": value}


def bound_choice(key: str, value: Any, on_change: OnChange) -> dict[str, Any]:
    """The same for pills, a segmented control or a multiselect."""
    return _binding(key, value, on_change) | {"default": value}


def bound_menu(key: str, options: Iterable[Any], value: Any, on_change: OnChange) -> dict[str, Any]:
    """The same for a selectbox."""
    listed = list(options)
    index = listed.index(value) if value in listed else None
    return _binding(renewed(key, value), value, on_change) | {"options": listed, "index": index}


def _binding(key: str, value: Any, on_change: OnChange) -> dict[str, Any]:
    # A value set here is sent once. A widget that appears later, as in a closed popover, takes its
    # default and reports that as an edit, so the callers make the default the same.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def report() -> None:
        # Streamlit also reports a widget that it no longer draws, if a late request still has it.
        if widget_value(key) != value:
            dismiss_notices("page")
            on_change(widget_value(key))

    return {"key": key, "on_change": report}
