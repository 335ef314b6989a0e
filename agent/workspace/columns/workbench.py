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
from ...policies.spec import parse_policy, upgraded
from ...problems import Problem
from ...sandbox.workers import check_allowed
from ...user_agent.own_agent import OwnAgent
from ..database.ledger import Turn
from ..scenarios.files import (
    MAX_CONTEXT_WINDOW,
    MAX_USERS,
    PolicyChange,
    Scenario,
    Strict,
    User,
    built_in,
    field_problem,
)
from ..turns.agent import Agent
from ..turns.request import MemoryKind, Request, with_user_id
from ..turns.workspace import Workspace

LOADED_FILE = "loaded-file"
"""The document that keeps the last scenario file, so that the menu can open it again."""
_LATIN = "a b v g d e e zh z i y k l m n o p r s t u f kh ts ch sh shch y e yu ya"
_TO_LATIN = str.maketrans(
    dict(zip("абвгдеёжзийклмнопрстуфхцчшщыэюя", _LATIN.split(), strict=True)) | {"ъ": "", "ь": ""}
)


def own_agent_spec() -> str:
    if not (spec := settings.own_agent()):
        raise Problem("This column runs your own agent. Start Threadglass with --agent again.")
    return spec


class Column(User):
    """A user on the page, with a thread and an agent."""

    key: str = Field(default_factory=lambda: secrets.token_hex(4))
    origin: int | None = None
    """The position, among the scenario's users, of the user whose lines this column has."""
    own_agent: bool = False
    """True if the column runs the graph that `--agent` names, and not the demo agent."""
    is_old_run: bool = False
    """True if the column only shows a thread from before that graph was reloaded."""

    @property
    def whole_context(self) -> dict[str, Any]:
        """The context with its `user_id`. Anna and Анна are both `anna` to the demo agent."""
        name = self.name.casefold()
        if not self.own_agent:
            name = name.translate(_TO_LATIN).strip() or "user"
        return with_user_id(self.context, self.user_id or name)

    @property
    def effective_user_id(self) -> str:
        return str(self.whole_context["user_id"])

    @property
    def as_user(self) -> dict[str, Any]:
        return self.model_dump(include=set(User.model_fields))

    @property
    def has_code(self) -> bool:
        return parse_policy(self.policy, allow_files=True).has_code

    @property
    def may_use_store(self) -> bool:
        """True if the column's agent may look at its user_id or at the Store."""
        policy = parse_policy(self.policy, allow_files=True)
        is_named = policy.has_code and ("store" in self.code.lower() or "user_id" in self.code)
        return self.own_agent or policy.has_file or is_named

    @property
    def revision(self) -> str:
        if self.own_agent:
            return self.agent().revision if settings.own_agent() else ""
        policy = parse_policy(self.policy, allow_files=True, code=self.code)
        return DemoAgent(policy, system=self.system).revision

    def agent(self, policy: str | None = None, language: Language = "en") -> Agent:
        """Return the column's agent. `policy` is a stored turn's, to use in place of its own."""
        if self.own_agent:
            return OwnAgent(own_agent_spec(), self.thread, self.whole_context)
        spec = upgraded(policy) if policy else self.policy
        parsed = parse_policy(spec, allow_files=settings.is_local(), code=self.code)
        return DemoAgent(parsed, self.mistake, self.system, language)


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
    """The number of `rounds` that have been played."""
    set_aside: list[Column] = Field(default=[])
    """The visitor's own columns that another scenario displaced."""
    own_memories: dict[str, MemoryKind] = Field(default={})
    """By a column's key, the memory that it had before it joined another column's thread."""

    @classmethod
    def of(cls, scenario: Scenario, language: Language, source: str | None = None) -> "Workbench":
        columns = []
        for origin, user in enumerate(scenario.users):
            column = Column(**user.model_dump(), origin=origin)
            if column.changes:
                # The first policy becomes a change too, so that a reset can go back to it.
                column.changes = [PolicyChange(round=1, policy=column.policy), *column.changes]
            columns.append(column)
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
        """Return the same users and lines for the user's own agent, without our policies."""
        kept = {"key", "name", "thread", "user_id", "memory", "context", "watch", "lines", "origin"}
        kept.add("probes")
        columns = [
            Column(**column.model_dump(include=kept), own_agent=True) for column in self.columns
        ]
        return self.model_copy(update={"columns": columns, "position": 0})

    @property
    def has_own_agent(self) -> bool:
        return any(column.own_agent for column in self.columns)

    @property
    def live_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.is_old_run]

    @property
    def threads(self) -> list[str]:
        return [column.thread for column in self.columns]

    @property
    def rounds(self) -> list[int | None]:
        """What each Step plays: a round of lines, or `None` for the restart."""
        longest = max(len(column.lines) for column in self.columns)
        rounds: list[int | None] = list(range(longest))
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

    def columns_on(self, thread: str) -> list[Column]:
        return [column for column in self.columns if column.thread == thread]

    def columns_changed_by(self, column: Column) -> list[Column]:
        """Return the columns that show this column's thread, or a Store that it may write to."""
        writes = column.may_use_store
        return [
            other
            for other in self.columns
            if other.thread == column.thread
            or (writes and other.store == column.store and other.may_use_store)
        ]

    def speaker_of(self, turn: Turn, column: Column) -> Column:
        """Return which of the columns on this column's thread said the turn."""
        sharing = [other for other in self.live_columns if other.thread == column.thread]
        return next((other for other in sharing if other.name == turn.speaker), sharing[0])

    def speakers(self, round_: int) -> list[Column]:
        """Return the columns that have a line in that round."""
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

    def request(
        self, column: Column, text: str | None, model: ModelChoice, agent: Agent | None = None
    ) -> Request:
        window = min(self.context_window, settings.limits().context_tokens)
        return Request(
            thread=column.thread,
            text=text,
            agent=agent or column.agent(language=self.language),
            memory=column.memory,
            model=replace(model, context_window=window),
            speaker=column.name,
            context=column.whole_context,
            store=column.store,
        )

    def add(self, column: Column, after: Column | None = None) -> None:
        self.check_room()
        self.columns.insert(self.columns.index(after) + 1 if after else len(self.columns), column)

    def check_room(self) -> None:
        if len(self.live_columns) >= MAX_USERS:
            raise Problem("There can be at most {limit} columns.", limit=MAX_USERS)

    def change(self, key: str, **fields: Any) -> None:
        """Check those fields, and set them on a column."""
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
        if "user_id" in fields:
            column.context = {name: v for name, v in column.context.items() if name != "user_id"}
        if "memory" in fields:
            self.own_memories.pop(key, None)
        elif "thread" in fields:
            column.memory = self.own_memories.pop(key, column.memory)
        for name, value in fields.items():
            setattr(column, name, value)
        # The columns on one thread have one memory, since they share that thread's saver.
        for other in self.columns_on(column.thread):
            if other.memory == column.memory:
                continue
            leader, follower = (column, other) if "memory" in fields else (other, column)
            self.own_memories.setdefault(follower.key, follower.memory)
            follower.memory = leader.memory


def load_workbench(workspace: Workspace, document: str = "bench") -> Workbench | None:
    return workspace.memory().ledger.read(document, Workbench)


def save_workbench(workspace: Workspace, workbench: Workbench, document: str = "bench") -> None:
    workspace.memory().ledger.write(document, workbench)


@contextmanager
def editing(workspace: Workspace) -> Iterator[Workbench]:
    """Yield the workbench, and save it afterwards unless the block raises."""
    with workspace.editing:
        workbench = load_workbench(workspace)
        if workbench is None:
            raise Problem("That user no longer has a column.")
        try:
            yield workbench
        except ValidationError as error:
            raise field_problem(error) from None
        save_workbench(workspace, workbench)
