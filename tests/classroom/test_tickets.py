import json
import re
import threading
import tomllib
from typing import get_type_hints

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph

from tests.ui.catalog import ROOT
from threadglass.agent.classroom.tickets.graph import MAX_DRAFTS, build_ticket_graph, edges
from threadglass.agent.classroom.tickets.knowledge import find_documents, guess_category
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.ticket import OwnNode, Ticket, card_source
from threadglass.agent.models.providers import SUGGESTED, ModelChoice
from threadglass.agent.workspace.turns.queue import running_turns

THREAD = {"configurable": {"thread_id": "ticket"}}
REQUEST = "I was charged twice"
both_languages = pytest.mark.parametrize("language", ["en", "ru"])


def build(*answers, **options):
    defaults = {"language": "en", "reducer": True, "raw_documents": True}
    model = FakeListChatModel(responses=list(answers)) if answers else None
    return build_ticket_graph(model, **{"checkpointer": InMemorySaver(), **defaults, **options})


def run(graph, request=REQUEST, **config):
    events = graph.stream({"zayavka": request}, THREAD | config, stream_mode="updates")
    updates = [pair for event in events for pair in event.items()]
    return updates, graph.get_state(THREAD).values


@pytest.mark.parametrize(
    ("text", "language", "category", "first_document"),
    [
        (REQUEST, "en", "payment", "PAY-1"),
        ("ВЕРНИТЕ ДЕНЬГИ", "ru", "оплата", "PAY-2"),
        ("Не могу войти, забыла пароль", "en", "tech support", "TECH-1"),
        ("The app doesn't open", "ru", "техподдержка", "TECH-2"),
        ("Сколько стоит годовой тариф?", "ru", "продажи", "SALE-3"),
        ("Do you have a display case?", "en", "tech support", "TECH-3"),
    ],
)
def test_requests_are_classified(text, language, category, first_document):
    _, card = run(build(language=language), text)
    assert (card["kategoriya"], card["dokumenty"][0]["id"]) == (category, first_document)


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("I was charged twice for my order. Please return the money.", "PAY-1 PAY-2"),
        ("С меня дважды списали деньги за заказ. Верните, пожалуйста.", "PAY-1 PAY-2"),
        ("Хочу отменить подписку", "PAY-4"),
        ("Cancel my annual premium plan", "PAY-4"),
        ("Оплатил, а подписка не активна", "PAY-3"),
        ("Сняли лишние 500 рублей", "PAY-3"),
        ("Не могу зайти в личный кабинет", "TECH-1 TECH-3"),
        ("The app keeps logging me out", "TECH-1"),
        ("The payment page returns an error", "TECH-2"),
        ("Не могу скачать файл", "TECH-2"),
        ("Как удалить аккаунт?", "TECH-3"),
        ("Can I try it for free?", "SALE-2"),
        ("Хочу оформить подписку на год", "SALE-3"),
        ("I want to subscribe for a year", "SALE-3"),
        ("Заказ до сих пор не пришёл", "SALE-4"),
        ("Where is my order?", "SALE-4"),
    ],
)
def test_ordinary_requests_find_their_articles(text, documents):
    category = guess_category(text)
    assert category
    assert [found["id"] for found in find_documents(text, category, "en")] == documents.split()


@both_languages
def test_the_redraft_repairs_a_real_omission(language):
    updates, card = run(build(language=language))
    assert [node for node, _ in updates] == ["classifier", *["drafter", "checker"] * 2]
    for document in card["dokumenty"]:
        assert document["deadline"] not in updates[1][1]["chernovik"]
        assert document["deadline"] in updates[2][1]["zametki"][0]
        assert all(document[field] in card["chernovik"] for field in ("id", "answer", "deadline"))
    assert (updates[2][1]["verdict"], card["verdict"]) == ("dorabotat", "ok")


def test_both_nodes_read_the_documents_from_the_card():
    graph = build()
    graph.invoke({"zayavka": REQUEST}, THREAD, interrupt_after=["classifier"])
    document = {"id": "X-9", "title": "Owls", "answer": "An owl is coming.", "deadline": "7 moons"}
    graph.update_state(THREAD, {"dokumenty": [document]})
    card = graph.invoke(None, THREAD)
    assert "7 moons" in card["chernovik"]
    assert "X-9" in card["zametki"][-1]


@both_languages
def test_a_finished_sentence_cannot_be_reused(language):
    _, raw = run(build(language=language))
    updates, card = run(build(language=language, raw_documents=False))
    assert card["dokumenty"] in card["chernovik"]
    assert not any(document["deadline"] in card["chernovik"] for document in raw["dokumenty"])
    assert (card["verdict"], card["popytki"]) == ("dorabotat", MAX_DRAFTS)
    assert len(updates) == 1 + 2 * MAX_DRAFTS


@pytest.mark.parametrize("reducer", [True, False])
def test_notes_accumulate_only_with_a_reducer(reducer):
    updates, card = run(build(reducer=reducer))
    notes = [note for _, update in updates for note in update["zametki"]]
    assert len(notes) == len(updates) == 5
    assert card["zametki"] == (notes if reducer else notes[-1:])


