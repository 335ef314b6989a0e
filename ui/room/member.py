"""This visitor's room, as last read. A visitor in no room is looked up once, not at every run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.rooms import Membership

from .. import visitor


@dataclass
class _Known:
    membership: Membership | None = None
    rooms_entered: int | None = None
    reported: dict[str, object] = field(default_factory=dict)


def me() -> str:
    name = visitor.session().visitor
    assert name is not None
    return name


def membership() -> Membership | None:
    return visitor.page_state(_Known).membership


def reread() -> Membership | None:
    known = visitor.page_state(_Known)
    known.membership = rooms.membership(me())
    visitor.session().room = known.membership.room.code if known.membership else None
    return known.membership


def refresh() -> Membership | None:
    """Read it again, if the visitor is in a room or may have entered one."""
    known, entered = visitor.page_state(_Known), visitor.current().rooms_entered
    if known.membership or known.rooms_entered != entered:
        reread()
    if known.rooms_entered != entered:
        known.rooms_entered, known.reported = entered, {}
    return known.membership


def note_entry() -> None:
    visitor.current().rooms_entered += 1


def report_changed(topic: str, value: object, report: Callable[[], None]) -> None:
    """A page is drawn far more often than what it reports changes."""
    reported = visitor.page_state(_Known).reported
    if reported.get(topic) != value:
        report()
        reported[topic] = value
