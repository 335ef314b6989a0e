import re

import pytest

from threadglass.agent.analysis.timeline import telling_step
from threadglass.agent.middleware.values import Message
from threadglass.agent.values import Step, StoreWrite, Write
from threadglass.ui.steps import step_panel
from threadglass.ui.visitor import Selection, Session


@pytest.fixture(autouse=True)
def session(monkeypatch):
    """Outside a script, Streamlit logs a warning at each use of its own session state."""
    monkeypatch.setattr("streamlit.session_state", {"session": Session()})


def panel(before=(), after=(), choice=None, nodes=("node",), **more):
    step = Step("t", "c", None, 1, nodes, tuple(before), tuple(after), **more)
    return step_panel("t", Selection(choice=choice, unfolded=True), step)


def messages(count, text):
    return [Message(str(at), "user", text) for at in range(count)]


def test_rows_past_the_limit_are_counted():
    drawn = panel(messages(6_000, "a"), messages(6_000, "b"))
    assert drawn.count("data-change") == 5_000
    assert "… and 1,000 more, not shown" in drawn


def test_long_texts_keep_their_starts_once_the_panel_is_full():
    drawn = panel(after=messages(200, "Start " + "word " * 10_000))
    assert drawn.count("Start") == 200
    assert len(drawn) < 1_300_000


@pytest.mark.parametrize("choice", ["stored", "returned"])
def test_fields_and_names_are_limited(choice):
    fields = {f"{at}{'x' * 5_000}": at for at in range(80)}
    writes = tuple(Write(None, *field) for field in fields.items())
    drawn = panel(choice=choice, nodes=("n" * 50_000,), fields_after=fields, returned=writes)
    assert "… and 30 more, not shown" in drawn
    assert len(drawn) < 40_000


def test_changes_after_an_unreadable_step_are_not_credited_to_this_one_alone():
    assert "may have made some of these" in panel(after=messages(1, "a"), follows_unreadable=True)


def test_a_turn_does_not_open_on_a_last_hook_that_changed_nothing():
    one, two = tuple(messages(1, "a")), tuple(messages(2, "a"))
    model, hook, edit = (
        Step("t", "c", None, 1, (node,), before, two)
        for node, before in (("model", one), ("Pii.after_model", two), ("update_state", two))
    )
    assert (telling_step([model, hook]), telling_step([model, hook, edit])) == (0, 2)


def test_a_store_write_is_drawn_as_a_change():
    long = {"note": "<i>" + "word " * 20_000}
    writes = (
        StoreWrite("1", "t", "node", "<b>", "key", None, {"city": "Oslo"}),
        StoreWrite("2", "t", "node", "<b>", "key", {"city": "Oslo"}, long),
    )
    deleted = (StoreWrite("3", "t", "node", "<b>", "key", long, None),)
    step = Step("t", "c", None, 1, (), (), (), store_writes=writes, unfinished_store_writes=deleted)
    drawn = step_panel("t", Selection(), step, ["Oslo"])
    assert re.findall('data-change="(.*?)"', drawn) == ["added", "edited", "removed"]
    assert drawn.count("<mark>Oslo</mark>") == 2
    assert drawn.count("Store: &lt;b&gt;/key") == 3
    assert "<i>" not in drawn
    assert drawn.count("more characters") == 2
