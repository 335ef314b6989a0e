from streamlit.testing.v1 import AppTest

from tests.ui.catalog import ROOT
from threadglass.agent.hosting import rooms


def test_a_visitor_in_no_room_is_looked_up_once(monkeypatch):
    asked, look_up = [], rooms.membership
    monkeypatch.setattr(rooms, "membership", lambda name: asked.append(name) or look_up(name))
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60).run()
    for page in ("lessons", "exercises"):
        assert not app.switch_page(f"pages/{page}.py").run().exception
    assert len(asked) == 1
