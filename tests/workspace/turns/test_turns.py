import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent

from tests.workspace.database import processes
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    NAME,
    PATIENCE,
    THREAD,
    holding,
    reply,
    request_for,
    roles,
    said,
    say,
    served_by,
    statuses,
    stored,
    submit,
    view,
)
from threadglass.agent.analysis.validity import violations
from threadglass.agent.demo.agent import SYSTEM_PROMPT
from threadglass.agent.middleware.tokens import count_tokens, tool_tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.queue import Runner
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

LINES = [f"Line {number}." for number in range(8)]


def test_a_turn_is_read_back_step_by_step(workspace):
    say(workspace, NAME, ASK_ORDER, policy="trim:messages=3")
    shown = view(workspace)

    trim = "TrimMiddleware.before_model"
    assert [(step.nodes, len(step.before), len(step.after)) for step in shown.steps] == [
        (("__start__",), 2, 3),
        ((trim,), 3, 3),
        (("model",), 3, 4),
        (("tools",), 4, 5),
        ((trim,), 5, 3),
        (("model",), 3, 4),
    ]
    assert {step.turn for step in shown.steps} == {2}
    calls = [call for step in shown.steps for call in step.calls or ()]
    assert [bar.total for bar in shown.bars[1:]] == [
        count_tokens(call.sent) + tool_tokens(call.tools) for call in calls
    ]


def test_messages_sent_while_a_turn_runs_wait_in_order(workspace, provider):
    with holding(provider) as asked:
        send(workspace, request_for(NAME, model=served_by(provider)))
        assert asked.wait(PATIENCE)
        for line in LINES:
            send(workspace, request_for(line))
        waiting = view(workspace)
        say(workspace, "Another thread does not wait.", thread="boris-1")
    assert workspace.queue.wait(PATIENCE)

    assert (waiting.running, waiting.can_retry, waiting.turn.status) == (True, False, "open")
    assert [turn.text for turn in (waiting.turn, *waiting.waiting)] == [NAME, *LINES]
    assert said(workspace) == [NAME, *LINES]
    assert statuses(workspace) == [(number, "answered") for number in range(1, 10)]


def test_simultaneous_turns_through_separate_connections_all_land(workspace, location):
    together = threading.Barrier(len(LINES))

    def speak(line):
        own = Workspace(connect_database(location))
        together.wait(PATIENCE)
        return say(own, line).number

    with ThreadPoolExecutor(len(LINES)) as pool:
        numbers = list(pool.map(speak, LINES))

    assert sorted(numbers) == list(range(1, 9))
    assert said(workspace) == [line for _, line in sorted(zip(numbers, LINES, strict=True))]
    assert roles(workspace) == ["user", "assistant"] * 8


@pytest.mark.parametrize("new_database", ["sqlite_location", "postgres_url"])
def test_two_processes_create_one_database_and_share_a_thread(new_database, request):
    location = request.getfixturevalue(new_database)
    together = processes.context.Barrier(2)
    halves = LINES[::2], LINES[1::2]
    pair = [processes.start(processes.talk, location, together, half) for half in halves]
    assert not any(map(processes.was_killed, pair))

    workspace = processes.open_as_host(location)
    texts = said(workspace)
    assert [sorted(texts[at : at + 2]) for at in (0, 2, 4, 6)] == list(
        map(list, zip(*halves, strict=True))
    )
    assert [turn.text for turn in workspace.memory().ledger.turns(THREAD)] == texts
    assert roles(workspace) == ["user", "assistant"] * 8


def test_a_turn_that_runs_elsewhere_is_not_taken_for_a_cut_off_one(workspace, location, provider):
    elsewhere = Workspace(connect_database(location))
    with holding(provider) as asked:
        send(elsewhere, request_for(NAME, model=served_by(provider)))
        assert asked.wait(PATIENCE)
        shown = view(workspace)
    assert elsewhere.queue.wait(PATIENCE)
    assert (shown.turn.status, shown.running, shown.can_retry) == ("open", True, False)
    assert not workspace.is_running("sqlite", THREAD)


def test_the_streamed_reply_is_the_last_answer_alone(sqlite_workspace, provider):
    options = {"model": served_by(provider), "policy": "summarize:messages=5,keep=3"}
    say(sqlite_workspace, NAME, **options)
    runner = Runner()
    run_turn(sqlite_workspace, request_for(ASK_ORDER, **options), runner)
    assert stored(sqlite_workspace)[0].summary
    assert runner.reply == reply(sqlite_workspace)


@pytest.mark.parametrize(
    ("memory", "remembers"),
    [("none", [False, False]), ("memory", [True, False]), ("sqlite", [True, True])],
)
def test_what_each_memory_knows_before_and_after_a_restart(workspace, memory, remembers):
    say(workspace, NAME, ASK_NAME, memory=memory)
    before = reply(workspace, memory=memory)
    workspace.restart()
    say(workspace, ASK_NAME, memory=memory)
    assert [before == ANSWER, reply(workspace, memory=memory) == ANSWER] == remembers


