"""The report of a workshop's columns."""

import re

import pytest

from tests.report.reports import EMAIL, words
from tests.workspace.turns.chat import ANSWER, ASK_NAME, NAME, say
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.view import view_thread
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.scenarios.files import built_in_names
from threadglass.agent.workspace.turns.workspace import Workspace
from threadglass.ui.report.workshop import workshop_report

MEMORIES = {"none": "no memory", "memory": "InMemorySaver", "sqlite": "SQLite"}


@pytest.fixture
def workspace(tmp_path):
    return Workspace(connect_database(str(tmp_path / "workspace.db")))


def columns_of(workspace, *columns, language="en"):
    workbench = Workbench(columns=list(columns))
    page = workshop_report(workspace, workbench, language, MEMORIES).decode()
    return [words("</head>" + part) for part in page.split('<article class="workshop">')[1:]]


def test_every_kind_of_memory(workspace):
    columns = [Column(name=kind, thread=kind, memory=kind, watch=["Anna"]) for kind in MEMORIES]
    for column in columns:
        say(workspace, NAME, ASK_NAME, thread=column.thread, memory=column.memory)
    none, memory, lasting, empty = columns_of(workspace, *columns, Column(name="E", thread="e"))
    for shown in (none, memory, lasting):
        assert NAME in shown
        assert "not an LLM" in shown
        assert "What filled each call" in shown
    assert "Anna: not stored" in none
    assert "1 of 2 calls had it" in none
    assert ANSWER not in none
    for shown in (memory, lasting):
        assert "✓ Anna: kept" in shown
        assert ANSWER in shown
    assert "This thread has no steps yet." in empty


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("strategy", ["redact", "mask", "hash", "block"])
def test_a_typed_address_is_hidden_in_every_column(workspace, strategy, memory):
    policy, line = f"pii:strategy={strategy}", f"I am Anna, {EMAIL}."
    say(workspace, line, thread="plain")
    say(workspace, line, thread="pii", policy=policy, memory=memory)
    plain = Column(name="A", thread="plain", watch=[EMAIL])
    assert EMAIL in columns_of(workspace, plain)[0]
    redacting = Column(name="B", thread="pii", policy=policy, memory=memory)
    for shown in columns_of(workspace, plain, redacting):
        assert "example.com" not in shown
        assert "I am Anna, " in shown


def test_a_policys_file_is_not_named(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    file = tmp_path / "private_hooks.py"
    file.write_text(
        "from langchain.agents.middleware import before_model\n"
        "@before_model\ndef broken(state, runtime):\n    raise ValueError(__file__)\n"
    )
    policy = f"{file}:broken"
    say(workspace, NAME, thread="a", policy=policy)
    (shown,) = columns_of(workspace, Column(name="A", thread="a", policy=policy))
    assert "broken · SQLite" in shown
    assert "ValueError" in shown
    assert "private_hooks" not in shown
    assert tmp_path.name not in shown


@pytest.mark.parametrize("name", built_in_names())
def test_a_scenarios_report_agrees_with_its_columns(workspace, name):
    workbench = Workbench.named(name, "ru")
    layout.lay_out(workspace, workbench)
    playback.play_to(workspace, 5, ModelChoice())
    page = workshop_report(workspace, workbench, "ru", MEMORIES).decode()
    statuses = []
    for column in workbench.columns:
        view = view_thread(workspace, column.memory, column.thread, None, column.watch)
        statuses += [trace.status for trace in view.traces.values()]
    assert re.findall(r'data-status="(\w+)"', page) == statuses
    assert "Ход 1" in page
    assert (words(page).count("█████") > 1) == (name == "pii")
    assert set(re.findall(r'href="#([^"]*)"', page)) <= set(re.findall(r' id="([^"]*)"', page))
