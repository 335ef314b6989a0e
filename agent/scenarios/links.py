"""Share links. One names a built-in scenario and the columns' settings, and holds no lines."""

import base64
import zlib
from typing import Annotated, Literal, get_args

from pydantic import Field, ValidationError

from ..policies.spec import FileRule, parse_policy
from ..problems import Problem
from ..run.request import MemoryKind, Mistake
from .bench import Bench, Seat
from .files import MAX_USERS, Language, Scenario, Strict, User, built_in

_MAX_BYTES = 20_000
_Position = Annotated[int, Field(ge=0, le=1_000_000)]

Tab = Literal["stored", "sent", "returned"]
TABS: tuple[Tab, ...] = get_args(Tab)
Spot = tuple[_Position | None, _Position | None] | tuple[_Position, _Position | None, Tab]
"""The turn, the step and perhaps the tab that a column shows. `None` follows the newest."""


class _Column(Strict):
    name: str
    thread: str
    policy: str
    memory: MemoryKind = "sqlite"
    mistake: Mistake | None = None
    origin: int | None = Field(default=None, ge=0)
    spot: Spot = (None, None)


class _Link(Strict):
    format: Literal[1]
    source: str | None
    language: Language
    position: _Position
    context_window: int
    columns: list[_Column] = Field(min_length=1, max_length=MAX_USERS)


def encode_link(bench: Bench, spots: dict[str, Spot]) -> str:
    shared = set(_Column.model_fields)
    columns = [
        _Column(**seat.model_dump(include=shared), spot=spots.get(seat.key, (None, None)))
        for seat in bench.seats
    ]
    for column in columns:
        rules = parse_policy(column.policy, allow_files=True).rules
        if any(isinstance(rule, FileRule) for rule in rules):
            raise Problem("A link cannot name a Python file. Choose a built-in policy to share.")
    link = _Link(format=1, columns=columns, **bench.model_dump(include=set(_Link.model_fields)))
    packed = zlib.compress(link.model_dump_json(exclude_defaults=True).encode(), 9)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def decode_link(token: str, language: Language | None = None) -> tuple[Bench, dict[str, Spot]]:
    """The bench, with the position to play it to, and each seat's spot."""
    try:
        inflater = zlib.decompressobj()
        content = inflater.decompress(base64.urlsafe_b64decode(token + "=="), _MAX_BYTES)
        if not inflater.eof:
            raise ValueError("cut short")
        link = _Link.model_validate_json(content)
        bench = _bench(link, language or link.language)
    except (ValueError, zlib.error, ValidationError, IndexError, Problem):
        raise Problem("This link is damaged or incomplete. Ask for it again.") from None
    return bench, {s.key: c.spot for s, c in zip(bench.seats, link.columns, strict=True)}


def _bench(link: _Link, language: Language) -> Bench:
    source = built_in(link.source, language) if link.source else None
    as_shared = built_in(link.source, link.language) if link.source else None
    seats = []
    for column in link.columns:
        seat = Seat(**column.model_dump(exclude={"spot"}))
        seat.policy = str(parse_policy(column.policy))
        if source and as_shared and column.origin is not None:
            user = source.users[column.origin]
            seat.lines, seat.watch = user.lines, user.watch
            if seat.name == as_shared.users[column.origin].name:
                seat.name = user.name
        seats.append(seat)
    Scenario(users=[User(**seat.model_dump(exclude={"key", "origin"})) for seat in seats])
    return Bench(
        source=link.source,
        language=language,
        title=source.title if source else "",
        context_window=link.context_window,
        restart_after=source.restart_after if source else None,
        seats=seats,
        position=link.position if source else 0,
    )
