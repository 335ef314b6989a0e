"""The menu for typing probes."""

from functools import partial

import streamlit as st

from threadglass.agent.compare.transcripts.conversation import Probe
from threadglass.agent.compare.transcripts.probes import checked_probe
from threadglass.agent.problems import Problem

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, text
from .choices import MAX_PROBES, Choices

_PLACE = "probes"
_LONGEST_QUESTION = 2_000


def probes_menu(choices: Choices) -> None:
    with st.popover(_("Probes"), icon=":material/quiz:"):
        st.caption(
            _(
                "A probe is asked after the end of each conversation that holds its answer. It is"
                " kept if the model is sent that answer."
            )
        )
        for at, probe in enumerate(choices.probes):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                draw(text("name", probe.ask), text("", probe.expect[0], "b"), classes="kept-file")
                st.button(
                    _("Remove"),
                    key=f"remove-probe-{at}",
                    type="tertiary",
                    icon=":material/close:",
                    on_click=partial(_remove, choices, probe),
                )
        with st.form("probe", border=False):
            st.text_input(_("Question"), key="probe-ask", max_chars=_LONGEST_QUESTION)
            st.text_input(_("Expected text"), key="probe-expect")
            st.form_submit_button(_("Add probe"), on_click=guarded(partial(_add, choices), _PLACE))
        draw_notices(_PLACE)


def _add(choices: Choices) -> None:
    ask, expect = (visitor.widget_value(key).strip() for key in ("probe-ask", "probe-expect"))
    if not (ask and expect):
        raise Problem("A probe needs a question and the text that answers it.")
    if len(choices.probes) >= MAX_PROBES:
        raise Problem(
            "At most {limit} probes can be typed. Put more in the file.", limit=MAX_PROBES
        )
    if (probe := checked_probe(ask, expect)).gives_itself_away:
        raise Problem("The question holds the expected text, so no policy could lose it.")
    choices.probes = tuple(dict.fromkeys([*choices.probes, probe]))
    for key in ("probe-ask", "probe-expect"):
        visitor.put_back(key, "")


def _remove(choices: Choices, probe: Probe) -> None:
    choices.probes = tuple(other for other in choices.probes if other != probe)
