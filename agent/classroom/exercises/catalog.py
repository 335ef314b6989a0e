"""The exercises of `exercises.toml`, and a student's saved work on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from ...workspace.turns.documents import read_code, write_code
from ...workspace.turns.workspace import Workspace
from ..translated import Language, read_translated

_EXERCISES = Path(__file__).with_name("exercises.toml")


@dataclass(frozen=True, slots=True)
class Conversation:
    """One thread of a sample or of a check."""

    user: str
    thread: str
    lines: Sequence[str]
    earlier: Sequence[str] = ()
    """Lines that the thread already holds, with their answers, when the hooks are switched on."""


@dataclass(frozen=True, slots=True)
class Exercise:
    name: str
    title: str
    task: str
    hint: str
    moral: str
    """The conclusion that is shown with a pass."""
    starter: str
    """The code that the editor starts with. It runs, and fails the check."""
    sample: Sequence[Conversation]
    """The threads that the student sees, and that no check uses."""
    watch: list[str]
    """The facts that are highlighted in the sample."""
    best: str
    """The solution that sends the fewest tokens, of those that we know."""
    has_tools: bool = False
    quotes_words: bool = False
    """Whether the task has the hook look for words. Those of either language will then do."""
    fixes_request: bool = False
    """Whether the task leaves no choice of what to send, so that all solutions tie."""

    @property
    def spans_threads(self) -> bool:
        return len(self.sample) > 1


@cache
def exercises(language: Language) -> Mapping[str, Exercise]:
    """Return the exercises by name, easiest first."""
    return {
        name: Exercise(name, **table | {"sample": conversations(table["sample"])})
        for name, table in read_translated(_EXERCISES, language).items()
    }


def conversations(tables: Sequence[Mapping[str, Any]]) -> list[Conversation]:
    """Read a list of threads, and number each user's. A thread with no user is a stranger's."""
    counts: Counter[str] = Counter()
    result = []
    for number, table in enumerate(tables, 1):
        user = table.get("user", f"user{number}")
        counts[user] += 1
        thread = f"{user}-{counts[user]}"
        result.append(Conversation(user, thread, table["lines"], table.get("earlier", ())))
    return result


class Tokens(NamedTuple):
    """What a solution sent in a check, and what the best known one sends in the same cases."""

    sent: int
    best: int
    is_estimated: bool


@dataclass(frozen=True, slots=True)
class SavedWork:
    code: str
    """The code in the editor."""
    passed_code: str | None
    """The last code that passed, which may differ from the code in the editor."""
    tokens: Tokens | None = None
    """The figures of that pass. An earlier release stored none."""


class _Pass(BaseModel):
    format: Literal[1] = 1
    code: str
    tokens: Tokens | None = None


def load_work(workspace: Workspace, exercise: Exercise) -> SavedWork:
    written = read_code(workspace, f"exercise-{exercise.name}-written")
    code = exercise.starter if written is None else written
    passed = workspace.memory().ledger.read(f"exercise-{exercise.name}-passed", _Pass)
    if passed and passed.code:
        return SavedWork(code, passed.code, passed.tokens)
    return SavedWork(code, None)


def save_code(workspace: Workspace, exercise: str, code: str) -> None:
    write_code(workspace, f"exercise-{exercise}-written", code)


def save_pass(workspace: Workspace, exercise: str, code: str, tokens: Tokens | None) -> None:
    # A pass has its own document, so that a check which ends late cannot undo an edit.
    workspace.memory().ledger.write(f"exercise-{exercise}-passed", _Pass(code=code, tokens=tokens))


def withdraw_pass(workspace: Workspace, exercise: str, code: str) -> None:
    """Drop the pass if it is this code's. An earlier release's check had fewer cases."""
    if read_code(workspace, f"exercise-{exercise}-passed") == code:
        save_pass(workspace, exercise, "", None)
