"""Code that a visitor has written outside a column, kept in the workspace."""

from typing import Literal

from pydantic import BaseModel

from .workspace import Workspace


class _Stored(BaseModel):
    format: Literal[1] = 1
    code: str


def read_code(workspace: Workspace, document: str) -> str | None:
    stored = workspace.memory().ledger.parsed(document, _Stored.model_validate_json)
    return stored.code if stored else None


def write_code(workspace: Workspace, document: str, code: str) -> None:
    workspace.memory().ledger.save_document(document, _Stored(code=code).model_dump_json())
