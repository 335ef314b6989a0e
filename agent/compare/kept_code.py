"""The hooks that a visitor has written on Compare. The workspace keeps them over a reload."""

from ..policies.code import STARTER
from ..workspace.turns.code_documents import read_code, write_code
from ..workspace.turns.workspace import Workspace

_DOCUMENT = "compare-code"


def load_code(workspace: Workspace) -> str:
    kept = read_code(workspace, _DOCUMENT)
    return STARTER if kept is None else kept


def save_code(workspace: Workspace, code: str) -> None:
    write_code(workspace, _DOCUMENT, code)
