"""`pii`, `call-limit` and `approve`, in turns and in replays."""

import pytest
from click.testing import CliRunner

from tests.policies.chats import assistant, lookup, prompts, texts, user
from tests.workspace.database.backends import *  # noqa: F403
from tests.workspace.turns.chat import (
    ASK_ORDER,
    NAME,
    PATIENCE,
    reply,
    request_for,
    roles,
    said,
    say,
    statuses,
    stored,
    submit,
    unsent,
    view,
)
from threadglass.agent.analysis.remarks import remarks
from threadglass.agent.analysis.validity import violations
from threadglass.agent.analysis.window.bars import tokens_sent
from threadglass.agent.approvals import written_calls
from threadglass.agent.cli.main import main
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.policies.build import build_middleware
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.as_scenario import conversation_as_scenario
from threadglass.agent.workspace.columns.replay import fork
from threadglass.agent.workspace.columns.workbench import (
    Workbench,
    load_workbench,
)
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.sending import resend
from threadglass.agent.workspace.turns.turns import NOT_RUN
from threadglass.agent.workspace.turns.workspace import Workspace

EMAIL = "Write to anna@example.com today."
THREE_ROUNDS = "Check orders 1042, 2087 and 3150 one by one."


def decide(workspace, approved, shown=None, **options):
    shown = shown or view(workspace, memory=options.get("memory", "sqlite"))
    answer = (shown.turn.head, "approve" if approved else "reject")
    request = request_for(None, policy="approve", **options)
    resend(workspace, request, first=request_for(None, policy="approve", resume=answer, **options))
    assert workspace.queue.wait(PATIENCE)


@pytest.mark.parametrize(
    ("strategy", "left"),
    [("redact", "[REDACTED_EMAIL]"), ("mask", "anna@****.com"), ("hash", "<email_hash:")],
)
def test_pii_edits_the_message_before_the_model_is_sent_it(sqlite_workspace, strategy, left):
    say(sqlite_workspace, EMAIL, policy=f"pii:strategy={strategy}")
    shown = view(sqlite_workspace, facts=["anna@example.com"])
    edit, model = shown.steps[1:3]
    assert edit.nodes == ("PIIMiddleware[email].before_model",)
    assert (edit.before[0].id, edit.before[0].text) == (edit.after[0].id, EMAIL)
    assert left in model.calls[0].sent[1].text
    assert shown.traces["anna@example.com"].loss.node == edit.nodes[0]
    assert left in texts(prompts([user(EMAIL), assistant()] * 2, f"pii:strategy={strategy}")[1])[0]


@pytest.mark.parametrize("policy", ["pii:strategy={}", "pii:type=ip+pii:strategy={}+trim"])
def test_a_later_turn_names_the_blocked_message_and_the_way_on(sqlite_workspace, policy):
    say(sqlite_workspace, NAME, "From 10.0.0.1, mail a@example.com.", policy=policy.format("block"))
    problem = str(submit(sqlite_workspace, "hello", policy=policy.format("block")).problem)
    assert "earlier message" in problem
    assert ", mail <email>”" in problem
    assert "from block to redact and retry" in problem
    assert submit(sqlite_workspace, None, policy=policy.format("redact")).turn.status == "answered"
    (call,) = (call for step in view(sqlite_workspace).steps for call in step.calls or ())
    assert "mail [REDACTED_EMAIL]" in call.sent[-2].text


def test_without_a_checkpointer_a_blocked_message_blocks_nothing_later(sqlite_workspace):
    options = {"policy": "pii:strategy=block", "memory": "none"}
    problem = str(submit(sqlite_workspace, EMAIL, **options).problem)
    assert "blocked this turn" in problem
    assert "history" not in problem
    assert submit(sqlite_workspace, "hello", **options).turn.status == "answered"


def test_pii_can_block_and_two_of_one_type_chain(sqlite_workspace):
    blocked = submit(sqlite_workspace, EMAIL, policy="pii:strategy=block")
    assert ("email" in str(blocked.problem), blocked.failed_calls) == (True, ())
    assert "blocked this message" in str(blocked.problem)
    policy = "pii+pii:type=ip+pii:strategy=mask"
    assert submit(sqlite_workspace, None, policy=policy).turn.status == "answered"
    names = [item.name for item in build_middleware(parse_policy(policy), None)]
    assert names == list(parse_policy(policy).named_rules())


def test_call_limit_jumps_to_the_end_and_counts_each_turn_anew(sqlite_workspace):
    policy = "call-limit:calls=2"
    shown = submit(sqlite_workspace, THREE_ROUNDS, policy=policy)
    nodes = [step.nodes[0].removeprefix("ModelCallLimitMiddleware.") for step in shown.steps]
    assert nodes[1:] == [*["before_model", "model", "after_model", "tools"] * 2, "before_model"]
    found = [[str(said) for _, said in remarks(s, parse_policy(policy))] for s in shown.steps]
    assert not any(found[:-1])
    assert "jumped to the end" in found[-1][0]
    assert "run limit (2/2)" in reply(sqlite_workspace)
    say(sqlite_workspace, ASK_ORDER, policy=policy)
    assert "days" in reply(sqlite_workspace)


