"""The app, where whatever is done in a column arrives at a rare moment, named by `MOMENT`."""

import os
import time

import streamlit as st
from streamlit.runtime.app_session import AppSession

from threadglass.ui import shell


@st.cache_resource(show_spinner=False)
def arrive_untimely():
    request_rerun = AppSession.request_rerun

    def request(session, state):
        if state and state.fragment_id and not state.is_auto_rerun:
            if os.environ["MOMENT"] == "with-a-tick":
                state.fragment_id = ""  # Streamlit joins it to the tick's whole run.
            elif runner := session._scriptrunner:
                # The event loop stands still, so the run's last messages stay unsent.
                while runner._requests._state.name != "STOP":
                    time.sleep(0.001)
        request_rerun(session, state)

    AppSession.request_rerun = request


arrive_untimely()
shell.run()
