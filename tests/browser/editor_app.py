"""Editors on a page of their own: one that is refreshed all the time, and one in a fragment."""

import os
import time
from functools import partial
from pathlib import Path

import streamlit as st

from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database.sqlite import InProcessDatabase
from threadglass.agent.workspace.turns.workspace import Workspace
from threadglass.ui.editor.widget import StoredCode, code_editor

STARTER = "def first(state):\n    return None\n"


@st.cache_resource
def stored(name):
    return {"code": STARTER, "ran": "", "line": None, "workspace": Workspace(InProcessDatabase())}


def editor(name):
    kept = stored(st.query_params["test"] + name)

    def save(text):
        if "refused" in text:
            raise Problem("Refused.")
        kept["code"] = text

    def run(text):
        kept.update(ran=text, line=2 if "fault" in text else None)

    code = StoredCode(
        f"{name}-editor",
        lambda: kept["workspace"],
        load=lambda _: kept["code"],
        save=lambda _, text: save(text),
    )
    with st.container(key=name, width=290):
        code_editor(code, kept["code"], on_run=run, run_label="Run", error_line=kept["line"])
        st.button("Reset", key=f"{name}-reset", on_click=partial(save, STARTER))
        if st.button("Slow change", key=f"{name}-slowly"):
            while not Path(os.environ["THREADGLASS_DATA_DIR"], "finish-slow-change").exists():
                time.sleep(0.01)
            save("from the server")
            st.rerun()
        for shown in ("code", "ran"):
            st.container(key=f"{name}-{shown}").text(ascii(kept[shown]))


if not st.toggle("Hide"):
    with st.container(horizontal=True):
        editor("left")
        st.fragment(editor)("right")
if "busy" in st.query_params:
    time.sleep(0.4)  # A run is nearly always under way when the visitor acts.
    st.rerun()
