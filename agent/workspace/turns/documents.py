"""The small documents that a workspace keeps beside its threads: code, and the chosen model."""

import re
from typing import Literal

from pydantic import BaseModel

from ... import settings
from ...models.providers import ModelChoice
from .workspace import Workspace

MAX_VERSIONS = 20
"""The limit for all of a workspace's editors together. The oldest version makes room."""

# This finds a URL's password and query, and a key that was pasted into the wrong field.
_SECRETS = re.compile(r"(?<=//)[^/]*@|[?#].*|\b(?:sk-|AIza)[\w-]{12,}")


class _Code(BaseModel):
    format: Literal[1] = 1
    code: str


def read_code(workspace: Workspace, document: str) -> str | None:
    """Return code that the visitor wrote outside a column, such as an exercise's solution."""
    stored = workspace.memory().ledger.read(document, _Code)
    return stored.code if stored else None


def write_code(workspace: Workspace, document: str, code: str) -> None:
    workspace.memory().ledger.write(document, _Code(code=code))


class _Version(BaseModel):
    editor: str
    code: str


class _Versions(BaseModel):
    format: Literal[1] = 1
    versions: list[_Version]


def column_editor(column_key: str) -> str:
    return f"code-{column_key}"


def kept_versions(workspace: Workspace, editor: str) -> list[str]:
    return [version.code for version in _read_versions(workspace) if version.editor == editor]


def keep_version(workspace: Workspace, editor: str, code: str) -> None:
    """Keep code that one tab saved and another tab wrote over, until the visitor chooses."""
    new = _Version(editor=editor, code=code)
    with workspace.editing:
        versions = _read_versions(workspace)
        if new not in versions:
            _write_versions(workspace, [*versions, new][-MAX_VERSIONS:])


def drop_versions(workspace: Workspace, editor: str, code: str | None = None) -> None:
    """Drop the editor's version with that code, or all of the editor's versions."""
    with workspace.editing:
        versions = _read_versions(workspace)
        kept = [old for old in versions if old.editor != editor or code not in (None, old.code)]
        if kept != versions:
            _write_versions(workspace, kept)


def _read_versions(workspace: Workspace) -> list[_Version]:
    stored = workspace.memory().ledger.read("code-versions", _Versions)
    return stored.versions if stored else []


def _write_versions(workspace: Workspace, versions: list[_Version]) -> None:
    workspace.memory().ledger.write("code-versions", _Versions(versions=versions))


class _Model(BaseModel):
    format: Literal[1] = 1
    name: str
    base_url: str
    had_key: bool


def save_model(workspace: Workspace, choice: ModelChoice) -> None:
    """Store the choice without its key, so that no other model answers after a reload."""
    stored = _Model(
        name=_SECRETS.sub("", choice.name),
        base_url=_SECRETS.sub("", choice.base_url),
        had_key=bool(choice.api_key or choice.key_forgotten),
    )
    workspace.memory().ledger.write("model", stored)


def load_model(workspace: Workspace) -> ModelChoice:
    stored = workspace.memory().ledger.read("model", _Model)
    if stored is None:
        return ModelChoice()
    base_url = stored.base_url if settings.is_local() else ""
    return ModelChoice(stored.name, base_url=base_url, key_forgotten=stored.had_key)
