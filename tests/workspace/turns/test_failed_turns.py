import pytest
from langchain_core.messages import AIMessage

from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    KEY,
    NAME,
    exported,
    files_holding,
    reply,
    roles,
    rows_holding,
    said,
    say,
    served_by,
    statuses,
    stored,
    submit,
    unsent,
    view,
)
from threadglass.agent.analysis.validity import violations
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.agent import Agent
from threadglass.agent.workspace.turns.turns import NOT_RUN
from threadglass.agent.workspace.turns.workspace import Workspace, workspace_file

THREE_ROUNDS = "Check orders 1042, 2087 and 3150 one by one."
MIDDLEWARE = """
import sys
from langchain.agents.middleware import after_model, before_model, wrap_tool_call
from langgraph.types import interrupt

@wrap_tool_call
def broken_tool(request, handler):
    raise RuntimeError("the shop is closed")

@after_model
def broken_check(state, runtime):
    raise RuntimeError("the check broke")

@before_model
def leaves(state, runtime):
    sys.exit(3)

@before_model
def asks(state, runtime):
    interrupt("May I?")
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(MIDDLEWARE)
    return lambda name: f"{tmp_path / 'own.py'}:{name}"


@pytest.mark.parametrize(("fault", "words"), [("401", "rejected the API key"), ("cut", "cut off")])
def test_a_failed_turn_keeps_the_history_and_a_retry_answers_it(workspace, provider, fault, words):
    say(workspace, NAME)
    history = stored(workspace)
    provider.fail(fault)
    failed = submit(workspace, ASK_NAME, model=served_by(provider))

    assert words in str(failed.problem)
    assert failed.can_retry
    assert [(call.sent[-1].text, call.reply) for call in failed.failed_calls] == [(ASK_NAME, None)]
    assert stored(workspace)[:-1] == history

    retried = submit(workspace, None, model=served_by(provider))
    assert (retried.problem, retried.can_retry, reply(workspace)) == (None, False, ANSWER)
    assert said(workspace) == [NAME, ASK_NAME]
    assert statuses(workspace) == [(1, "answered"), (2, "answered")]


@pytest.mark.parametrize("memory", ["none", "memory"])
def test_a_retry_in_the_other_memories(sqlite_workspace, provider, memory):
    provider.fail("401")
    assert say(sqlite_workspace, NAME, memory=memory, model=served_by(provider)).problem
    assert say(sqlite_workspace, None, memory=memory, model=served_by(provider)).number == 1
    assert provider.requests[0].messages == provider.requests[1].messages
    assert reply(sqlite_workspace, memory=memory) == "Got it."


def test_a_second_retry_of_an_answered_turn_does_nothing(workspace):
    answered = say(workspace, NAME)
    assert say(workspace, None) == answered
    assert roles(workspace) == ["user", "assistant"]


def test_an_overflow_is_mended_by_a_retry_under_a_shorter_policy(workspace, location):
    small = ModelChoice(context_window=150)
    say(workspace, "word " * 100, model=small)
    failed = submit(workspace, "more " * 100, model=small)
    assert "no longer fits the context window" in str(failed.problem)
    assert str(view(Workspace(connect_database(location))).problem) == str(failed.problem)

    retried = submit(workspace, None, model=small, policy="trim:messages=1")
    assert (retried.turn.number, retried.turn.status) == (2, "answered")
    assert {step.turn for step in retried.steps} == {2}
    assert said(workspace) == ["more " * 100]


@pytest.mark.parametrize("policy", ["none", "trim:messages=6"])
def test_a_crashed_middleware_is_replaced_in_mid_turn(workspace, policy):
    failed = submit(workspace, THREE_ROUNDS, policy="naive-trim:messages=6")
    assert str(failed.problem).startswith("IndexError")
    assert submit(workspace, None, policy=policy).turn.status == "answered"
    assert roles(workspace) == ["user", *["assistant", "tool"] * 3, "assistant"]


def test_a_model_that_has_spoken_is_not_asked_again(workspace, own, provider):
    model = served_by(provider)
    assert say(workspace, NAME, policy=own("broken_check"), model=model).status == "failed"
    assert say(workspace, None, model=model).status == "answered"
    assert (roles(workspace), len(provider.requests)) == (["user", "assistant"], 1)
    assert reply(workspace) == "Got it."


def test_a_new_message_after_a_failed_tool_leaves_a_history_that_providers_accept(
    workspace, own, provider
):
    assert "the shop is closed" in str(
        submit(workspace, ASK_ORDER, policy=own("broken_tool")).problem
    )
    say(workspace, NAME, model=served_by(provider))
    assert statuses(workspace) == [(1, "failed"), (2, "answered")]
    assert violations(stored(workspace), as_request=False) == []
    assert stored(workspace)[2].text == NOT_RUN


@pytest.mark.parametrize(("name", "words"), [("leaves", "SystemExit"), ("asks", "paused the turn")])
def test_a_middleware_that_exits_or_pauses_fails_its_turn_only(sqlite_workspace, own, name, words):
    assert words in str(submit(sqlite_workspace, NAME, policy=own(name)).problem)
    assert submit(sqlite_workspace, None).turn.status == "answered"


def test_a_model_that_loops_on_a_tool_is_stopped(sqlite_workspace, provider, monkeypatch):
    monkeypatch.setattr(Agent, "max_steps", 6)
    call = {"name": "order_status", "args": {"order_id": 1}}
    provider.answer = lambda body: AIMessage(
        "", tool_calls=[call | {"id": str(len(body["messages"]))}]
    )
    assert "after 6 steps" in str(
        submit(sqlite_workspace, "Go.", model=served_by(provider)).problem
    )
    assert len(provider.requests) == 3


def test_a_summary_of_only_a_tool_call_leaves_the_history(sqlite_workspace, provider):
    say(sqlite_workspace, NAME)
    provider.answer = lambda _: AIMessage("", tool_calls=[{"name": "x", "args": {}, "id": "1"}])
    options = {"policy": "summarize:messages=3,keep=1", "model": served_by(provider)}
    assert "returned nothing" in str(submit(sqlite_workspace, ASK_NAME, **options).problem)
    assert said(sqlite_workspace) == [NAME, ASK_NAME]


@pytest.mark.parametrize(
    ("faults", "words"),
    [(["empty"], "The summarizer returned nothing."), (["401"] * 3, "rejected the API key")],
)
def test_a_bad_summarizer_leaves_the_history_intact(workspace, provider, faults, words):
    options = {"policy": "summarize:messages=5,keep=1", "model": served_by(provider)}
    say(workspace, NAME, "I live in Kazan.", **options)
    history = stored(workspace)
    provider.fail(*faults)
    failed = submit(workspace, ASK_NAME, **options)

    assert words in str(failed.problem)
    assert {call.purpose for call in failed.failed_calls} == {"summary"}
    assert stored(workspace)[:-1] == history
    provider.faults.clear()
    submit(workspace, None, **options)
    assert (stored(workspace)[0].summary, reply(workspace)) == ("summarization", ANSWER)


def test_a_message_that_could_not_start_is_held_for_a_retry(sqlite_workspace):
    shown = submit(sqlite_workspace, NAME, model=ModelChoice("openai:gpt-6-luna"))
    ((text, cause),) = unsent(shown)
    assert (shown.turn, shown.can_retry, text) == (None, True, NAME)
    assert "needs an API key" in cause
    assert (submit(sqlite_workspace, None).unsent, said(sqlite_workspace)) == ([], [NAME])


def test_no_part_of_a_key_is_stored_or_exported(workspace, provider, tmp_path):
    options = {"policy": "summarize:messages=3,keep=1", "model": served_by(provider)}
    say(workspace, NAME, ASK_ORDER, **options)
    # The provider's refusal quotes both ends of the key.
    provider.fail("401")
    assert say(workspace, ASK_NAME, model=served_by(provider)).status == "failed"
    (tmp_path / "export.db").write_bytes(workspace_file(workspace))
    (tmp_path / "thread.json").write_bytes(exported(workspace))

    assert {received.key for received in provider.requests} == {KEY}
    assert {"export.db", "thread.json"} <= set(files_holding(ASK_NAME, tmp_path))
    assert "threadglass_recorder" in rows_holding(ASK_NAME, workspace.database)
    for part in (KEY[:8], KEY[-4:]):
        assert rows_holding(part, workspace.database) == files_holding(part, tmp_path) == []
