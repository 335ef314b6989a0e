import ast
import itertools
import json
import re
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver

from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.script import MAX_DRAFTS, Script, edges
from threadglass.agent.classroom.tickets.ticket import Ticket
from threadglass.agent.classroom.tickets.wording import FIELDS, NODES, wording
from threadglass.agent.models.providers import SUGGESTED, ModelChoice
from threadglass.agent.workspace.turns.queue import running_turns

THREAD = {"configurable": {"thread_id": "ticket"}}
REQUEST = "I was charged twice"
both_languages = pytest.mark.parametrize("language", ["en", "ru"])
both_models = pytest.mark.parametrize("model", [ModelChoice(), ModelChoice(SUGGESTED)])


def ticket_in(language, **choices):
    return Ticket(**{"request": REQUEST, **choices}).in_language(language)


def build(*answers, language="en", own=None, **switches):
    choice = ModelChoice(SUGGESTED) if answers else ModelChoice()
    model = FakeListChatModel(responses=list(answers)) if answers else None
    graph = Script(ticket_in(language, **switches), choice, own).build(model, print)
    graph.checkpointer = InMemorySaver()
    return graph


def run(graph, request=REQUEST, **config):
    """Return the updates and the last card. Their keys are the English page's in any language."""
    names = wording("ru" if "zayavka" in graph.channels else "en")
    english = {names[key]: key for key in (*FIELDS, *NODES)}

    def in_english(card):
        return {english[name]: value for name, value in card.items()}

    events = graph.stream({names["request"]: request}, THREAD | config, stream_mode="updates")
    updates = [(english[node], in_english(new)) for event in events for node, new in event.items()]
    return updates, in_english(graph.get_state(THREAD).values)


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
    _, card = run(build(language=language, request=text), text)
    assert (card["category"], card["documents"][0]["id"]) == (category, first_document)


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
        ("Please cancel my order", "SALE-4"),
    ],
)
def test_ordinary_requests_find_their_articles(text, documents):
    _, card = run(build(request=text), text)
    assert [found["id"] for found in card["documents"]] == documents.split()


@both_languages
def test_the_redraft_repairs_a_real_omission(language):
    updates, card = run(build(language=language))
    assert [node for node, _ in updates] == ["classifier", *["drafter", "checker"] * 2]
    for document in card["documents"]:
        assert document["deadline"] not in updates[1][1]["draft"]
        assert document["deadline"] in updates[2][1]["notes"][0]
        assert all(document[field] in card["draft"] for field in ("id", "answer", "deadline"))
    assert (updates[2][1]["verdict"], card["verdict"]) == (wording(language)["redraft"], "ok")


def test_both_nodes_read_the_documents_from_the_card():
    graph = build()
    graph.invoke({"request": REQUEST}, THREAD, interrupt_after=["classifier"])
    document = {"id": "X-9", "title": "Owls", "answer": "An owl is coming.", "deadline": "7 moons"}
    graph.update_state(THREAD, {"documents": [document]})
    card = graph.invoke(None, THREAD)
    assert "7 moons" in card["draft"]
    assert "X-9" in card["notes"][-1]


@both_languages
def test_a_finished_sentence_cannot_be_reused(language):
    _, raw = run(build(language=language))
    updates, card = run(build(language=language, raw_documents=False))
    assert card["documents"] in card["draft"]
    assert not any(document["deadline"] in card["draft"] for document in raw["documents"])
    assert (card["verdict"], card["attempts"]) == (wording(language)["redraft"], MAX_DRAFTS)
    assert len(updates) == 1 + 2 * MAX_DRAFTS


@pytest.mark.parametrize("reducer", [True, False])
def test_notes_accumulate_only_with_a_reducer(reducer):
    updates, card = run(build(reducer=reducer))
    notes = [note for _, update in updates for note in update["notes"]]
    assert len(notes) == len(updates) == 5
    assert card["notes"] == (notes if reducer else notes[-1:])


@given(st.text(), st.sampled_from(["en", "ru"]), st.booleans())
def test_any_request_runs_and_a_node_returns_only_its_own_fields(text, language, raw):
    updates, card = run(build(language=language, reducer=False, raw_documents=raw), text)
    assert {(node, *update) for node, update in updates} == {
        ("classifier", "category", "documents", "notes"),
        ("drafter", "draft", "attempts", "notes"),
        ("checker", "verdict", "notes"),
    }
    assert card["verdict"] == ("ok" if raw else wording(language)["redraft"])
    assert json.loads(json.dumps(card)) == card


def test_a_model_does_the_work_and_hears_the_remark():
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            sent.append(messages[0][-1].content)

    sent = []
    graph = build("Sales", "First", "Verdict: redraft — add {a date}", "Second", "**OK**")
    _, card = run(graph, callbacks=[Listener()])
    assert (card["category"], card["draft"], card["verdict"]) == ("sales", "Second", "ok")
    assert "First" in sent[3] and "add {a date}" in sent[3]
    assert str(card["documents"]) in sent[4] and "Second" in sent[4]


