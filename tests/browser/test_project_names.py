"""A project whose packages are named as ours are, on a server that has our folder on its path."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import column, press, say
from tests.user_agent.projects import write_named_as_ours


@pytest.mark.parametrize(
    ("root", "has_init"), [(".", False), ("src", True), (".", True), ("src", False)]
)
def test_it_is_loaded_and_reloaded(visit, tmp_path, root, has_init):
    first = write_named_as_ours(tmp_path, root, has_init, "first")
    options = ["--agent", f"{root}/agent/graph.py:graph", "--port"]
    command = [Path(sys.executable).with_name("threadglass"), *options]
    with Server(tmp_path / "data", command=command, options={"cwd": tmp_path}) as server:
        page = visit(server)
        assert say(page, "anna-1", "use words") == first
        second = write_named_as_ours(tmp_path, root, has_init, "second")
        press(page, "Reload and replay")
        expect(column(page, "anna-2").locator(".reply")).to_contain_text(second)
