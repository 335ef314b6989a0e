"""The server's side of `bridge.js`, which keeps the visitor's id and reports clicks in our HTML."""

import json
from contextlib import suppress
from pathlib import Path

import streamlit as st
from streamlit.errors import StreamlitAPIException

from . import visitor
from .language import _
from .timers import may_rerun_a_part
from .visitor import Selection

_SCRIPT = Path(__file__).with_name("bridge.js").read_text(encoding="utf-8")


def stored_id() -> str | None:
    """Return the browser's visitor id, "" if it has none, or `None` before it has answered.

    The id is in `localStorage`, since a URL gets shared and cookies may not reach the app.
    """
    if st.context.url is None:
        return ""  # The script runs under `AppTest`, so no browser will answer.
    answer = (visitor.widget_value("bridge") or {}).get("visitor")
    return None if answer is None else str(answer)


def mount() -> None:
    session = visitor.session()
    # A nested dict would make Streamlit import pandas, which takes 100 MB, to see if it is a table.
    texts = None if session.language == "en" else json.dumps(_streamlit_texts())
    st.components.v2.component("bridge", js=_SCRIPT)(
        key="bridge",
        data={
            "visitor": session.visitor if session.has_workspace else None,
            "language": session.language,
            "projector": session.projector,
            "texts": texts,
        },
        on_visitor_change=lambda: None,
        on_go_change=_follow_link,
    )


def _follow_link() -> None:
    """Act on a click on a `markup.link`. Ignore a value of any other shape."""
    match visitor.widget_value("bridge").get("go"):
        case [
            str(target),
            int() | None as turn,
            int() | None as step,
            str() | None as choice,
            unfolded,
            int() | None as call,
        ]:
            selection = Selection(turn, step, choice, bool(unfolded), call)
            visitor.session().selections[target] = selection
            if may_rerun_a_part():
                with suppress(StreamlitAPIException):  # Not every target is a fragment.
                    st.rerun(target)


def _streamlit_texts() -> dict[str, str]:
    """Return translations of Streamlit's own English, which `bridge.js` swaps on the page.

    Streamlit has no setting for its language. In a key, `{value}` matches any text.
    """
    return {
        "Upload": _("Choose a file"),
        "{value}MB per file": _("Up to {value} MB a file"),
        "{value}GB per file": _("Up to {value} GB a file"),
        "Drag and drop a file here": _("Drop the file here"),
        "Drag and drop files here": _("Drop the files here"),
        "File must be {value} or smaller.": _("The file is larger than {value}."),
        "Error: File must be {value} or smaller.": _("The file is larger than {value}."),
        "Only one file is allowed.": _("Only one file is allowed."),
        "Press Enter to apply": _("Press Enter to apply"),
        "Press {value}+Enter to apply": _("Press {value}+Enter to apply"),
        "No results": _("No results"),
        "Select all": _("Select all"),
        "Copy to clipboard": _("Copy to clipboard"),
        "Copied": _("Copied"),
        "System": _("System theme"),
        "Light": _("Light"),
        "Dark": _("Dark"),
        "Print": _("Print"),
        "Record screen": _("Record screen"),
        "Add: {value}": _("Add: {value}"),
    }
