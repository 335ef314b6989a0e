"""What f49f6d8 stored with `recall` after a trimmer. Its folder must never be written again."""

import json
import shutil
import tomllib
from pathlib import Path

from tests.released import pages
from threadglass.agent.workspace.scenarios.files import read_scenario

RELEASE = Path(__file__).with_name("f49f6d8-recall")
UPGRADED = [
    "recall:messages=2,budget=1500",
    "recall:messages=5,budget=400",
    "pin:tokens=1000,budget=1000",
    "none",
]


def test_a_workspace_shows_what_it_showed_and_still_recalls(tmp_path):
    shutil.unpack_archive(RELEASE / "data.zip", tmp_path / "data")
    app = pages.visit()
    assert pages.shown(app) == json.loads((RELEASE / "pages.json").read_bytes())["threads"]

    pages.press(app, "Step")
    replies = [column["reply"] for column in pages.shown(app)["columns"].values()]
    assert replies == [["Your name is Anna."]] * 4
    assert read_scenario(pages.saved_scenario(app).encode()).users[0].policy == UPGRADED[0]


def test_a_scenario_file_opens_with_recall_in_the_trimmers_place():
    content = (RELEASE / "scenario.toml").read_bytes()
    assert "trim" in tomllib.loads(content.decode())["users"][0]["policy"]
    users = read_scenario(content).users
    assert [user.policy for user in users] == UPGRADED
    assert users[3].changes[0].policy == "recall:tokens=1530,budget=1500"


def test_a_link_plays_and_its_column_opens_on_what_was_sent():
    token = (RELEASE / "link.txt").read_text().strip()
    column = pages.shown(pages.visit(visitor="", share=token))["columns"]["anna-3"]
    assert column["reply"] == ["Your name is Anna."]
    assert any(change == "added" and "Anna" in text for change, text, *_ in column["rows"])
