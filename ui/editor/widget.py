"""A Python editor with a run button. The text being typed stays in the browser."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from .. import visitor
from ..language import _

_HERE = Path(__file__).parent
_SCRIPT = (_HERE / "editor.js").read_text(encoding="utf-8")
_STYLE = (_HERE / "editor.css").read_text(encoding="utf-8")


class _Receipts(dict[str, str]):
    """By editor: the id of the last text that reached the server."""


class _Unstored(dict[str, tuple[str, str]]):
    """By editor: the stored text, and one that came after it and has not replaced it."""


def code_editor(
    key: str,
    code: str,
    *,
    on_save: Callable[[str], object],
    on_run: Callable[[str], object],
    run_label: str,
    error_line: int | None = None,
) -> str:
    """`code` is the stored text, and replaces what is typed whenever it changes from elsewhere.

    `on_run` should store its text too, since no `on_save` need come before it. A text that is not
    stored stays in the editor. `key` also names that draft, so it must outlast a reload.

    Returns what the editor holds, which is not `code` after a refusal.
    """
    key = key.replace("__", "-")  # Streamlit reserves a double underscore.
    receipts, unstored = visitor.page_state(_Receipts), visitor.page_state(_Unstored)
    before, held = unstored.get(key, (code, code))
    if before != code:
        del unstored[key]
        held = code

    def receive() -> None:
        match (visitor.widget_value(key) or {}).get("sent"):
            case {"id": str(receipt), "text": str(text), "run": run}:
                # Half of a surrogate pair could not be stored.
                text = text.encode(errors="replace").decode()
                receipts[key], unstored[key] = receipt, (code, text)
                (on_run if run else on_save)(text)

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
    return held