def test_a_replay_fails_under_a_call_limit_that_the_recording_passes():
    chat = lookup("find", {}, "found")
    assert len(prompts(chat * 2, "call-limit:calls=2")) == 4
    with pytest.raises(Problem, match="ended a turn"):
        prompts(chat, "call-limit:calls=1")


def test_approve_covers_every_demo_tool():
    (middleware,) = build_middleware(parse_policy("approve"), None)
    assert middleware.interrupt_on.keys() == {tool.name for tool in DEMO_TOOLS}


@pytest.mark.parametrize(("approved", "result"), [(True, "arrives_in_days"), (False, "rejected")])
def test_a_pause_outlives_a_restart_and_a_waiting_message_follows_it(
    workspace, location, approved, result
):
    submit(workspace, ASK_ORDER, policy="approve")
    submit(workspace, NAME, policy="approve")
    reopened = Workspace(connect_database(location))
    shown = submit(reopened, None, policy="approve")
    assert (shown.is_paused, roles(reopened)) == (True, ["user", "assistant"])
    assert written_calls(shown.interrupts) == 'order_status({"order_id": "1042"})'
    assert unsent(shown) == [(NAME, "It came while a turn was waiting for Approve or Reject.")]

    decide(reopened, approved)
    assert statuses(reopened) == [(1, "answered"), (2, "answered")]
    assert result in stored(reopened)[2].text
    assert (said(reopened), view(reopened).unsent) == ([ASK_ORDER, NAME], [])
    first = view(reopened, turn=1)
    assert first.rejected == [written_calls(shown.interrupts)] * (not approved)
    assert tokens_sent(b for b in first.bars if b.place.turn == 1) > tokens_sent(shown.bars) > 0
    assert sum(len(step.calls or ()) for step in first.steps) == 2


def test_a_second_click_does_not_answer_the_next_pause(sqlite_workspace):
    first = submit(sqlite_workspace, THREE_ROUNDS, policy="approve")
    for _ in range(2):
        decide(sqlite_workspace, True, first)
    assert "2087" in written_calls(view(sqlite_workspace).interrupts)
    assert roles(sqlite_workspace).count("tool") == 1


def test_one_decision_answers_parallel_calls_in_a_saver_in_memory(sqlite_workspace):
    submit(sqlite_workspace, "Where are orders 1042 and 2087?", policy="approve", memory="memory")
    decide(sqlite_workspace, True, memory="memory")
    assert reply(sqlite_workspace, memory="memory").count("days") == 2


def test_a_message_under_another_policy_leaves_the_call_unrun(sqlite_workspace):
    say(sqlite_workspace, ASK_ORDER, policy="approve")
    say(sqlite_workspace, NAME)
    assert statuses(sqlite_workspace) == [(1, "paused"), (2, "answered")]
    assert stored(sqlite_workspace)[2].text == NOT_RUN
    assert violations(stored(sqlite_workspace), as_request=False) == []
    assert not view(sqlite_workspace, turn=1).is_paused


def test_a_pause_without_a_checkpointer_fails_by_name(sqlite_workspace):
    shown = submit(sqlite_workspace, ASK_ORDER, policy="approve", memory="none")
    assert "needs a checkpointer" in str(shown.problem)


def test_a_replay_approves_the_calls_that_were_recorded():
    chat = [*lookup("order_status", {"order_id": 1}, "packed"), *lookup("catalog", {}, "lamps")]
    assert list(map(texts, prompts(chat, "approve"))) == list(map(texts, prompts(chat, "none")))


def test_say_tells_of_a_pause(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")  # The command sets it, for good.
    options = ["--db", str(tmp_path / "a.db"), "--thread", "t", "--policy", "approve"]
    result = CliRunner().invoke(main, ["say", *options, ASK_ORDER])
    assert (result.exit_code, "Turn 1 is paused" in result.stderr) == (1, True)


@pytest.mark.parametrize("language", ["en", "ru"])
def test_each_has_a_scenario_that_shows_it(sqlite_workspace, language):
    def played(name):
        layout.lay_out(sqlite_workspace, Workbench.named(name, language))
        playback.play_to(sqlite_workspace, 9, request_for("").model)
        return view(sqlite_workspace)

    assert "[REDACTED_EMAIL]" in played("pii").steps[-1].after[-1].text
    assert "run limit" in played("call-limit").steps[-1].after[-1].text
    assert played("approve").is_paused


def test_a_message_that_waits_behind_a_pause_is_saved_and_forked(sqlite_workspace):
    model = request_for("").model
    layout.lay_out(sqlite_workspace, Workbench.named("approve", "en"))
    playback.play_to(sqlite_workspace, 9, model)
    submit(sqlite_workspace, "My cat is Tom.", policy="approve")
    workbench = load_workbench(sqlite_workspace)
    lines = [*workbench.columns[0].lines, "My cat is Tom."]
    assert conversation_as_scenario(sqlite_workspace, workbench).users[0].lines == lines
    twin = fork(sqlite_workspace, workbench.columns[0], 1, "none", model)
    assert sqlite_workspace.queue.wait(PATIENCE)
    assert said(sqlite_workspace, twin.thread) == lines
