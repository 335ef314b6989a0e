"""Code that one tab saved and another tab then wrote over. It is kept until the visitor chooses."""

from typing import Literal

from pydantic import BaseModel

from ..turns.workspace import Workspace

MAX_VERSIONS = 20
"""For all of a workspace's editors together. The oldest makes room for a new one."""
_DOCUMENT = "code-versions"


class _Version(BaseModel):
    editor: str
    code: str


class _Stored(BaseModel):
    format: Literal[1] = 1
    versions: list[_Version]


def column_editor(column_key: str) -> str:
    """Return the name of a column's editor."""
    return f"code-{column_key}"


def kept_versions(workspace: Workspace, editor: str) -> list[str]:
    return [version.code for version in _load(workspace) if version.editor == editor]


def keep_version(workspace: Workspace, editor: str, code: str) -> None:
    with workspace.editing:
        versions, new = _load(workspace), _Version(editor=editor, code=code)
        if new not in versions:
            _save(workspace, [*versions, new][-MAX_VERSIONS:])


def drop_versions(workspace: Workspace, editor: str, code: str | None = None) -> None:
    """Drop the editor's version with that code, or all of its versions."""
    with workspace.editing:
        versions = _load(workspace)
        left = [v for v in versions if v.editor != editor or code not in (None, v.code)]
        if left != versions:
            _save(workspace, left)


def _load(workspace: Workspace) -> list[_Version]:
    stored = workspace.memory().ledger.parsed(_DOCUMENT, _Stored.model_validate_json)
    return stored.versions if stored else []


def _save(workspace: Workspace, versions: list[_Version]) -> None:
    workspace.memory().ledger.save_document(_DOCUMENT, _Stored(versions=versions).model_dump_json())