@given(st.text(), st.sampled_from(["en", "ru"]), st.booleans())
def test_any_request_runs_and_nodes_return_only_changes(text, language, raw):
    updates, card = run(build(language=language, reducer=False, raw_documents=raw), text)
    before = {}
    for _, update in updates:
        assert all(before.get(name) != value for name, value in update.items())
        before |= update
    assert card["verdict"] == ("ok" if raw else "dorabotat")
    assert json.loads(json.dumps(card)) == card


def test_a_second_ticket_on_a_stored_thread_gets_its_own_attempts(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "tickets.db")) as saver:
        run(build(checkpointer=saver))
        _, card = run(build(checkpointer=saver), "Can I get a demo?")
    assert (card["kategoriya"], card["popytki"], card["verdict"]) == ("sales", 2, "ok")


def test_a_model_does_the_work_and_hears_the_remark():
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            sent.append(messages[0][-1].content)

    sent = []
    graph = build("Sales", "First", "Verdict: dorabotat — add {a date}", "Second", "**OK**")
    _, card = run(graph, callbacks=[Listener()])
    assert (card["kategoriya"], card["chernovik"], card["verdict"]) == ("sales", "Second", "ok")
    assert json.loads(sent[3])["zametki"] == ["Checker: redraft. add {a date}"]
    assert json.loads(sent[4])["dokumenty"] == card["dokumenty"]


@pytest.mark.parametrize(
    ("answer", "category"),
    [
        ('{"category": "Tech Support"}', "tech support"),
        ("<think>payment?</think>Категория: ПРОДАЖИ.", "sales"),
        ("Not payment but sales", "sales"),
        ("Who knows", "payment"),
    ],
)
def test_categories_are_parsed_tolerantly(answer, category):
    assert run(build(answer, "Draft", "ok"))[1]["kategoriya"] == category


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Ок.", "ok"),
        ('{"verdict": "ok"}', "ok"),
        ("OK\nNothing to revise.", "ok"),
        ("Not OK", "dorabotat"),
        ("Okay, I have read it. Доработать: нет срока", "dorabotat"),
        ("Look at the book", "dorabotat"),
    ],
)
def test_verdicts_are_parsed_tolerantly(answer, verdict):
    updates, _ = run(build("payment", "Draft", answer))
    assert updates[2][1]["verdict"] == verdict


def test_a_silent_model_is_reported_and_the_loop_ends():
    _, card = run(build(""))
    assert all("the model" in note for note in card["zametki"])
    assert (card["verdict"], card["popytki"]) == ("dorabotat", MAX_DRAFTS)


def test_a_model_cannot_approve_what_it_could_not_check():
    assert run(build("ok", raw_documents=False))[1]["verdict"] == "dorabotat"


@pytest.mark.parametrize("own", [None, OwnNode(), OwnNode(reducer=True)])
@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("reducer", [True, False])
def test_the_source_runs_and_matches_the_schema(reducer, raw, own):
    shown = {}
    exec(card_source(reducer, raw, own), shown)
    real = build(reducer=reducer, raw_documents=raw, own=own).builder.state_schema
    hints = [get_type_hints(card, include_extras=True) for card in (shown["Card"], real)]
    assert hints[0] == hints[1]
    assert StateGraph(shown["ChatCard"]).channels["messages"].operator


@pytest.mark.parametrize("own", [None, OwnNode()])
def test_edges_match_the_compiled_graph(own):
    real = {(e.source, e.target, e.conditional) for e in build(own=own).get_graph().edges}
    drawn = edges(own and own.name)
    assert real == {(source, target, bool(verdict)) for source, target, verdict in drawn}


def test_every_sentence_has_the_same_fields_in_both_languages():
    wording = tomllib.loads((ROOT / "agent/classroom/tickets/wording.toml").read_text("utf-8"))
    for text in wording.values():
        assert set(re.findall("{.*?}", text["en"])) == set(re.findall("{.*?}", text["ru"])), text


def test_a_run_counts_as_a_running_turn_until_it_is_stopped(monkeypatch):
    class Hanging(FakeListChatModel):
        def _call(self, *args, **kwargs):
            calls.append(args)
            called.set()
            released.wait(60)
            return "payment"

    def start(choice):
        return TicketRun(Ticket(request=REQUEST), "en", choice, lambda _: Hanging(responses=[]))

    calls, called, released = [], threading.Event(), threading.Event()
    monkeypatch.setenv("THREADGLASS_MAX_RUNNING_TURNS", str(running_turns() + 1))
    hanging = start(ModelChoice(SUGGESTED))
    assert called.wait(30)
    assert "running its limit" in str(start(ModelChoice()).problem)
    hanging.stop()
    assert "run was stopped" in str(hanging.problem)
    released.set()
    offline = start(ModelChoice())
    assert offline.wait(30)
    assert (offline.problem, len(offline.steps)) == (None, 6)
    assert (len(hanging.steps), len(calls)) == (1, 1)
