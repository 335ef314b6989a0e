import threading
import time
from contextlib import ExitStack
from queue import Queue
from types import SimpleNamespace

import pytest
from streamlit.testing.v1 import AppTest

from threadglass.ui import waiting_line
from threadglass.ui.waiting_line import AT_ONCE, place_in_line

PATIENCE = 30


@pytest.fixture
def head_waits(monkeypatch):
    """An event that is set when the head of the line finds no place."""
    waits, changed = threading.Event(), threading.Condition()
    wait = changed.wait
    changed.wait = lambda seconds: waits.set() or wait(seconds)
    monkeypatch.setattr(waiting_line, "_changed", changed)
    return waits


def start_run(served):
    def run():
        with place_in_line():
            served.put("served")

    threading.Thread(target=run, daemon=True).start()


def test_a_run_waits_until_a_place_is_free(monkeypatch, head_waits):
    monkeypatch.setattr(waiting_line, "SLOW_SECONDS", 600)
    monkeypatch.setattr(waiting_line, "LOOK_SECONDS", 600)
    served = Queue()
    with ExitStack() as others:
        for _ in range(AT_ONCE - 1):
            others.enter_context(place_in_line())
        with pytest.raises(ZeroDivisionError), place_in_line():
            start_run(served)
            assert head_waits.wait(PATIENCE)
            assert served.empty()
            raise ZeroDivisionError  # A run that fails frees its place too.
        assert served.get(timeout=PATIENCE) == "served"


@pytest.mark.parametrize("is_computing", [True, False])
def test_runs_that_are_slow_or_idle_keep_nobody_out(monkeypatch, is_computing):
    cpu_time = time.monotonic if is_computing else lambda: 0
    clocks = SimpleNamespace(monotonic=time.monotonic, process_time=cpu_time)
    monkeypatch.setattr(waiting_line, "time", clocks)
    if not is_computing:
        monkeypatch.setattr(waiting_line, "SLOW_SECONDS", 600)
    served = Queue()
    with ExitStack() as slow:
        for _ in range(AT_ONCE + 1):
            slow.enter_context(place_in_line())
        start_run(served)
        assert served.get(timeout=PATIENCE) == "served"


def test_a_callback_runs_in_its_place():
    def page():
        import streamlit as st

        from threadglass.ui import waiting_line

        st.button("Go", on_click=lambda: st.text(len(waiting_line._starts)))

    waiting_line.line_up_runs()
    app = AppTest.from_function(page).run()
    assert app.button[0].click().run().text[0].value == "1"
