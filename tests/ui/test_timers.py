import asyncio

from benchmarks.tab import Tab
from tests.browser.harness import ROOT, Server

SCRIPT = """
import time
import streamlit as st
from threadglass.ui.timers import skip_untimely_ticks

skip_untimely_ticks()
runs = st.session_state.setdefault("runs", [])

@st.fragment(run_every=3600)
def timed():
    st.button("Ask")
    runs.append("drawn")
    st.html(f"<p>Runs: {' '.join(runs)}.</p>")

def page():
    timed()
    if st.button("Slow"):
        time.sleep(1)

st.navigation([page]).run()
"""


def test_a_tick_is_skipped_during_a_run_or_if_it_names_another_page(tmp_path):
    async def visit(server):
        await (tab := Tab()).open(server.url)
        _, fragment = await tab.widget("button", "Ask")

        async def runs_after_tick(**fields):
            await tab.send(fragment_id=fragment, is_auto_rerun=True, **fields)
            await tab.sees("Runs")
            await asyncio.sleep(0.5)
            return tab.text.count("drawn")

        runs = [await runs_after_tick(page_script_hash="another"), await runs_after_tick()]
        await tab.press("Slow")
        await asyncio.sleep(0.3)
        runs.append(await runs_after_tick())
        await tab.close()
        return runs

    (script := tmp_path / "timed.py").write_text(SCRIPT)
    with Server(tmp_path, script=script, PYTHONPATH=str(ROOT)) as server:
        assert asyncio.run(visit(server)) == [1, 2, 3]
