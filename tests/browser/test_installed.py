"""The app as others get it. `.ci/run` makes these installations, since that takes a network."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.server import ROOT, Server
from tests.browser.actions import column, go_to, say, set_policy
from tests.browser.editor import run_code

PAGES = {
    "Inspect": ".timeline",
    "Compare": ".scores",
    "Lessons": ".lesson",
    "State": ".cards",
    "Exercises": ".editor",
}


@pytest.fixture
def installs():
    if not (folder := os.environ.get("THREADGLASS_TEST_INSTALLS")):
        pytest.skip("only .ci/run makes the installations")
    return Path(folder)


def tour(page):
    expect(column(page, "boris-1").locator(".reply")).to_contain_text("Your name is Boris.")
    set_policy(page, "anna-1", "code")  # The sandbox's program has to be found.
    run_code(column(page, "anna-1"))
    expect(page.locator(".printed")).to_contain_text("Removing")
    for name, content in PAGES.items():
        go_to(page, name)
        expect(page.locator(content).first).to_be_visible()
    page.get_by_text("RU", exact=True).click()
    go_to(page, "Уроки")


def tracked_files():
    listed = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True)
    return set(listed.splitlines())


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(visit, installs, tmp_path, origin):
    (package,) = (installs / origin).glob("lib/*/site-packages/threadglass")
    needed = {name for name in tracked_files() if name.startswith(("agent/", "ui/", "pages/"))}
    assert [name for name in needed if not (package / name).exists()] == []

    command = installs / origin / "bin" / "threadglass"
    talk = [command, "say", "--db", "chat.db", "--thread", "t", "--json"]
    printed = subprocess.check_output([*talk, "I am Vera.", "What is my name?"], cwd=tmp_path)
    assert "Vera" in json.loads(printed.splitlines()[-1])["reply"]
    with Server(tmp_path, command=[command, "--port"], options={"cwd": tmp_path}) as server:
        tour(visit(server))


def test_community_clouds_conditions(visit, installs, tmp_path):
    """Python 3.12, only requirements.txt, a read-only checkout, no secrets and no cookies."""
    python, checkout, home = installs / "cloud/bin/python", tmp_path / "app", tmp_path / "home"
    assert subprocess.check_output([python, "-V"]).startswith(b"Python 3.12.")
    for name in tracked_files():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    home.mkdir()
    subprocess.run(["chmod", "-R", "a-w", checkout], check=True)
    # Root writes to anything, unless it gives that power up.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    touched = subprocess.run([*unprivileged, "touch", checkout / "x"], capture_output=True)
    assert b"denied" in touched.stderr

    run = [*unprivileged, python, "-m", "streamlit", "run", "app.py", "--server.address=127.0.0.1"]
    unset = dict.fromkeys(["THREADGLASS_DATA_DIR", "TIKTOKEN_CACHE_DIR", "XDG_DATA_HOME"], "")
    with Server(
        home,
        command=[*run, "--server.port"],
        cloud=True,
        options={"cwd": checkout},
        HOME=str(home),
        **unset,
    ) as server:
        page = visit(server)
        say(page, "anna-1", "My code word is periwinkle.")
        expect(column(page, "anna-1")).to_contain_text("≈")
        page.context.clear_cookies()
        page.reload()
        assert "periwinkle" in say(page, "anna-1", "What is my code word?")
        tour(page)
    assert len(list(home.rglob("workspace.db"))) == 1
