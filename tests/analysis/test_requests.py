"""What other people's agents sent, with and without a record."""

import pytest
from langchain.agents.middleware import dynamic_prompt
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from tests.checkpoints.graphs import Model, agent, chain, keep_three, saver_of
from tests.checkpoints.other_agents import ASKED, TOLD, clearing, deep, langmem, play
from tests.cli.commands import fields, rows, run
from threadglass.agent import CallRecorder

VERDICT = "status turn node reason sent"


@pytest.mark.parametrize(
    ("make", "is_recorded", "verdict"),
    [
        (deep, False, ("hidden", 4, "model", "request_edited", False)),
        (deep, True, ("hidden", 4, "model", "omitted_from_summary", False)),
        (langmem, False, ("hidden", 3, "condense", "request_edited", False)),
        (langmem, True, ("hidden", 3, "condense", "omitted_from_summary", False)),
        (clearing, False, ("present", None, None, None, None)),
        (clearing, True, ("hidden", 1, "model", "request_edited", False)),
    ],
)
def test_the_trace_and_the_audit_agree(saver, path, make, is_recorded, verdict):
    play(*make(saver), *[CallRecorder(path)] * is_recorded)
    assert fields(rows("trace", path, "7731")[0], VERDICT) == verdict
    found = [fields(row, "turn node reason values asked") for row in rows("audit", path)]
    assert found == [(*verdict[1:4], ["7731"], True)] * (verdict[0] == "hidden")


def test_without_evidence_both_commands_say_unknown(saver, path):
    play(*clearing(saver))
    assert "stored; what was sent is unknown" in run("trace", path, "7731").stdout
    assert "In 1, what was sent is unknown" in run("audit", path).stdout


@pytest.mark.parametrize(("make", "sent"), [(deep, None), (langmem, True)])
def test_a_summary_that_kept_it_hides_nothing(saver, path, make, sent):
    play(*make(saver, summary="Their locker: 7731."))
    assert fields(rows("trace", path, "7731")[0], VERDICT) == ("present", None, None, None, sent)
    assert rows("audit", path) == []


@pytest.mark.parametrize("is_recorded", [False, True])
def test_where_only_each_turns_end_is_stored(saver, path, is_recorded):
    play(*langmem(saver), *[CallRecorder(path)] * is_recorded, durability="exit")
    assert fields(rows("trace", path, "7731")[0], "status turn sent") == ("hidden", 3, False)
    assert [fields(row, "turn values") for row in rows("audit", path)] == [(3, ["7731"])]


def test_a_routers_call_and_a_subagents_are_not_the_answer(saver, path):
    def route(state):
        Model().invoke("Which way?")

    def answer(state):
        reply = Model().invoke(state["messages"])
        Model().invoke("tools 1")  # Its reply differs, and is thrown away.
        return {"messages": [reply]}

    play(chain(saver, route=route, answer=answer, title=route), [TOLD, ASKED], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], VERDICT) == ("present", None, None, None, True)
    assert rows("audit", path) == []


def test_a_hand_written_summarizer_is_known_by_what_it_removes(saver, path):
    def summarize(state):
        Model().invoke(state["messages"][-1:])
        return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-1]]}

    graph = chain(saver, summarize=summarize, answer=lambda _: {"messages": [AIMessage("ok")]})
    play(graph, [TOLD, ASKED], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], "status reason") == (
        "lost",
        "not_shown_to_summarizer",
    )


def test_a_fact_that_the_prompt_brings_back_is_sent_and_no_loss(saver, path):
    remembered = dynamic_prompt(lambda request: "Their locker is 7731.")
    play(agent(saver, keep_three, remembered), [TOLD, "two", ASKED], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], "status sent") == ("lost", True)
    assert rows("audit", path) == []


def test_a_trace_says_that_the_store_has_it(saver, path):
    play(agent(saver, keep_three), [TOLD, "two", ASKED])
    with SqliteStore.from_conn_string(str(path)) as store:
        for number in range(450):
            store.put(("memories", "mira"), f"{number:03}", {"text": f"Шкафчик {7300 + number}"})
    assert rows("trace", path, "шкафчик 7731")[0]["store"] == ["memories.mira/431"]
    assert "in the Store: memories.mira/431" in run("trace", path, "7731").stdout


def test_and_so_on_postgres(postgres_url, request):
    with (
        saver_of("postgres", request) as saver,
        PostgresStore.from_conn_string(postgres_url) as store,
    ):
        play(agent(saver), [TOLD])
        store.setup()
        store.put(("memories", "mira"), "locker", {"number": 7731})
    assert rows("trace", postgres_url, "7731")[0]["store"] == ["memories.mira/locker"]


@pytest.mark.parametrize(
    ("written", "verdict", "sent"),
    [
        ("{} Regards, Bot", "safe", True),
        ("{}", "It is safe here.", True),
        ("Hold on.", "safe", None),
    ],
)
def test_a_later_call_of_the_same_node_is_not_taken_for_the_answer(
    saver, path, written, verdict, sent
):
    def answer(state):
        reply = FakeListChatModel(responses=["It is safe here."]).invoke(state["messages"])
        FakeListChatModel(responses=[verdict]).invoke(f"Moderate: {reply.text}")
        return {"messages": [AIMessage(written.format(reply.text))]}

    play(chain(saver, answer=answer), ["Hello.", TOLD, ASKED], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], VERDICT) == ("present", None, None, None, sent)
