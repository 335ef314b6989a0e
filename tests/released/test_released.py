"""What earlier releases wrote still opens, whole.

Each folder is named for the commit whose code wrote it, and must never be written again:

    data.zip        a server's data folder, with one visitor's Threads and Lessons
    link.txt        a share link
    scenario.toml   that visitor's conversation, saved as a scenario
    pages.json      what that release's own pages showed for each of these
    commands.jsonl  each command's arguments, followed by the lines that it printed
    policy.py.txt   a policy exported for `chats.jsonl`, and in policy.jsonl what it printed
"""

import json
import runpy
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from click.testing import CliRunner
from langchain_core.utils.function_calling import convert_to_openai_tool

from tests.released import pages
from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.cli.main import main
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.hosting import rooms
from threadglass.agent.middleware.tokens import tool_tokens

HERE = Path(__file__).parent
RELEASED_PIN = "pin:tokens=100,budget=1000"
# The changelog gives these.
UPGRADE_STEPS = {
    "threadglass.agent.policies.build": "threadglass.agent",
    "threadglass.agent.replay.testing import replay, score, summarizer": (
        "threadglass.agent import replay_prompts as replay, replay_score as score,"
        " summary_model as summarizer"
    ),
}
COUNTED_IN_TOKENS = {"tokens_sent", "history_tokens", "billed_tokens", "estimated"}


@pytest.fixture(params=["709e6c9", "d9705cc", "f49f6d8"])
def release(request, tmp_path):
    shutil.unpack_archive(HERE / request.param / "data.zip", tmp_path / "data")
    return HERE / request.param


