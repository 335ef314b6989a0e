import asyncio

from harness.server import ROOT, Server
from harness.tab import Tab

# The script prints the query string of each request that gets past `skip_untimely_ticks`.
SCRIPT = """
import os
import time
from pathlib import Path

import streamlit as st
from streamlit.runtime.app_session import AppSession
from threadglass.ui.timers import skip_untimely_ticks

@st.cache_resource
def print_requests():
    request_rerun = AppSession.request_rerun

    def request(session, state):
        print(f"Passed: {state.query_string}", flush=True)
        request_rerun(session, state)

    AppSession.request_rerun = request

print_requests()
skip_untimely_ticks()

@st.fragment(run_every=3600)
def timed():
    st.button("Ask")

def page():
    timed()
    if st.button("Hold"):
        print("Holding", flush=True)
        while not Path(os.environ["THREADGLASS_DATA_DIR"], "released").exists():
            time.sleep(0.01)

st.navigation([page]).run()
"""


def test_a_tick_is_skipped_during_a_run_or_if_it_names_another_page(tmp_path):
    async def visit(server):
        tab = Tab()
        await tab.open(server.url)
        _, fragment = await tab.widget("button", "Ask")

        async def tick(name, **fields):
            await tab.send(fragment_id=fragment, is_auto_rerun=True, query_string=name, **fields)

        async def printed(text):
            while text not in server.log:
                await asyncio.sleep(0.05)

        # A run's thread outlives its last message, so the ticks repeat, as a browser's do.
        while "Passed: timely" not in server.log:
            await tick("elsewhere", page_script_hash="another")
            await tick("timely")
            await asyncio.sleep(0.05)

        await tab.press("Hold")
        await printed("Holding")
        await tick("during-a-run")
        await tab.send(query_string="click")
        await printed("Passed: click")  # The server takes requests in order.
        (tmp_path / "released").touch()
        await tab.close()

    script = tmp_path / "timed.py"
    script.write_text(SCRIPT)
    with Server(tmp_path, script=script, PYTHONPATH=str(ROOT)) as server:
        asyncio.run(asyncio.wait_for(visit(server), 300))
        assert "Passed: elsewhere" not in server.log
        assert "Passed: during-a-run" not in server.log
