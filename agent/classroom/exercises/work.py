"""A student's work on an exercise, as it is stored."""

from dataclasses import dataclass
from typing import Literal

from ...workspace.turns.code_documents import read_code, write_code
from ...workspace.turns.workspace import Workspace
from .catalog import Exercise

# A document each, so that a check which ends late cannot undo an edit.
Version = Literal["written", "passed"]


@dataclass(frozen=True, slots=True)
class Work:
    code: str
    passed_code: str | None
    """The last that passed, which may not be what the editor holds now."""


def load_work(workspace: Workspace, exercise: Exercise) -> Work:
    written, passed = (
        read_code(workspace, f"exercise-{exercise.name}-{version}")
        for version in ("written", "passed")
    )
    return Work(exercise.starter if written is None else written, passed)


def save_code(workspace: Workspace, name: str, version: Version, code: str) -> None:
    write_code(workspace, f"exercise-{name}-{version}", code)
