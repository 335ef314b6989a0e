"""A student's work on an exercise, as it is stored."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ...run.workspace import Workspace
from .catalog import Exercise

# A document each, so that a check which ends late cannot undo an edit.
Version = Literal["written", "passed"]


class _Stored(BaseModel):
    format: Literal[1] = 1
    code: str


@dataclass(frozen=True, slots=True)
class Work:
    code: str
    passed_code: str | None
    """The last that passed, which may not be what the editor holds now."""


def load_work(workspace: Workspace, exercise: Exercise) -> Work:
    ledger = workspace.memory().ledger
    written, passed = (
        ledger.parsed(f"exercise-{exercise.name}-{version}", _Stored.model_validate_json)
        for version in ("written", "passed")
    )
    return Work(written.code if written else exercise.starter, passed.code if passed else None)


def save_code(workspace: Workspace, name: str, version: Version, code: str) -> None:
    stored = _Stored(code=code).model_dump_json()
    workspace.memory().ledger.save_document(f"exercise-{name}-{version}", stored)
