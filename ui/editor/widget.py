"""A Python editor with a run button. The text being typed stays in the browser."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, note
from .stored_code import StoredCode

_HERE = Path(__file__).parent
_SCRIPT = (_HERE / "editor.js").read_text(encoding="utf-8")
_STYLE = (_HERE / "editor.css").read_text(encoding="utf-8")


class _Receipts(dict[str, str]):
    """By editor: the id of the last text that reached the server."""


class _Unstored(dict[str, tuple[str, str]]):
    """By editor: the stored text, and one that came after it and has not replaced it."""


def code_editor(
    stored: StoredCode,
    code: str,
    *,
    on_run: Callable[[str], object],
    run_label: str,
    place: str = "page",
    error_line: int | None = None,
) -> str:
    """Draw an editor. `code` is the stored text as this run has read it.

    A text is stored before `on_run` gets it, and one that is refused stays in the editor. Faults
    and notices go to `place`. Return what the editor holds, which is not `code` after a refusal.
    """
    key = stored.key.replace("__", "-")  # Streamlit reserves a double underscore.
    receipts, unstored = visitor.page_state(_Receipts), visitor.page_state(_Unstored)
    before, held = unstored.get(key, (code, code))
    if before != code:
        del unstored[key]
        held = code

    def accept(text: str, seen: list[str], run: bool) -> None:
        # A tab that has edited nothing writes nothing, since its text may be out of date.
        if set(seen) != {text}:
            stored.write(text, seen=seen)
        elif run and stored.differs_from(text):
            visitor.tell(
                "info", _("Another tab has saved newer code, so that is what runs."), place
            )
        del unstored[key]
        if run:
            on_run(stored.read())

    def receive() -> None:
        match (visitor.widget_value(key) or {}).get("sent"):
            case {"id": str(receipt), "text": str(text), "seen": list(seen), "run": run}:
                # Half of a surrogate pair could not be stored.
                text = text.encode(errors="replace").decode()
                receipts[key], unstored[key] = receipt, (code, text)
                guarded(accept, place)(text, list(map(str, seen)), bool(run))

    st.components.v2.component("code_editor", js=_SCRIPT, css=_STYLE)(
        key=key,
        # Flat, because a nested value makes Streamlit import pandas.
        data={
            "key": key,
            "code": code,
            "receipt": receipts.get(key),
            "errorLine": error_line,
            "label": _("Python code"),
            "runLabel": run_label,
            "undoLabel": _("Bring back the earlier code"),
            "hint": _("Ctrl+Enter runs. Esc leaves the editor."),
        },
        on_sent_change=receive,
    )
    slot = st.empty()  # Always there, so that the widgets below do not move.
    if versions := stored.versions():
        with slot.container(gap="xsmall"):
            for version in versions:
                _other_version(stored, version, place)
    return held


def _other_version(stored: StoredCode, version: str, place: str) -> None:
    # With the text in the key, a late second click cannot act on the version that is shown next.
    key = f"version-{hash((stored.key, version))}"
    draw(note("warning", _("Two tabs changed this code. The other version is kept below.")))
    with st.expander(_("The other version")):
        st.code(version, wrap_lines=True)
    with st.container(horizontal=True, gap="xsmall"):
        # With nothing seen, the editor's text is kept in its turn.
        swap = guarded(partial(stored.write, version, seen=[]), place)
        st.button(_("Swap them"), key=f"{key}-swap", icon=":material/swap_vert:", on_click=swap)
        discard = guarded(partial(stored.discard, version), place)
        st.button(_("Discard it"), key=f"{key}-discard", icon=":material/close:", on_click=discard)
