"""The one piece of script in the browser: the visitor's id, clicks, keys and scrolling."""

import json
from contextlib import suppress
from pathlib import Path

import streamlit as st
from streamlit.errors import StreamlitAPIException

from . import visitor
from .built_in_texts import built_in_texts
from .timers import may_rerun_a_part
from .visitor import Selection

_SCRIPT = Path(__file__).with_name("bridge.js").read_text(encoding="utf-8")


def stored_id() -> str | None:
    """What the browser holds: "" for nothing, `None` before it has answered.

    The id is in `localStorage`, since a URL gets shared and cookies may not reach the app.
    """
    if st.context.url is None:
        return ""  # No browser will answer: the script runs under a test harness.
    answer = (visitor.widget_value("bridge") or {}).get("visitor")
    return None if answer is None else str(answer)


def mount() -> None:
    session = visitor.session()
    st.components.v2.component("bridge", js=_SCRIPT)(
        key="bridge",
        data={
            "visitor": session.visitor if session.returning else None,
            "language": session.language,
            "projector": session.projector,
            # As JSON: to see if a dict is a table, Streamlit imports pandas, which takes 100 MB.
            "texts": None if session.language == "en" else json.dumps(built_in_texts()),
        },
        on_visitor_change=lambda: None,
        on_go_change=_go,
    )


def _go() -> None:
    match visitor.widget_value("bridge").get("go"):
        case [
            str(target),
            int() | None as turn,
            int() | None as step,
            str() | None as choice,
            wide,
        ]:
            visitor.session().selections[target] = Selection(turn, step, choice, bool(wide))
            if may_rerun_a_part():
                with suppress(StreamlitAPIException):  # Not every target is a fragment.
                    st.rerun(target)
