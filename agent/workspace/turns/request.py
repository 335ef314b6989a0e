"""What it takes to run one turn, and the checks on a thread id and on a message."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ...models.providers import ModelChoice
from ...problems import Problem
from ..database.ledger import Turn, new_turn_id
from .agent import Agent

MemoryKind = Literal["none", "memory", "sqlite"]
"""`sqlite` is the lasting memory, also where the host keeps it in Postgres."""

MAX_THREAD_CHARS = 100


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    thread: str
    text: str | None
    """`None` finishes the thread's failed, paused or unfinished turn."""
    agent: Agent
    memory: MemoryKind = "sqlite"
    model: ModelChoice = field(default_factory=ModelChoice)
    speaker: str = ""
    scripted: bool = False
    resume: tuple[str | None, str] | None = None
    """For a paused turn: its `pause`, and the text that answers it."""
    may_answer: bool = False
    """If this is True and the thread is paused, `text` is the answer, and starts no new turn."""
    turn_id: str | None = None
    """The queued turn that stores the text. `send` sets it."""
    in_order: bool = False
    """If this is True, the turn also waits for the earlier requests of other threads."""
    user_id: str = ""
    """Who is speaking, to the demo agent's hooks. The default is the thread's id."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """What else those hooks find in `runtime.context`."""
    store: str = ""
    """Which of the workspace's Stores they get. A fork has its own."""

    @property
    def whole_context(self) -> dict[str, Any]:
        return with_user_id(self.context, self.user_id or self.thread)

    def saying(self, turn: Turn) -> "Request":
        return replace(self, text=turn.text, speaker=turn.speaker, scripted=turn.scripted)

    def as_turn(self) -> Turn:
        """Return the queued turn that stores this request's message."""
        return Turn(
            id=self.turn_id or new_turn_id(),
            text=self.text or "",
            speaker=self.speaker,
            scripted=self.scripted,
        )


def with_user_id(context: Mapping[str, Any], user: str) -> dict[str, Any]:
    """Return the context with `user` as its `user_id`, unless it has one."""
    # A Store's namespace cannot hold a dot.
    return {"user_id": user.replace(".", "-"), **context}


def check_user_id(user_id: str) -> str:
    if not user_id or user_id != user_id.strip() or "." in user_id or not user_id.isprintable():
        raise Problem(
            "A user_id goes into a Store's namespace, so it cannot be empty, hold a dot or a"
            " control character, or start or end with a space."
        )
    return user_id


def check_thread_id(thread: str) -> str:
    if not thread.strip():
        raise Problem("A thread id cannot be empty.")
    if thread != thread.strip():
        raise Problem("A thread id cannot start or end with a space.")
    if len(thread) > MAX_THREAD_CHARS:
        raise Problem("A thread id can have at most {limit} characters.", limit=MAX_THREAD_CHARS)
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in thread):
        raise Problem("A thread id cannot contain control characters.")
    return thread


def check_text(text: str, limit: int) -> str:
    if not text.strip():
        raise Problem("The message is empty.")
    if len(text) > limit:
        raise Problem(
            "The message has {size} characters, and the limit is {limit}.",
            size=len(text),
            limit=limit,
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Problem(
            "Character {position} is a lone surrogate, which is not valid text.",
            position=error.start + 1,
        ) from None
    return text
