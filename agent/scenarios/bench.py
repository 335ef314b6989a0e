"""The bench: a workspace's columns, and how far their scenario has been played."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import Field, ValidationError

from .. import settings
from ..models.providers import ModelChoice
from ..policies.spec import parse_policy
from ..problems import Problem
from ..run.request import MemoryKind, Request
from ..run.workspace import Workspace
from ..storage.faults import Damage
from .files import (
    MAX_CONTEXT_WINDOW,
    MAX_USERS,
    Change,
    Language,
    Scenario,
    Strict,
    User,
    built_in,
    field_problem,
)

LOADED_FILE = "loaded-file"
"""The document that keeps the last scenario file, so that the menu can open it again."""


class Seat(User):
    key: str = Field(default_factory=lambda: secrets.token_hex(4))
    origin: int | None = None
    """Whose lines these are, among the built-in scenario's users."""


class Bench(Strict):
    source: str | None = None
    """The built-in scenario's name."""
    language: Language = "en"
    title: str = ""
    context_window: int = Field(default=128_000, ge=1, le=MAX_CONTEXT_WINDOW)
    restart_after: int | None = None
    seats: list[Seat]
    position: int = 0
    set_aside: list[Seat] = Field(default=[])
    """The visitor's own columns that another scenario displaced."""
    own_memories: dict[str, MemoryKind] = Field(default={})
    """By seat, the memory that it had before it joined another column's thread."""

    @classmethod
    def of(cls, scenario: Scenario, language: Language, source: str | None = None) -> "Bench":
        seats = [Seat(**user.model_dump(), origin=at) for at, user in enumerate(scenario.users)]
        for seat in seats:
            if seat.changes:  # So that a reset can go back to it.
                seat.changes = [Change(round=1, policy=seat.policy), *seat.changes]
        return cls(
            source=source,
            language=language,
            seats=seats,
            **scenario.model_dump(include={"title", "context_window", "restart_after"}),
        )

    @classmethod
    def named(cls, source: str, language: Language) -> "Bench":
        return cls.of(built_in(source, language), language, source)

    @property
    def beats(self) -> list[int | None]:
        """What each Step plays: a round of lines, or `None` for the restart."""
        beats: list[int | None] = list(range(max(len(seat.lines) for seat in self.seats)))
        if self.restart_after and beats:
            beats.insert(self.restart_after, None)
        return beats

    @property
    def is_finished(self) -> bool:
        return self.position >= len(self.beats)

    @property
    def has_restarted(self) -> bool:
        return None in self.beats[: self.position]

    @property
    def is_from_file(self) -> bool:
        return not self.source and bool(self.title)

    def speakers(self, beat: int) -> list[Seat]:
        return [seat for seat in self.seats if beat < len(seat.lines) and seat.lines[beat].strip()]

    def follow_changes(self, beat: int) -> None:
        """Give each seat the policy that its scenario sets from that round on."""
        for seat in self.seats:
            for change in seat.changes:
                if change.round == beat + 1:
                    seat.policy = change.policy

    def seat(self, key: str) -> Seat:
        for seat in self.seats:
            if seat.key == key:
                return seat
        raise Problem("That user no longer has a column.")

    def request(self, seat: Seat, text: str | None, model: ModelChoice) -> Request:
        window = min(self.context_window, settings.limits().context_tokens)
        return Request(
            thread=seat.thread,
            text=text,
            policy=parse_policy(seat.policy, allow_files=settings.is_local()),
            memory=seat.memory,
            model=replace(model, context_window=window),
            mistake=seat.mistake,
            speaker=seat.name,
        )

    def add(self, seat: Seat, after: Seat | None = None) -> None:
        self.check_free_seat()
        self.seats.insert(self.seats.index(after) + 1 if after else len(self.seats), seat)

    def check_free_seat(self) -> None:
        if len(self.seats) >= MAX_USERS:
            raise Problem("There can be at most {limit} columns.", limit=MAX_USERS)

    def change(self, key: str, **fields: Any) -> None:
        """Columns on one thread share its saver, so they keep one memory between them."""
        seat = self.seat(key)
        if "policy" in fields:
            fields["policy"] = str(parse_policy(fields["policy"], allow_files=settings.is_local()))
            seat.changes = []  # The scenario must not overrule a typed policy.
        if "name" in fields and not fields["name"].strip():
            raise Problem("A name cannot be empty.")
        if "memory" in fields:
            self.own_memories.pop(key, None)
        elif "thread" in fields:
            seat.memory = self.own_memories.pop(key, seat.memory)
        for name, value in fields.items():
            setattr(seat, name, value)
        for other in self.seats:
            if other.thread == seat.thread and other.memory != seat.memory:
                leader, follower = (seat, other) if "memory" in fields else (other, seat)
                self.own_memories.setdefault(follower.key, follower.memory)
                follower.memory = leader.memory


def load_bench(workspace: Workspace, document: str = "bench") -> Bench | None:
    stored = workspace.memory().ledger.document(document)
    try:
        return Bench.model_validate_json(stored) if stored else None
    except ValidationError as error:
        raise Damage("threadglass_documents") from error


def save_bench(workspace: Workspace, bench: Bench, document: str = "bench") -> None:
    workspace.memory().ledger.save_document(document, bench.model_dump_json())
    workspace.store.back_up(workspace.scope)


@contextmanager
def editing(workspace: Workspace) -> Iterator[Bench]:
    """The bench, saved afterwards unless the block fails."""
    with workspace.editing:
        bench = load_bench(workspace)
        if bench is None:
            raise Problem("That user no longer has a column.")
        try:
            yield bench
        except ValidationError as error:
            raise field_problem(error) from None
        save_bench(workspace, bench)
