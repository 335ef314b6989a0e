"""A visitor: a random id that the browser keeps, and the workspaces that it opens."""

import re
import secrets
from dataclasses import dataclass
from typing import Literal

from ..workspace.database.store import SCOPE_END, Recovery
from ..workspace.turns.workspace import Workspace

Event = Literal["wiped"] | Recovery


@dataclass
class Visitor:
    id: str
    home: Workspace
    lessons: Workspace
    wiped: bool = False
    used: float = 0.0
    recorded: float = 0.0
    """When the host's records last heard of a use."""
    rooms_entered: int = 0
    """So that the visitor's other tabs learn of a room without asking the database."""

    @property
    def event(self) -> Event | None:
        """What befell the stored data, until the visitor has been told."""
        return self.home.store.recovery or ("wiped" if self.wiped else None)

    def take_event(self) -> Event | None:
        event, self.wiped, self.home.store.recovery = self.event, False, None
        return event


def new_visitor_id() -> str:
    return secrets.token_hex(16)


def is_visitor_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[0-9a-f]{32}", value) is not None


def scopes(home: str) -> tuple[str, str]:
    """Those of a visitor's two workspaces, which share a store."""
    return home, f"{home}lessons{SCOPE_END}"
