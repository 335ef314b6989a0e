"""The buttons that save a conversation in which the agent forgot as a memory test."""

import re

import streamlit as st

from threadglass.agent.check.saving import forgetting_as_test
from threadglass.agent.workspace.columns.workbench import Workbench
from threadglass.agent.workspace.scenarios.files import write_scenario

from ..drawing import draw
from ..guard import showing_faults
from ..language import _
from ..markup import text
from .controls import Controls

_QUOTED_CHARS = 60


def saved_tests(controls: Controls, workbench: Workbench) -> None:
    """Draw a button for each column whose agent forgot, with the probe that it would save."""
    is_offered = False
    for column in workbench.live_columns:
        with showing_faults():
            test = forgetting_as_test(controls.workspace, workbench, column)
            if test is None:
                continue
            is_offered = True
            name = "-".join([*re.findall(r"\w+", column.thread)[:8], "test"]) + ".toml"
            command = f"threadglass check {name}" + (" --agent …" if column.own_agent else "")
            about = _(
                "{name} asks “{ask}”, and the model must be sent: {expect}.",
                name=column.name,
                ask=_shortened(test.probe.ask),
                expect=_shortened(", ".join(test.probe.expect)),
            )
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                st.download_button(
                    _("Save as a test"),
                    f"# {command}\n{write_scenario(test.scenario)}",
                    name,
                    "application/toml",
                    key=f"save-test-{column.key}",
                    icon=":material/rule:",
                    on_click="ignore",
                )
                draw(text("dim", about, "div"), text("", command, "div"))
    if not is_offered:
        st.caption(
            _("Once an agent forgets a value or a watched fact, you can save that as a test.")
        )


def _shortened(said: str) -> str:
    return said if len(said) <= _QUOTED_CHARS else said[:_QUOTED_CHARS] + "…"
