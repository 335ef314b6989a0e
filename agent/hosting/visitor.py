"""A visitor: a random id that the browser keeps, and the workspaces that it opens."""

import re
import secrets
from dataclasses import dataclass
from typing import Literal

from ..workspace.database.base import SCOPE_END, Recovery
from ..workspace.turns.workspace import Workspace

Event = Literal["wiped"] | Recovery


@dataclass
class Visitor:
    id: str
    home: Workspace
    """The workspace of Threads, Inspect and Compare."""
    lessons: Workspace
    """The workspace of Lessons, Exercises and State."""
    wiped: bool = False
    """Whether the visitor came back to find their workspaces gone, and has not been told yet."""
    used_at: float = 0.0
    recorded_at: float = 0.0
    """When a use was last written to the host's records."""
    rooms_entered: int = 0
    """A change in this count tells the visitor's other tabs of a room, with no database query."""

    @property
    def event(self) -> Event | None:
        """What happened to the stored data, if the visitor has not been told of it yet."""
        return self.home.database.recovery or ("wiped" if self.wiped else None)

    def take_event(self) -> Event | None:
        """Return the event and clear it, so that the visitor is told once."""
        event = self.event
        self.wiped = False
        self.home.database.recovery = None
        return event


def new_visitor_id() -> str:
    return secrets.token_hex(16)


def is_visitor_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[0-9a-f]{32}", value) is not None


def scopes(home: str) -> tuple[str, str]:
    """Return the scopes that keep a visitor's two workspaces apart in their one store."""
    return home, f"{home}lessons{SCOPE_END}"
