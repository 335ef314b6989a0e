"""The workbench: a workspace's columns, and how far their scenario has been played."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from ... import settings
from ...classroom.translated import Language
from ...demo.agent import DemoAgent
from ...models.providers import ModelChoice
from ...policies.code import STARTER
from ...policies.spec import parse_policy
from ...policies.upgrade import upgraded
from ...problems import Problem
from ...sandbox.workers import check_allowed
from ...user_agent.context import with_user_id
from ...user_agent.own_agent import OwnAgent
from ..scenarios.files import (
    MAX_CONTEXT_WINDOW,
    MAX_USERS,
    Change,
    Scenario,
    Strict,
    User,
    built_in,
    field_problem,
)
from ..turns.agent import Agent
from ..turns.request import MemoryKind, Request
from ..turns.workspace import Workspace

LOADED_FILE = "loaded-file"
"""The document that keeps the last scenario file, so that the menu can open it again."""


def own_agent_spec() -> str:
    if not (spec := settings.own_agent()):
        raise Problem("This column runs your own agent. Start Threadglass with --agent again.")
    return spec


class Column(User):
    key: str = Field(default_factory=lambda: secrets.token_hex(4))
    origin: int | None = None
    """Whose lines these are, among the built-in scenario's users."""
    own_agent: bool = False
    """Whether it runs the graph that `--agent` names, and not the demo agent."""
    is_old_run: bool = False
    """Whether it only shows a thread from before that graph was reloaded."""

    @property
    def whole_context(self) -> dict[str, Any]:
        return with_user_id(self.context, self.name.casefold())

    @property
    def as_user(self) -> dict[str, Any]:
        return self.model_dump(include=set(User.model_fields))

    @property
    def has_code(self) -> bool:
        return parse_policy(self.policy, allow_files=True).has_code

    @property
    def revision(self) -> str:
        if self.own_agent:
            return self.agent().revision if settings.own_agent() else ""
        policy = parse_policy(self.policy, allow_files=True, code=self.code)
        return DemoAgent(policy, system=self.system).revision

    def agent(self, policy: str | None = None) -> Agent:
        if self.own_agent:
            return OwnAgent(own_agent_spec(), self.thread, self.whole_context)
        spec, is_local = upgraded(policy) if policy else self.policy, settings.is_local()
        parsed = parse_policy(spec, allow_files=is_local, code=self.code)
        return DemoAgent(parsed, self.mistake, self.system)


class Workbench(Strict):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    source: str | None = None
    """The built-in scenario's name."""
    language: Language = "en"
    title: str = ""
    context_window: int = Field(default=128_000, ge=1, le=MAX_CONTEXT_WINDOW)
    restart_after: int | None = None
    columns: list[Column] = Field(validation_alias="seats", serialization_alias="seats")
    position: int = 0
    set_aside: list[Column] = Field(default=[])
    """The visitor's own columns that another scenario displaced."""
    own_memories: dict[str, MemoryKind] = Field(default={})
    """By column, the memory that it had before it joined another column's thread."""

    @classmethod
    def of(cls, scenario: Scenario, language: Language, source: str | None = None) -> "Workbench":
        columns = [Column(**user.model_dump(), origin=at) for at, user in enumerate(scenario.users)]
        for column in columns:
            if column.changes:  # So that a reset can go back to it.
                column.changes = [Change(round=1, policy=column.policy), *column.changes]
        return cls(
            source=source,
            language=language,
            columns=columns,
            **scenario.model_dump(include={"title", "context_window", "restart_after"}),
        )

    @classmethod
    def named(cls, source: str, language: Language) -> "Workbench":
        return cls.of(built_in(source, language), language, source)

    def for_own_agent(self) -> "Workbench":
        """The same users and lines. Middleware and prompts are then the agent's own."""
        kept = {"key", "name", "thread", "memory", "context", "watch", "lines", "origin"}
        columns = [Column(**c.model_dump(include=kept), own_agent=True) for c in self.columns]
        return self.model_copy(update={"columns": columns, "position": 0})

    @property
    def has_own_agent(self) -> bool:
        return any(column.own_agent for column in self.columns)

    @property
    def live_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.is_old_run]

    @property
    def rounds(self) -> list[int | None]:
        """What each Step plays: a round of lines, or `None` for the restart."""
        rounds: list[int | None] = list(range(max(len(column.lines) for column in self.columns)))
        if self.restart_after and rounds:
            rounds.insert(self.restart_after, None)
        return rounds

    @property
    def is_finished(self) -> bool:
        return self.position >= len(self.rounds)

    @property
    def has_restarted(self) -> bool:
        return None in self.rounds[: self.position]

    @property
    def is_from_file(self) -> bool:
        return not self.source and bool(self.title)

    def speakers(self, round_: int) -> list[Column]:
        return [
            column
            for column in self.columns
            if round_ < len(column.lines) and column.lines[round_].strip()
        ]

    def follow_changes(self, round_: int) -> None:
        """Give each column the policy that its scenario sets from that round on."""
        for column in self.columns:
            for change in column.changes:
                if change.round == round_ + 1:
                    column.policy = change.policy

    def column(self, key: str) -> Column:
        for column in self.columns:
            if column.key == key:
                return column
        raise Problem("That user no longer has a column.")

    def request(self, column: Column, text: str | None, model: ModelChoice) -> Request:
        window = min(self.context_window, settings.limits().context_tokens)
        return Request(
            thread=column.thread,
            text=text,
            agent=column.agent(),
            memory=column.memory,
            model=replace(model, context_window=window),
            speaker=column.name,
        )

    def add(self, column: Column, after: Column | None = None) -> None:
        self.check_room()
        self.columns.insert(self.columns.index(after) + 1 if after else len(self.columns), column)

    def check_room(self) -> None:
        if len(self.live_columns) >= MAX_USERS:
            raise Problem("There can be at most {limit} columns.", limit=MAX_USERS)

    def change(self, key: str, **fields: Any) -> None:
        """Columns on one thread share its saver, so they keep one memory between them."""
        column = self.column(key)
        if "policy" in fields:
            policy = parse_policy(fields["policy"], allow_files=settings.is_local())
            fields["policy"] = str(policy)
            if policy.has_code:
                check_allowed()
                fields.setdefault("code", column.code or STARTER)
            column.changes = []  # The scenario must not overrule a typed policy.
        if "name" in fields and not fields["name"].strip():
            raise Problem("A name cannot be empty.")
        if "memory" in fields:
            self.own_memories.pop(key, None)
        elif "thread" in fields:
            column.memory = self.own_memories.pop(key, column.memory)
        for name, value in fields.items():
            setattr(column, name, value)
        for other in self.columns:
            if other.thread == column.thread and other.memory != column.memory:
                leader, follower = (column, other) if "memory" in fields else (other, column)
                self.own_memories.setdefault(follower.key, follower.memory)
                follower.memory = leader.memory


def load_workbench(workspace: Workspace, document: str = "bench") -> Workbench | None:
    return workspace.memory().ledger.parsed(document, Workbench.model_validate_json)


def save_workbench(workspace: Workspace, workbench: Workbench, document: str = "bench") -> None:
    workspace.memory().ledger.save_document(document, workbench.model_dump_json())


@contextmanager
def editing(workspace: Workspace) -> Iterator[Workbench]:
    """The workbench, saved afterwards unless the block fails."""
    with workspace.editing:
        workbench = load_workbench(workspace)
        if workbench is None:
            raise Problem("That user no longer has a column.")
        try:
            yield workbench
        except ValidationError as error:
            raise field_problem(error) from None
        save_workbench(workspace, workbench)
