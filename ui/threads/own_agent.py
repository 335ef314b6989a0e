"""What the Threads page adds for the agent that `--agent` names."""

from collections.abc import Callable

import streamlit as st

from threadglass.agent.user_agent.loading import loaded
from threadglass.agent.workspace.columns.workbench import Column, Workbench, own_agent_spec

from .. import visitor
from ..drawing import draw
from ..guard import guarded, showing_faults
from ..language import _, worded
from ..markup import note
from .controls import Controls


def open_empty_columns(controls: Controls) -> None:
    """Show two users of the agent, on new threads, with no lines and no watched facts."""
    columns = [
        Column(name=name, thread=controls.workspace.unused_thread(stem), own_agent=True)
        for name, stem in ((_("Anna"), "anna"), (_("Boris"), "boris"))
    ]
    controls.open(Workbench(language=visitor.session().language, columns=columns))


def agent_bar(controls: Controls, is_busy: bool) -> None:
    with st.container(key="agent-bar", horizontal=True, vertical_alignment="center"):
        with showing_faults():
            agent = loaded(own_agent_spec())
            said = _(
                "Each message, Step, Play and replay calls the real model and tools of {agent}.",
                agent=agent.project.label,
            )
            said += " " + _("Reload and the Reset above empty the Store.")
            if agent.is_outdated:
                said += " " + _("The code has changed since it was loaded.")
            for remark in agent.project.notes:
                said += " " + worded(remark)
            draw(note("warning", said))
        st.button(
            _("Reload and replay"),
            key="reload-agent",
            icon=":material/sync:",
            disabled=is_busy,
            on_click=guarded(controls.reload_agent),
        )


def agent_heading(column: Column) -> str:
    if column.is_old_run:
        return _("before the reload")
    return ", ".join(f"{name}={value}" for name, value in column.whole_context.items())[:80]


def answer_form(key: str, answer: Callable[[str], None]) -> None:
    """Draw a field for answering an interrupt."""

    def submit() -> None:
        typed = visitor.widget_value(f"{key}-text")
        if typed.strip():
            answer(typed)

    with st.form(key, border=False), st.container(horizontal=True, gap="xsmall", wrap=False):
        label = _("Text, or JSON such as true or 42")
        st.text_input(label, key=f"{key}-text", placeholder=label, label_visibility="collapsed")
        st.form_submit_button(_("Answer it"), type="primary", on_click=submit)
