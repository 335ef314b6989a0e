from dataclasses import replace
from pathlib import Path

import pytest

from tests.check.agents import AGENTS
from tests.cli.commands import run
from tests.user_agent.projects import write
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.check.saving import forgetting_as_test
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.workbench import Column, Workbench, load_workbench
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario
from threadglass.agent.workspace.turns.sending import unsent
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

MODEL = ModelChoice()
LINES = ["My order is AB-1042.", "Thanks.", "Good day."]
ASK = "What is my order?"


@pytest.fixture
def workspace():
    return Workspace(connect_database("ours.db"))


def lay_out(workspace, *columns):
    usual = {"name": "Mira", "thread": "mira"}
    layout.lay_out(workspace, Workbench(columns=[Column(**usual | own) for own in columns]))


def say(workspace, *texts, at=0):
    workbench = load_workbench(workspace)
    for text in texts:
        request = workbench.request(workbench.columns[at], text, MODEL)
        assert not run_turn(workspace, replace(request, may_answer=True)).problem


def saved(workspace, at=0):
    workbench = load_workbench(workspace)
    test = forgetting_as_test(workspace, workbench, workbench.columns[at])
    if test:
        Path("s.toml").write_text(write_scenario(test.scenario), "utf-8")
    return test


def use_agent(project, monkeypatch, name):
    write(project, {"app.py": AGENTS})
    monkeypatch.setenv("THREADGLASS_AGENT", f"{project / 'app.py'}:{name}")


@pytest.mark.parametrize(
    ("column", "lines", "ask", "later", "expect"),
    [
        ({}, LINES, ASK, [], "AB-1042"),
        ({}, LINES, ASK, ["I told you, my order is AB-1042!"], "AB-1042"),
        ({}, ["Меня зовут Анна.", "Спасибо.", "Пока."], "Как меня зовут?", ["Ясно."], "Анна"),
        ({"watch": ["no nuts"]}, ["Please, no nuts.", "Thanks."], "Any nuts?", [], "no nuts"),
        ({}, ["I like green tea.", "Thanks."], "What do I like?", [], "green tea"),
    ],
)
def test_it_fails_before_the_fix_and_passes_after(workspace, column, lines, ask, later, expect):
    lay_out(workspace, column | {"policy": "trim:messages=2"}, {"name": "Noor", "thread": "noor"})
    say(workspace, "Hello.", at=1)
    say(workspace, *lines, ask, *later)

    [user] = saved(workspace).scenario.users
    assert (user.lines, user.probes[0].ask) == (lines, ask)
    assert [expect in text for text in user.probes[0].expect] == [True]
    assert "(trimmed)" in run("check", "s.toml").stdout
    Path("s.toml").write_text(Path("s.toml").read_text().replace("messages=2", "messages=20"))
    assert run("check", "s.toml").exit_code == 0


def test_a_column_without_a_checkpointer(workspace):
    lay_out(workspace, {"memory": "none", "watch": ["AB-1042"]})
    say(workspace, LINES[0], ASK)
    assert saved(workspace).probe == Probe(ASK, ("AB-1042",))
    assert "0 of 1" in run("check", "s.toml").stdout


def test_nothing_is_offered_unless_a_call_lacked_a_fact_of_that_user(workspace):
    watching = {"watch": ["AB-1042"]}
    recalling = {"thread": "recall", "policy": "recall:messages=2"}
    lay_out(workspace, watching, watching | recalling, watching | {"name": "Noor", "thread": "n"})
    assert saved(workspace) is None
    for at in (0, 1):
        say(workspace, *LINES, ASK, at=at)
    say(workspace, ASK, at=2)
    assert [saved(workspace, at) for at in range(3)] == [None] * 3


def test_an_own_agents_test(workspace, project, monkeypatch):
    use_agent(project, monkeypatch, "agent")
    lay_out(workspace, {"own_agent": True})
    say(workspace, *LINES, ASK)
    assert saved(workspace).probe == Probe(ASK, ("AB-1042",))
    assert "request_edited" in run("check", "s.toml", "--agent", "app.py:agent").stdout
    write(project, {"app.py": AGENTS.replace("WINDOW = 3", "WINDOW = 9")})
    assert run("check", "s.toml", "--agent", "app.py:agent").exit_code == 0


def test_the_threads_that_share_a_store_keep_their_order(workspace, project, monkeypatch):
    use_agent(project, monkeypatch, "storing")
    own = {"own_agent": True, "watch": ["AB-1042"]}
    lay_out(workspace, own, own | {"thread": "phone"})
    say(workspace, *LINES[:2], at=1)
    say(workspace, ASK)
    say(workspace, LINES[0], at=1)

    assert [user.lines for user in saved(workspace).scenario.users] == [["", ""], LINES[:2]]
    assert "store_overwritten" in run("check", "s.toml", "--agent", "app.py:storing").stdout


def test_a_scenario_answers_a_pause_and_saves_the_answer(workspace, project, monkeypatch):
    use_agent(project, monkeypatch, "asking")
    lines = ["Hi.", "AB-1042", ASK]
    lay_out(workspace, {"own_agent": True, "lines": lines})
    playback.play_to(workspace, 3, MODEL)

    turns = workspace.memory().ledger.turns("mira")
    assert [(turn.status, turn.answers) for turn in turns] == [
        ("answered", ["AB-1042"]),
        ("answered", []),
    ]
    assert unsent(workspace, "sqlite", "mira") == []
    assert conversation_as_scenario(workspace, load_workbench(workspace)).users[0].lines == lines


def test_probes_outlast_loading_and_saving(workspace):
    content = '[[users]]\nname = "M"\nthread = "m"\nprobes = [{ ask = "Hm?", expect = [7, "a"] }]'
    layout.lay_out(workspace, Workbench.of(read_scenario(content.encode()), "en"))
    written = write_scenario(conversation_as_scenario(workspace, load_workbench(workspace)))
    assert read_scenario(written.encode()).users[0].probes == [Probe("Hm?", ("7", "a"))]