def test_what_each_model_was_sent_outlives_a_restart(workspace, location, provider):
    policy = "summarize:messages=7,keep=5+clear-tools:keep=0"
    say(workspace, NAME, ASK_ORDER, ASK_NAME, policy=policy, model=served_by(provider))

    steps = view(Workspace(connect_database(location))).steps
    calls = [call for step in steps for call in step.calls or ()]
    assert [(call.purpose, call.model) for call in calls] == [
        ("summary", "gpt-6-luna"),
        ("reply", "gpt-6-luna"),
    ]
    for call, received in zip(calls, provider.requests[-2:], strict=True):
        assert [m.text for m in call.sent] == [m["content"] or "" for m in received.messages]
    assert calls[1].sent[0].text == SYSTEM_PROMPT
    assert calls[1].reply.reported_input > 0
    results = [[m.text for m in ms if m.role == "tool"] for ms in (calls[1].sent, steps[-1].after)]
    assert results[0] == ["[cleared]"]
    assert "DPD" in results[1][0]


def test_a_thread_that_another_program_wrote_to_goes_on(workspace):
    say(workspace, "Hello.")
    theirs = create_agent(OfflineChatModel(), checkpointer=workspace.database.saver)
    theirs.invoke({"messages": NAME}, {"configurable": {"thread_id": THREAD}})
    assert say(workspace, ASK_NAME).number == 3
    assert reply(workspace) == ANSWER


def test_thread_ids_that_look_alike_stay_apart_and_are_never_paths(workspace, tmp_path):
    names = ["anna-1", "Anna-1", "анна/1", "../x", "a%", "a_", "?", "'; --", "x" * 100]
    for name in names:
        say(workspace, f"I am in {name}", thread=name)
    assert [said(workspace, name) for name in names] == [[f"I am in {name}"] for name in names]
    assert workspace.memory().ledger.threads() == dict.fromkeys(names, 1)
    assert all(path.name.startswith("workspace.db") for path in tmp_path.iterdir())
    assert not any(path.is_dir() for path in tmp_path.glob("*/*"))


@pytest.mark.parametrize(
    ("thread", "text", "cause"),
    [
        ("", "Hi", "A thread id cannot be empty."),
        ("anna-1 ", "Hi", "A thread id cannot start or end with a space."),
        ("x" * 101, "Hi", "A thread id can have at most 100 characters."),
        ("a\0b", "Hi", "A thread id cannot contain control characters."),
        ("lessons\x1fanna-1", "Hi", "A thread id cannot contain control characters."),
        ("a\ud800", "Hi", "A thread id cannot contain control characters."),
        (THREAD, " " * 1_000_000, "The message is empty."),
        (THREAD, "ab\ud800", "Character 3 is a lone surrogate, which is not valid text."),
    ],
    ids=range(8),
)
def test_what_is_refused_by_name(sqlite_workspace, thread, text, cause):
    with pytest.raises(Problem) as refusal:
        say(sqlite_workspace, text, thread=thread)
    assert str(refusal.value) == cause
    assert sqlite_workspace.memory().ledger.threads() == {}


def test_odd_text_is_stored_as_typed(workspace, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    texts = ["<|endoftext|>", "a\0b", "🙂 你好", "{x} %s ?", "\x1b[2J\r\n", f"a{' ' * 1_000_000}b"]
    for text in texts:
        assert submit(workspace, text).turn.status == "answered"
    assert said(workspace) == [turn.text for turn in view(workspace).recent] == texts


def test_a_cut_never_parts_a_call_from_its_result(sqlite_workspace):
    for limit in range(1, 9):
        options = {"thread": str(limit), "policy": f"trim:messages={limit}"}
        say(sqlite_workspace, "Where are orders 1042 and 2087?", "Thanks.", "Bye.", **options)
        steps = sqlite_workspace.memory().history().steps(str(limit))
        calls = [call for step in steps for call in step.calls or ()]
        assert [violations(call.sent) for call in calls] == [[]] * 4


def test_each_mistake_causes_its_real_failure(sqlite_workspace):
    unaddressed = submit(sqlite_workspace, NAME, thread="a", mistake="no-thread-id")
    assert "thread_id" in str(unaddressed.problem)
    assert submit(sqlite_workspace, None, thread="a").turn.status == "answered"
    assert statuses(sqlite_workspace, "a") == [(1, "answered")]

    say(sqlite_workspace, "One.", "Two.", thread="b", mistake="resend-history")
    assert said(sqlite_workspace, "b") == ["One.", "One.", "Two."]

    say(sqlite_workspace, "Where are orders 1042 and 2087?", "Thanks.", mistake="blind-cut")
    sent = view(sqlite_workspace).steps[-1].calls[0].sent
    assert {violation.rule for violation in violations(sent)} == {"result_without_call"}