@pytest.mark.parametrize(
    ("language", "answer", "category"),
    [
        ("en", '{"category": "Tech Support"}', "tech support"),
        ("ru", "<think>оплата?</think>Категория: ПРОДАЖИ.", "продажи"),
        ("en", "Not payment but sales", "sales"),
        ("ru", "Не оплата, а техподдержка", "техподдержка"),
        ("en", "Who knows", "payment"),
    ],
)
def test_categories_are_parsed_tolerantly(language, answer, category):
    assert run(build(answer, "Draft", "ok", language=language))[1]["category"] == category


@pytest.mark.parametrize(
    ("language", "answer", "verdict"),
    [
        ("ru", "Ок.", "ok"),
        ("en", '{"verdict": "ok"}', "ok"),
        ("en", '```json\n{"verdict": "ok"}\n```', "ok"),
        ("en", "OK\nNothing to revise.", "ok"),
        ("en", "Not OK", "redraft"),
        ("ru", "Окей, прочитал. Доработать: нет срока", "dorabotat"),
        ("en", "Okay, I have read it.\nRedraft: no deadline", "redraft"),
        ("en", "Look at the book", "redraft"),
    ],
)
def test_verdicts_are_parsed_tolerantly(language, answer, verdict):
    updates, _ = run(build("payment", "Draft", answer, language=language))
    assert updates[2][1]["verdict"] == verdict


def test_a_silent_model_is_reported_and_the_loop_ends():
    _, card = run(build(""))
    assert all("the model" in note for note in card["notes"])
    assert (card["verdict"], card["attempts"]) == ("redraft", MAX_DRAFTS)


def test_a_model_cannot_approve_what_it_could_not_check():
    assert run(build("ok", raw_documents=False))[1]["verdict"] == "redraft"


@both_languages
def test_the_script_copied_out_prints_the_updates_that_the_page_shows(language, tmp_path):
    ticket = ticket_in(language, request="Charged twice: \"$draft\" {x} \\ \n'''")
    ticket = ticket.model_copy(update={"own_code_run": ticket.own.code})
    page = TicketRun(ticket, ModelChoice(), None)
    assert page.wait(30) and page.problem is None
    (tmp_path / "ticket.py").write_text(page.script.text, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "-W", "error::SyntaxWarning", tmp_path / "ticket.py"]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    printed = [ast.literal_eval(line) for line in output.splitlines() if line.startswith("{")]
    shown = [{s.nodes[0]: {w.field: w.value for w in s.returned}} for s in page.steps[1:]]
    assert printed == shown
    assert len(shown) == 7


@both_languages
@both_models
def test_every_script_runs_by_itself(language, model, monkeypatch):
    def init_chat_model(name):
        assert name == SUGGESTED
        return FakeListChatModel(responses=["ok"])

    monkeypatch.setattr("langchain.chat_models.init_chat_model", init_chat_model)
    for reducer, raw in itertools.product([True, False], repeat=2):
        ticket = ticket_in(language, reducer=reducer, raw_documents=raw)
        text, names = Script(ticket, model, ticket.own).text, {}
        exec(text, names)
        assert ("ok" in names["update"][wording(language)["checker"]]["verdict"]) == raw
        assert not re.search(r"threadglass|\bself\b|\b_\w|\$", text)


@both_models
def test_each_page_has_only_its_own_names_and_comments(model):
    english, russian = (
        Script(ticket, model, ticket.own).text for ticket in (ticket_in("en"), ticket_in("ru"))
    )
    for key in {*FIELDS, *NODES, "redraft", "measure", "length"} - {"verdict"}:
        assert wording("ru")[key] not in english
        assert not re.search(rf"\b{key}\b", russian)
    for text, is_russian in ((english, False), (russian, True)):
        comments = re.findall("# (.*)", text)
        assert {bool(re.search("[а-я]", comment)) for comment in comments} == {is_russian}


@both_languages
def test_the_knowledge_base_has_plain_keywords_in_the_pages_language(language):
    script, names = Script(ticket_in(language, request=""), ModelChoice()), {}
    exec(script.parts["search"], names)
    plain = "[а-яё0-9 ]+" if language == "ru" else "[a-z' -]+"
    for article in names["ARTICLES"]:
        assert all(re.fullmatch(plain, word) for word in article["keywords"])
    assert script.text.isascii() == (language == "en")


@both_languages
@pytest.mark.parametrize("has_own", [False, True])
def test_edges_match_the_compiled_graph(language, has_own):
    own = ticket_in(language).own if has_own else None
    real = build(language=language, own=own).get_graph().edges
    drawn = {(source, target, bool(verdict)) for source, target, verdict in edges(language, own)}
    assert {(edge.source, edge.target, edge.conditional) for edge in real} == drawn


def test_a_run_counts_as_a_running_turn_until_it_is_stopped(monkeypatch):
    class Hanging(FakeListChatModel):
        def _call(self, *args, **kwargs):
            calls.append(args)
            called.set()
            released.wait(60)
            return "payment"

    def start(choice):
        return TicketRun(ticket_in("en"), choice, lambda _: Hanging(responses=[]))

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
