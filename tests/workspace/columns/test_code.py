"""A column's own hooks and system prompt: run again, saved, and shared."""

import pytest

from tests.workspace.turns.chat import ANSWER, ASK_NAME, NAME, PATIENCE
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.code import STARTER
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.links import decode_link, encode_link
from threadglass.agent.workspace.columns.replay import fork, run_again
from threadglass.agent.workspace.columns.workbench import (
    Column,
    Workbench,
    editing,
    load_workbench,
)
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.scenarios.files import read_scenario, write_scenario
from threadglass.agent.workspace.turns.sending import send, unsent
from threadglass.agent.workspace.turns.workspace import Workspace

OFFLINE = ModelChoice()
FORGETFUL = STARTER.replace("-5", "-1")


def laid_out(tmp_path, **fields):
    workspace = Workspace(connect_database(str(tmp_path / "a.db")))
    column = Column(name="Anna", thread="t", key="k", policy="code", code=STARTER, **fields)
    layout.lay_out(workspace, Workbench(columns=[column]))
    return workspace


@pytest.fixture
def workspace(tmp_path):
    workspace = laid_out(tmp_path)
    workbench = load_workbench(workspace)
    send(
        workspace, *(workbench.request(workbench.column("k"), t, OFFLINE) for t in (NAME, ASK_NAME))
    )
    assert workspace.queue.wait(PATIENCE)
    return workspace


def run(workspace, code):
    with editing(workspace) as workbench:
        workbench.change("k", code=code)
    run_again(workspace, "k", OFFLINE)
    assert workspace.queue.wait(PATIENCE)
    return stored(workspace)


def stored(workspace):
    return [message.text for message in workspace.memory().messages("t")]


def test_run_says_the_typed_lines_again_under_the_new_code(workspace):
    earlier = workspace.memory().ledger.last_turn("t")
    assert stored(workspace)[-1] == ANSWER
    question, reply = run(workspace, FORGETFUL)
    assert (question, "Anna" in reply) == (ASK_NAME, False)
    turn = workspace.memory().ledger.last_turn("t")
    assert (turn.number, turn.scripted) == (2, False)
    assert earlier.revision != turn.revision == load_workbench(workspace).column("k").revision


def test_a_failing_hook_loses_no_line(workspace):
    for _ in range(2):
        assert run(workspace, STARTER.replace("len(old)", "1 / 0")) == [NAME]
        assert [message.text for message in unsent(workspace, "sqlite", "t")] == [ASK_NAME]
    assert run(workspace, STARTER)[::2] == [NAME, ASK_NAME]


def test_code_that_does_not_load_leaves_the_thread_alone(workspace):
    with pytest.raises(Problem, match="Line 1 of your code: SyntaxError"):
        run(workspace, "def (")
    assert stored(workspace)[-1] == ANSWER


def test_what_another_program_wrote_is_not_erased(workspace):
    memory = workspace.memory()
    graph = load_workbench(workspace).column("k").agent().graph(OFFLINE, workspace.model_for)
    graph.copy({"checkpointer": memory.saver}).invoke({"messages": ["Hi"]}, memory.address("t"))
    with pytest.raises(Problem, match="Another program"):
        run(workspace, FORGETFUL)
    assert "Hi" in stored(workspace)


def test_run_plays_a_scenario_that_has_not_begun(tmp_path):
    assert run(laid_out(tmp_path, lines=[NAME, ASK_NAME]), STARTER)[-1] == ANSWER


def test_a_fork_takes_the_code_along(workspace):
    run(workspace, FORGETFUL)
    twin = fork(workspace, load_workbench(workspace).column("k"), 1, "pii+code", OFFLINE)
    assert workspace.queue.wait(PATIENCE)
    assert len(workspace.memory().messages(twin.thread)) == 2


def test_a_scenario_file_holds_the_code_and_the_system_prompt(workspace):
    code = STARTER + "# Quotes: \"\"\" ''' \\ ё\n"
    with editing(workspace) as workbench:
        workbench.change("k", code=code, system="")
    content = write_scenario(conversation_as_scenario(workspace, workbench))
    (user,) = read_scenario(content.encode()).users
    assert (user.policy, user.code, user.system) == ("code", code, "")
    with pytest.raises(Problem, match="needs the user's field code"):
        read_scenario(b'[[users]]\nname = "A"\nthread = "a"\npolicy = "code"')


def test_a_link_holds_them_only_by_choice():
    column = Column(name="A", thread="a", policy="trim+code", code=STARTER, system="Be brief.")

    def shared(**choice):
        (received,) = decode_link(encode_link(Workbench(columns=[column]), {}, **choice))[0].columns
        return received.policy, received.code, received.system

    assert shared() == ("trim:messages=6", "", None)
    assert shared(with_texts=True) == ("trim:messages=6+code", STARTER, "Be brief.")
    column.code = "".join(chr(0x4E00 + n * n % 9_973) for n in range(9_000))
    with pytest.raises(Problem, match="too much text for a link"):
        shared(with_texts=True)
