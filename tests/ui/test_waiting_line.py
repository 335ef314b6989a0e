import threading
import time
from queue import Queue
from types import SimpleNamespace

import pytest
from streamlit.testing.v1 import AppTest

from threadglass.ui import waiting_line
from threadglass.ui.waiting_line import place_in_line

PATIENCE = 30


@pytest.fixture(autouse=True)
def empty_line(monkeypatch):
    monkeypatch.setattr(waiting_line, "_latest", waiting_line._Run(slow_from=0))


def set_cpu_clock(monkeypatch, clock):
    clocks = SimpleNamespace(monotonic=time.monotonic, process_time=clock)
    monkeypatch.setattr(waiting_line, "time", clocks)


def start_run(served):
    def run():
        with place_in_line():
            served.put("served")

    threading.Thread(target=run, daemon=True).start()


def test_a_run_waits_until_the_one_ahead_has_ended(monkeypatch):
    looks, served = Queue(), Queue()
    monkeypatch.setattr(waiting_line, "SLOW_SECONDS", 600)
    set_cpu_clock(monkeypatch, lambda: looks.put("look") or time.monotonic())
    with pytest.raises(ZeroDivisionError), place_in_line():
        start_run(served)
        for _ in range(5):
            looks.get(timeout=PATIENCE)
        assert served.empty()
        raise ZeroDivisionError  # A run that fails frees its place too.
    assert served.get(timeout=PATIENCE) == "served"


@pytest.mark.parametrize(("cpu_clock", "slow_seconds"), [(time.monotonic, 0.05), (lambda: 0, 600)])
def test_a_run_that_is_slow_or_idle_keeps_nobody_out(monkeypatch, cpu_clock, slow_seconds):
    monkeypatch.setattr(waiting_line, "SLOW_SECONDS", slow_seconds)
    set_cpu_clock(monkeypatch, cpu_clock)
    served = Queue()
    with place_in_line():
        start_run(served)
        assert served.get(timeout=PATIENCE) == "served"


def test_a_callback_runs_in_its_place():
    def page():
        import streamlit as st

        from threadglass.ui import waiting_line

        st.button("Go", on_click=lambda: st.text(waiting_line._latest.has_ended.is_set()))

    waiting_line.line_up_runs()
    app = AppTest.from_function(page).run()
    assert app.button[0].click().run().text[0].value == "False"
