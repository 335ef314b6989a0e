"""The stored text of an editor, which several tabs may have open."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from threadglass.agent.sandbox.source import check_size
from threadglass.agent.workspace.columns.code_versions import (
    drop_versions,
    keep_version,
    kept_versions,
)
from threadglass.agent.workspace.turns.workspace import Workspace


@dataclass(frozen=True, slots=True)
class StoredCode:
    """Callbacks outlive a run, so this looks the workspace and the text up at each use."""

    key: str
    """It also names the browser's draft, so it must outlast a reload."""
    workspace: Callable[[], Workspace]
    load: Callable[[Workspace], str]
    save: Callable[[Workspace, str], object]

    def write(self, text: str, *, seen: Sequence[str]) -> None:
        """Store `text`. The stored text is kept as a version if the tab has not `seen` it."""
        check_size(text)
        workspace = self.workspace()
        with workspace.editing:
            stored = self.load(workspace)
            if stored and _as_shown(stored) not in map(_as_shown, [text, *seen]):
                keep_version(workspace, self.key, stored)
            self.save(workspace, text)
            drop_versions(workspace, self.key, text)

    def read(self) -> str:
        return self.load(self.workspace())

    def differs_from(self, text: str) -> bool:
        return _as_shown(self.read()) != _as_shown(text)

    def versions(self) -> list[str]:
        return kept_versions(self.workspace(), self.key)

    def discard(self, version: str) -> None:
        drop_versions(self.workspace(), self.key, version)


def _as_shown(code: str) -> str:
    """Return the code with the line ends that a textarea gives it."""
    return re.sub(r"\r\n?", "\n", code)
