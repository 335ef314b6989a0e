"""The hooks that a visitor has written on Compare. The workspace keeps them over a reload."""

from typing import Literal

from pydantic import BaseModel

from ..policies.code import STARTER
from ..run.workspace import Workspace

_DOCUMENT = "compare-code"


class _Kept(BaseModel):
    format: Literal[1] = 1
    code: str


def load_code(workspace: Workspace) -> str:
    kept = workspace.memory().ledger.parsed(_DOCUMENT, _Kept.model_validate_json)
    return kept.code if kept else STARTER


def save_code(workspace: Workspace, code: str) -> None:
    workspace.memory().ledger.save_document(_DOCUMENT, _Kept(code=code).model_dump_json())
