"""`audit --fail-on-loss` passes only on evidence, and the audit puts real harm first."""

import json

import pytest
from langchain.agents.middleware import PIIMiddleware, after_model
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore

from tests.checkpoints.graphs import Model, agent, alter, chain, keep_three, on, reply, say
from tests.checkpoints.other_agents import ASKED, TOLD, play
from tests.cli.commands import fields, rows, run
from threadglass.agent import CallRecorder, RecallMiddleware, TrimMiddleware

CHAT = ["I'm Ada.", "My order is 1042.", "It rains.", "It snows.", "It clears up."]


def gate(path, *options):
    result = run("audit", path, "--fail-on-loss", *options)
    assert "No loss found" not in result.stdout or result.exit_code == 0
    return result.exit_code, result.stderr


@pytest.mark.parametrize("last", [ASKED, "Goodbye."])
@pytest.mark.parametrize(("kind", "exit_code"), [(TrimMiddleware, 1), (RecallMiddleware, 0)])
def test_a_trimmer_fails_and_recall_passes(saver, path, kind, exit_code, last):
    play(agent(saver, kind(messages=2)), [TOLD, *CHAT, last], CallRecorder(path))
    assert gate(path)[0] == exit_code


def test_recall_fails_when_a_call_that_asked_lacked_the_value(saver, path):
    # `recall` finds a text by its words, and knows nothing of a value's shape.
    lines = ["Reach me at ada@example.org.", *CHAT, "What is my email?"]
    play(agent(saver, RecallMiddleware(messages=2)), lines, CallRecorder(path))
    assert rows("trace", path, "ada@example.org")[0]["sent"] is False
    assert [row["values"] for row in rows("audit", path)] == [["ada@example.org"]]


@pytest.mark.parametrize(
    ("owner", "last", "exit_code"),
    [("mira", "Goodbye.", 0), ("mira", ASKED, 1), ("boris", "Goodbye.", 1)],
)
def test_what_the_users_store_holds_is_lost_only_if_asked_for(saver, path, owner, last, exit_code):
    graph = agent(saver, keep_three).with_config(configurable={"user_id": "mira"})
    play(graph, [TOLD, "two", "three", last], CallRecorder(path))
    with SqliteStore.from_conn_string(str(path)) as store:
        store.put(("memories", owner), "locker", {"number": 7731})
    assert gate(path)[0] == exit_code
    assert "the Store's writes were not recorded" in run("audit", path).stdout
    assert rows("trace", path, "7731")[0]["store_unrecorded"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("UPDATE checkpoints SET type = 'pickle'", "unreadable"),
        ("UPDATE checkpoints SET checkpoint = x'c1' WHERE rowid = 2", "unreadable"),
        ("DELETE FROM checkpoints WHERE rowid < (SELECT max(rowid) FROM checkpoints)", "deleted"),
        ("UPDATE threadglass_recorder SET content = x'c1'", "records"),
    ],
)
def test_it_fails_with_the_cause_when_it_cannot_check(saver, path, damage, cause):
    play(agent(saver), [TOLD, ASKED], CallRecorder(path))
    assert gate(path)[0] == 0
    alter(path, damage)
    exit_code, error = gate(path)
    assert exit_code == 1
    assert cause in error


@pytest.mark.parametrize("recorded_turns", [0, 1])
def test_calls_that_do_not_cover_the_run_fail_it(saver, path, tmp_path, recorded_turns):
    calls, lines = tmp_path / "calls.db", [TOLD, ASKED]
    with SqliteSaver.from_conn_string(str(tmp_path / "other.db")) as other:
        play(agent(other), lines * (1 - recorded_turns), CallRecorder(calls))
    play(agent(saver), lines[:recorded_turns], CallRecorder(calls))
    play(agent(saver), lines[recorded_turns:])
    exit_code, error = gate(path, "--calls", calls)
    assert exit_code == 1
    assert "another run's" in error


def test_an_agent_that_stores_only_each_turns_end_can_pass(saver, path):
    play(agent(saver), [TOLD, ASKED], CallRecorder(path), durability="exit")
    assert gate(path)[0] == 0


@after_model
def keep_one(state, runtime):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}


