"""A Python editor with a run button.

The text stays in the browser while it is typed. `editor.js` sends it when the editor loses the
focus or Run is pressed, with the stored texts that the tab has seen. From those the server can tell
an edit from a tab that is out of date.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import streamlit as st

from threadglass.agent.sandbox.script import what_runs
from threadglass.agent.sandbox.source import check_size
from threadglass.agent.workspace.turns.documents import drop_versions, keep_version, kept_versions
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..drawing import draw
from ..guard import guarded
from ..language import _, worded
from ..markup import note

_HERE = Path(__file__).parent
_SCRIPT = (_HERE / "editor.js").read_text(encoding="utf-8")
_STYLE = (_HERE / "editor.css").read_text(encoding="utf-8")


@dataclass(frozen=True, slots=True)
class StoredCode:
    """The stored text of an editor, which several tabs may have open.

    Callbacks outlive a run, so this looks up the workspace and the text at each use.
    """

    key: str
    """The key also names the browser's draft, so it must be the same after a reload."""
    workspace: Callable[[], Workspace]
    load: Callable[[Workspace], str]
    save: Callable[[Workspace, str], object]

    def write(self, text: str, *, seen: Sequence[str]) -> None:
        """Store `text`. If this tab has not `seen` the text that it replaces, keep that too."""
        check_size(text)
        workspace = self.workspace()
        with workspace.editing:
            stored = self.load(workspace)
            if stored and _as_shown(stored) not in map(_as_shown, [text, *seen]):
                keep_version(workspace, self.key, stored)
            self.save(workspace, text)
            drop_versions(workspace, self.key, text)


@dataclass
class _Editors:
    """What this tab's editors have sent, by each editor's key."""

    receipts: dict[str, str] = field(default_factory=dict)
    """The id of the last text that reached the server."""
    refused: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The stored text, and a newer text that could not be stored in its place."""


def code_editor(
    stored: StoredCode,
    code: str,
    *,
    on_run: Callable[[str], object],
    run_label: str,
    place: str = "page",
    error_line: int | None = None,
    holds_hooks: bool = True,
) -> str:
    """Draw an editor. `code` is the stored text as this run has read it.

    A text is stored before `on_run` gets it, and one that is refused stays in the editor. Faults
    and notices go to `place`. Return what the editor holds, which is not `code` after a refusal.
    """
    key = stored.key.replace("__", "-")  # Streamlit reserves a double underscore.
    editors = visitor.page_state(_Editors)
    stored_then, in_editor = editors.refused.get(key, (code, code))
    if stored_then != code:  # A newly stored text has replaced the refused one.
        del editors.refused[key]
        in_editor = code

    def accept(text: str, seen: list[str], run: bool) -> None:
        # A tab that has edited nothing writes nothing, since its text may be out of date.
        if set(seen) != {text}:
            stored.write(text, seen=seen)
        elif run and _as_shown(stored.load(stored.workspace())) != _as_shown(text):
            notice = _("Another tab has saved newer code, so that is what runs.")
            visitor.tell("info", notice, place)
        del editors.refused[key]
        if run:
            on_run(stored.load(stored.workspace()))

    def receive() -> None:
        match (visitor.widget_value(key) or {}).get("sent"):
            case {"id": str(receipt), "text": str(text), "seen": list(seen), "run": run}:
                # Half of a surrogate pair could not be stored.
                text = text.encode(errors="replace").decode()
                editors.receipts[key] = receipt
                editors.refused[key] = (code, text)  # `accept` deletes this once it has stored it.
                guarded(accept, place)(text, list(map(str, seen)), bool(run))

    st.components.v2.component("code_editor", js=_SCRIPT, css=_STYLE)(
        key=key,
        # The data is flat, because a nested value makes Streamlit import pandas.
        data={
            "key": key,
            "code": code,
            "receipt": editors.receipts.get(key),
            "errorLine": error_line,
            "label": _("Python code"),
            "runLabel": run_label,
            "undoLabel": _("Bring back the earlier code"),
            "hint": _("Ctrl+Enter runs. Esc leaves the editor."),
        },
        on_sent_change=receive,
    )
    slot = st.empty()  # The slot is always drawn, so that later widgets keep their positions.
    versions = kept_versions(stored.workspace(), stored.key)
    sentence = what_runs(code) if holds_hooks else None
    if versions or sentence:
        with slot.container(gap="xsmall"):
            if sentence:
                draw(note("info", worded(sentence)))
            for version in versions:
                _other_version(stored, version, place)
    return in_editor


def _other_version(stored: StoredCode, version: str, place: str) -> None:
    # With the text in the key, a late second click cannot act on the version that is shown next.
    key = f"version-{hash((stored.key, version))}"
    draw(note("warning", _("Two tabs changed this code. The other version is kept below.")))
    with st.expander(_("The other version")):
        st.code(version, wrap_lines=True)
    with st.container(horizontal=True, gap="xsmall"):
        # With nothing seen, `write` keeps the editor's present text as the other version.
        swap = guarded(partial(stored.write, version, seen=[]), place)
        st.button(_("Swap them"), key=f"{key}-swap", icon=":material/swap_vert:", on_click=swap)
        discard = guarded(lambda: drop_versions(stored.workspace(), stored.key, version), place)
        st.button(_("Discard it"), key=f"{key}-discard", icon=":material/close:", on_click=discard)


def _as_shown(code: str) -> str:
    """Return the code with the line ends that a textarea gives it."""
    return re.sub(r"\r\n?", "\n", code)