def as_released(release, name):
    return json.loads((release / "pages.json").read_bytes())[name]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def released_part(found, released):
    """Without the fields that were added since."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: released_part(found[key], released[key]) for key in released if key in found}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(released_part, found, released))
    return found


@pytest.mark.parametrize("page", ["threads", "lessons"])
def test_a_workspace_shows_what_it_showed(release, page):
    assert pages.shown(pages.visit(page)) == as_released(release, page)


def test_a_workspace_keeps_every_setting_and_line(release):
    saved = tomllib.loads(pages.saved_scenario(pages.visit()))
    released = tomllib.loads((release / "scenario.toml").read_text("utf-8"))
    for user in (*saved["users"], *released["users"]):
        if user.get("memory") == "memory":  # Those lines ended with the server.
            user.pop("lines", None)
    if release.name == "d9705cc":  # It left an unsent message out of the file.
        assert saved["users"][5]["lines"].pop() == "Are you still there?"
    assert released_part(saved, released) == released


@pytest.mark.parametrize("release", ["709e6c9"], indirect=True)
def test_a_scenario_and_a_lesson_go_on_where_they_stopped(release):
    app = pages.visit()
    pages.press(app, "Step")
    columns = pages.shown(app)["columns"]
    assert columns["олег-1"]["reply"] == ["Вас зовут Олег."]
    assert columns["mira-1"]["questions"] == ["Where do I live?"]

    app = pages.visit("lessons")
    pages.press(app, "Step")
    assert pages.shown(app)["columns"]["anna-1"]["turn"] == ["Turn 5 of 5"]


@pytest.mark.parametrize("release", ["d9705cc"], indirect=True)
def test_the_model_set_aside_columns_and_the_loaded_file_are_kept(release):
    app = pages.visit()
    assert any("openai:gpt-6-luna is never stored" in note for note in pages.texts(app, "note"))
    assert "File: Evening class" in app.selectbox[0].options

    pages.choose_offline_model(app)
    app.selectbox[0].select("trim").run()
    pages.press(app, "Bring back")
    asked = [column["questions"] for column in pages.shown(app)["columns"].values()]
    assert ["My code word is periwinkle."] in asked

    app.selectbox[0].select_index(len(app.selectbox[0].options) - 1).run()
    pages.play(app)
    mira = tomllib.loads(pages.saved_scenario(app))["users"][0]
    assert mira["changes"] == [
        {"round": 3, "policy": "trim:messages=2"},
        {"round": 5, "policy": "none"},
    ]


@pytest.mark.parametrize("release", ["d9705cc", "f49f6d8"], indirect=True)
def test_the_ticket_is_kept(release):
    pages.choose_offline_model(pages.visit())
    assert pages.texts(pages.visit("state"), "value") == as_released(release, "ticket")


@pytest.mark.parametrize("release", ["f49f6d8"], indirect=True)
def test_a_room_keeps_its_students_guesses_and_hand_ins(release, monkeypatch):
    # The table has a column for each exercise, and the release had five.
    released_exercises = dict(list(exercises("en").items())[:5])
    monkeypatch.setattr("threadglass.ui.room.page.exercises", lambda _: released_exercises)
    app = pages.visit("room")
    for name, shown in as_released(release, "room").items():
        assert pages.texts(app, name) == shown
    [student] = rooms.overview(pages.VISITOR).names
    assert rooms.handed_in(pages.VISITOR, "last-five", student) == "# Зоя handed this in\n"


@pytest.mark.parametrize("release", ["f49f6d8"], indirect=True)
def test_an_exercises_draft_is_kept(release, monkeypatch):
    monkeypatch.setenv("THREADGLASS_CODE", "0")  # The page then shows the code without an editor.
    assert pages.visit("exercises", exercise="redact").code[0].value == "# My draft"


@pytest.mark.parametrize("release", ["f49f6d8"], indirect=True)
def test_a_message_that_a_kill_left_unsent_and_a_paused_turn_go_on(release):
    app = pages.visit()
    for thread, label in (("mira-1", "Retry"), ("rolf-1", "Approve")):
        next(b for b in pages.column(app, thread).button if b.label == label).click().run()
    columns = pages.shown(app)["columns"]
    assert columns["mira-1"]["turn"] == ["Turn 5 of 5"]
    assert columns["mira-1"]["questions"] == ["Are you still there?"]
    assert "2087" in columns["rolf-1"]["reply"][0]


def test_a_link_opens_the_same_turn_step_and_tab(release):
    query = urlsplit((release / "link.txt").read_text().strip()).query
    app = pages.visit(visitor="", **dict(parse_qsl(query)))
    shown, released = pages.shown(app), as_released(release, "link")
    for page in (shown, released):
        # A built-in scenario can gain lines at its end.
        page["played"] = [played.partition("/")[0] for played in page["played"]]
    assert shown == released


@pytest.mark.parametrize("release", ["709e6c9", "d9705cc"], indirect=True)
def test_a_scenario_file_plays_the_same(release):
    app = pages.visit(visitor="")
    pages.load_scenario(app, (release / "scenario.toml").read_bytes())
    pages.play(app)
    shown, released = pages.shown(app), as_released(release, "scenario")
    for page in (shown, released):
        # This error quotes a token count, which depends on the vocabulary.
        errors = page["columns"]["tove-1"]["errors"]
        errors[:] = [error.partition(" (")[0] for error in errors]
        # `pin` has since moved from the stored list to the request. It gives the same answers.
        page["columns"]["pia-1"] = {key: page["columns"]["pia-1"][key] for key in ("turn", "reply")}
    assert shown == released


@pytest.mark.parametrize("release", ["f49f6d8"], indirect=True)
def test_a_scenario_file_with_code_and_an_approval_plays_the_same(release):
    app = pages.visit(visitor="")
    pages.load_scenario(app, (release / "scenario.toml").read_bytes())
    for _ in range(4):
        pages.press(app, "Step")
    shown, released = pages.shown(app)["columns"], as_released(release, "threads")["columns"]
    for thread in ("олег-1", "pia-1", "rolf-1"):
        assert shown[thread] == released[thread]


@pytest.mark.parametrize("command", ["say", "steps", "trace", "compare"])
def test_a_command_prints_every_released_field(release, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "data")
    monkeypatch.setenv("THREADGLASS_LOCAL", "0")  # `say` changes it.
    shutil.copy(HERE / "chats.jsonl", ".")
    runs = []
    for line in json_lines((release / "commands.jsonl").read_text("utf-8")):
        if isinstance(line, list):
            runs.append((line, []))
        else:
            runs[-1][1].append(line)
    runs = [(words, rows) for words, rows in runs if words[0] == command]
    assert runs
    for words, released in runs:
        # `pin` has since got other defaults, and sends the last reply whole.
        words = [RELEASED_PIN if word == "pin" else word for word in words]
        if command == "compare" and release.name != "f49f6d8":
            words += ["--cache", "prefix"]  # The rule of `cached_cost`, as the changelog says.
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0, result.stderr
        for row, released_row in zip(json_lines(result.stdout), released, strict=True):
            if (cached_cost := released_row.pop("cached_cost", None)) is not None:
                released_row.setdefault("billed_tokens", cached_cost)
            if row.get("policy") == RELEASED_PIN:
                released_row["policy"] = RELEASED_PIN
                released_row |= {name: row[name] for name in COUNTED_IN_TOKENS & set(released_row)}
            if row.get("estimated"):  # The release had the vocabulary.
                released_row |= {name: row[name] for name in COUNTED_IN_TOKENS & set(released_row)}
            elif "tokens_sent" in released_row and row.get("policy") != RELEASED_PIN:
                # Each call now counts the demo tools' definitions too, as the changelog says.
                extra = row["tokens_sent"] - released_row["tokens_sent"]
                definitions = tool_tokens(map(convert_to_openai_tool, DEMO_TOOLS))
                assert extra in (definitions, 2 * definitions)
                released_row["tokens_sent"] += extra
            assert released_part(row, released_row) == released_row


@pytest.mark.parametrize("release", ["d9705cc", "f49f6d8"], indirect=True)
def test_an_exported_policy_sends_the_same_and_passes_its_own_tests(release, capsys, tmp_path):
    source = (release / "policy.py.txt").read_text("utf-8")
    for old, new in UPGRADE_STEPS.items():
        source = source.replace(old, new)
    (tmp_path / "policy.py").write_text(source, "utf-8")
    names = runpy.run_path(str(tmp_path / "policy.py"), run_name="__main__")
    printed = json_lines(capsys.readouterr().out)
    assert printed == json_lines((release / "policy.jsonl").read_text("utf-8"))
    tests = [test for name, test in names.items() if name.startswith("test_")]
    passed = 0
    for test in tests:
        with suppress(pytest.skip.Exception):  # Its test of probes skips where there are none.
            test()
            passed += 1
    assert passed >= 2