@pytest.mark.parametrize(
    ("is_recorded", "status", "cause"),
    [(True, "lost", "lost a value"), (False, "unknown", "input")],
)
def test_but_not_if_it_drops_the_input_within_the_turn(saver, path, is_recorded, status, cause):
    recorders = [CallRecorder(path)] * is_recorded
    play(agent(saver, keep_one), ["Hello.", TOLD, ASKED], *recorders, durability="exit")
    assert rows("trace", path, "7731")[0]["status"] == status
    exit_code, error = gate(path)
    assert (exit_code, cause in error) == (1, True)


def test_a_nested_agent_that_trims_after_its_call_loses_nothing(saver, path):
    play(chain(saver, inner=agent(None, keep_one)), [TOLD, ASKED], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], "status inner_loss") == ("present", None)
    assert gate(path)[0] == 0


@pytest.mark.parametrize(
    "write",
    [
        lambda text: HumanMessage(text, additional_kwargs={"lc_source": "summarization"}),
        lambda text: HumanMessage(f"Here is a summary of the conversation to date:\n\n{text}"),
        SystemMessage,
    ],
)
def test_an_error_in_place_of_a_summary_is_named(saver, path, write):
    def summarize(state):
        removed = [RemoveMessage(id=message.id) for message in state["messages"][:-1]]
        if removed:
            return {"messages": [*removed, write("Error generating summary: Error code: 429")]}
        return None

    say(chain(saver, summarize=summarize, reply=reply), TOLD, ASKED)
    assert fields(rows("trace", path, "7731")[0], "status reason") == ("lost", "summary_failed")
    assert [row["reason"] for row in rows("audit", path)] == ["summary_failed"]


def test_and_so_is_a_summarizer_that_says_nothing(saver, path):
    def summarize(state):
        FakeListChatModel(responses=[""]).invoke(state["messages"])
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}

    play(chain(saver, summarize=summarize, reply=reply), [TOLD, ASKED], CallRecorder(path))
    assert rows("trace", path, "7731")[0]["reason"] == "summary_failed"


class Failing(Model):
    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if messages[-1].text == ASKED:
            raise ConnectionError
        return super()._generate(messages)


def test_a_call_that_failed_is_the_last_word_on_what_was_sent(saver, path):
    def answer(state):
        return {"messages": [Failing().invoke(state["messages"])]}

    graph = chain(saver, trim=lambda state: keep_three.before_model(state, None), answer=answer)
    with pytest.raises(ConnectionError):
        play(graph, [TOLD, "two", ASKED], CallRecorder(path))
    (row,) = rows("trace", path, "7731")
    assert fields(row, "status sent") == ("lost", False)
    assert [call["had"] for call in row["calls"]] == [True, True, False]


def test_a_turn_that_a_guard_stopped_sent_nothing(saver, path):
    with pytest.raises(Exception, match="email"):
        say(agent(saver, PIIMiddleware("email", strategy="block")), f"{TOLD} I'm a@example.org")
    assert fields(rows("trace", path, "7731")[0], "status sent") == ("present", False)


def replay(saver, thread, messages):
    """Store a recorded conversation one message at a time, under a trimmer."""

    def trim(state):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-6]]}

    waiting = [message for message in messages if message["role"] != "system"]

    def go_on(state):
        replies = []
        while waiting and waiting[0]["role"] != "user":
            replies.append(waiting.pop(0))
        return {"messages": replies}

    graph = chain(saver, trim=trim, go_on=go_on)
    while waiting:
        graph.invoke({"messages": [waiting.pop(0)]}, on(thread))


@pytest.mark.parametrize(
    ("question", "protest"),
    [
        ("Could you give me your ID?", "I already told you!"),
        ("May I have your membership number?", "It is MB-20871."),
        ("Назовите, пожалуйста, ваш ID.", "Я же вам говорила!"),
    ],
)
def test_a_user_who_has_to_say_it_again_comes_first(saver, path, shared_data, question, protest):
    runs = (shared_data / "tau-airline.jsonl").read_text().splitlines()[:30]
    for at, recorded in enumerate(runs):
        replay(saver, f"run-{at}", json.loads(recorded)["messages"])
    said = ["My membership id is MB-20871.", *["It rains."] * 4, protest]
    replies = [*["ok"] * 4, question, "Sorry."]
    pairs = zip(said, replies, strict=True)
    roles = [(("user", text), ("assistant", answer)) for text, answer in pairs]
    replay(saver, "upset", [{"role": r, "content": t} for pair in roles for r, t in pair])
    assert "upset" in [row["thread"] for row in rows("audit", path)[:2]]
