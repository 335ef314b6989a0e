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


def code_editor(
    key: str,
    code: str,
    *,
    on_save: Callable[[str], object],
    on_run: Callable[[str], object],
    run_label: str,
    error_line: int | None = None,
) -> None:
    """`code` is the stored text, and replaces what is typed whenever it changes from elsewhere.

    `on_run` should store its text too, since no `on_save` need come before it. A text that is not
    stored stays in the editor. `key` also names that draft, so it must outlast a reload.
    """
    key = key.replace("__", "-")  # Streamlit reserves a double underscore.
    receipts = visitor.page_state(_Receipts)

    def receive() -> None:
        match (visitor.widget_value(key) or {}).get("sent"):
            case {"id": str(receipt), "text": str(text), "run": run}:
                receipts[key] = receipt
                # Half of a surrogate pair could not be stored.
                (on_run if run else on_save)(text.encode(errors="replace").decode())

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
            "hint": _("Ctrl+Enter runs. Esc leaves the editor."),
        },
        on_sent_change=receive,
    )
