"""A page's choices across a reload, which begins a new Streamlit session.

What a visitor wrote is stored in their workspace. Choices that are cheap to make again, such as the
open thread or the last comparison, are kept here for as long as that workspace is open.
"""

from typing import Any, Protocol, Self, TypeVar
from weakref import WeakKeyDictionary

from threadglass.agent.workspace.turns.workspace import Workspace

from . import visitor


class PageState(Protocol):
    def for_new_tab(self) -> Self:
        """Return a copy that another tab can change."""


T = TypeVar("T", bound=PageState)

_latest: WeakKeyDictionary[Workspace, dict[type, Any]] = WeakKeyDictionary()


def resumed_state(kind: type[T]) -> T:
    """Return this tab's state of a page. A new tab starts from the tab that the visitor used last.

    The state outlives its session, so it must hold nothing large, no key and no `Workspace`.
    """
    pages = visitor.session().pages
    latest = _latest.setdefault(visitor.current().home, {})
    if kind not in pages and kind in latest:
        pages[kind] = latest[kind].for_new_tab()
    state = latest[kind] = visitor.page_state(kind)
    return state
