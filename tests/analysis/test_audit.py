import json

import pytest
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.checkpoints.graphs import Model, agent, alter, chain, keep_three, say, write_file
from tests.cli.commands import fields, rows, run
from threadglass.agent import CallRecorder
from threadglass.agent.analysis.audit.spotting import answers_in, values_in
from threadglass.agent.analysis.matching import mentions

CHAT = ["Nice weather, isn't it?", "Ha, give me 5 minutes.", "Thanks. See you on Monday!"]


def summarizer(*summaries):
    model = FakeListChatModel(responses=list(summaries))
    return SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 1))


@pytest.mark.parametrize(
    ("role", "text", "values"),
    [
        (
            "user",
            "Hi! I'm Ada Lovell from New York, order #1042.",
            ["Ada Lovell", "New York", "1042"],
        ),
        (
            "user",
            "Меня зовут олег, заказ № 77, почта o@example.com.",
            ["77", "o@example.com", "олег"],
        ),
        (
            "user",
            "Call +44 20 7946 0958 by March 3 about $1,250.50",
            ["+44 20 7946 0958", "March 3", "1,250.50"],
        ),
        ("user", "Rex is my dog. Everything is fine. Dr. Wu agrees.", ["Rex", "Wu"]),
        ("user", "WOW, 100% sure. Good Morning! Message 12, in 10 minutes.", []),
        ("user", "Спасибо Вам! С Новым Годом. Буду через 15 минут, ОК?", []),
        ("assistant", "Here are 3 tips. Your ticket is TK-5521.", ["TK-5521"]),
        (
            "tool",
            json.dumps({"first_name": "Анна", "status": "Shipped", "to": "JFK"}),
            ["Анна", "JFK"],
        ),
    ],
)
def test_what_counts_as_a_value(role, text, values):
    assert [value.text for value in values_in(text, role)] == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("My name is Anna, my order is 1042", ["Anna", "1042"]),
        ("Меня зовут Анна, мой заказ 1042", ["Анна", "1042"]),
        ("I live in Lisbon", ["Lisbon"]),
        ("order 1042 hasn't arrived", ["1042"]),
        ("Send it to Maria Lopez", ["Maria Lopez"]),
        ("I'd like to fly to Oslo", ["Oslo"]),
        ("Could you book a table for Henrik?", ["Henrik"]),
        ("Hi, this is Tom", ["Tom"]),
        ("Our hotel is the Bellavista.", ["Bellavista"]),
        ("Нашей таксе Ириске пора гулять.", ["Ириске"]),
        ("Всё решаем с Верой Игнатьевной", ["Верой Игнатьевной"]),
        ("Ship it to 62 Larkspur Lane, Dunmore", ["62", "Larkspur Lane", "Dunmore"]),
        ("Looks like room 100 is free!", ["100"]),
        ("The deposit was $500.", ["500"]),
        ("It says 48213", ["48213"]),
        ("order 1042 thanks", ["1042"]),
        ("My son is 7 and I take 20 mg.", ["7", "20"]),
        ("Мне 59, поезд в 7:42.", ["59", "7:42"]),
        ("It's like JG7FMM or ledger.py, haha!", ["JG7FMM", "ledger.py"]),
    ],
)
def test_a_stated_fact_counts(text, values):
    assert [value.text for value in values_in(text, "user")] == values


@pytest.mark.parametrize("role", ["user", "assistant"])
@pytest.mark.parametrize(
    "text",
    [
        "Well aren't you a regular Sherlock",
        "You're 110% right, and 99.9% awake.",
        "Уже в 100500 раз обещаю себе лечь пораньше",
        "Rome wasn't built in a day, as Mark Twain never said.",
        "The office is like a trip to Antarctica.",
        "На работе жара как в Африке.",
        "Have you ever travelled to Paris?",
        "I'd give $250 for a nap.",
        "Thanks, Dr. Watson.",
        "Sorry about the job, John.",
        "This is Sparta!",
        "Coffee is my Kryptonite, says my inner Picasso.",
        "My boss sent 500 emails.",
        "Error 404: motivation not found.",
        "С 8 Марта!",
        "gr8, my iPhone is a Catch-22 from the 90s",
        "Call me lazy.",
    ],
)
def test_a_passing_mention_does_not(text, role):
    assert list(values_in(text, role)) == []


@pytest.mark.parametrize("role", ["tool", "system"])
def test_what_makes_no_small_talk_needs_no_evidence(role):
    assert [value.text for value in values_in("just like Sherlock, 404", role)] == [
        "Sherlock",
        "404",
    ]


@pytest.mark.parametrize(
    ("question", "reply", "values"),
    [
        ("Sure. Which city are you in?", "Lisbon", ["Lisbon"]),
        ("Как вас зовут?", "Анна", ["Анна"]),
        ("What's your budget for Oslo? Roughly.", "about 500", ["500"]),
        ("Shall I book the flight?", "Absolutely", []),
        ("How was work?", "Exhausting", []),
        ("What can I do for you?", "Guess, Sherlock", []),
    ],
)
def test_a_question_is_evidence_for_its_answer(question, reply, values):
    assert [value.text for value in answers_in(reply, question)] == values


def test_a_dropped_answer_is_a_loss(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        messages = [AIMessage("Which city?"), HumanMessage("Lisbon"), *map(HumanMessage, CHAT)]
        agent(saver, keep_three).invoke(
            {"messages": messages}, {"configurable": {"thread_id": "t"}}
        )
    assert [row["values"] for row in rows("audit", path)] == [["Lisbon"]]


@pytest.mark.parametrize(
    ("said", "kept", "other"),
    [
        ("я Павел", "у Павла", "у Павлова"),
        ("pay 1,500", "1500.00 due", "pay 500"),
        ("on March 3rd", "3 Mar", "March 5, with 3 bags"),
        ("take 75mg", "75 mg", "750mg"),
        ("see ledger.py", "`src/ledger.py`", "the ledger"),
        ("see TK-55", "_TK-55_", "TK-551"),
        ("order 1042", "ORD-1042", "10425"),
        ("on +7 900 555-31-08", "79005553108", "+7 900 555-31-09"),
    ],
)
def test_another_spelling_keeps_a_value(said, kept, other):
    (value,) = values_in(said, "user")
    assert (mentions(kept, value.text), mentions(other, value.text)) == (True, False)


def test_threads_where_the_user_asked_again_come_first(path):
    lines = {
        "quiet": ["I'm Ada, locker 5512, seat 14C.", *CHAT],
        "talk": CHAT * 2,
        "asked": ["Мой заказ 1042.", *CHAT, "Напомни номер заказа"],
        "repeated": ["The code is X9-77.", *CHAT, "As I said, X9-77."],
        "other": ["My order number is 3310.", *CHAT, "What is your phone number?"],
    }
    for thread, said in lines.items():
        write_file(path, *said, middleware=[keep_three], thread=thread)
    assert [fields(row, "thread values asked") for row in rows("audit", path)] == [
        ("asked", ["1042"], True),
        ("repeated", ["X9-77"], True),
        ("quiet", ["Ada", "5512", "14C"], False),
        ("other", ["3310"], False),
    ]
    assert {fields(row, "turn node reason") for row in rows("audit", path)} == {
        (3, "keep_three.before_model", "trimmed")
    }
    table = run("audit", path).stdout
    assert table.startswith("keep_three.before_model: 4 steps, asked again after 2\n")
    assert "Losses in 4 of 5 threads." in table


def test_a_value_is_lost_by_the_summary_that_drops_it(path):
    middleware = [summarizer("Говорили с Анной о заказе 1042.", "Говорили о заказе 1042.")]
    write_file(path, "Я Анна, заказ 1042.", *CHAT, middleware=middleware)
    assert [fields(row, "turn values") for row in rows("audit", path)] == [(4, ["Анна"])]


def test_a_value_said_twice_is_lost_when_the_last_copy_goes(path):
    write_file(path, "order 1042", "yes, 1042", *CHAT, middleware=[keep_three])
    assert [fields(row, "turn asked") for row in rows("audit", path)] == [(4, False)]


def test_a_redaction_is_no_loss(path):
    write_file(path, "Write to ada@example.com", middleware=[PIIMiddleware("email")])
    assert rows("audit", path) == []


def test_a_summary_in_a_field_keeps_a_name(shared_data):
    assert rows("audit", shared_data / "academy-2024.db") == []


class WithSummary(MessagesState):
    summary: str


@pytest.mark.parametrize(
    ("written_by", "blamed"),
    [("shorten", (3, "chat", "request_edited")), ("chat", (2, "shorten", "trimmed"))],
)
def test_a_step_that_moves_a_value_to_an_unsent_field_is_not_blamed(path, written_by, blamed):
    def note(node):
        return {"summary": "Their order is 1042."} if node == written_by else {}

    def chat(state):
        return {"messages": [Model().invoke(state["messages"])], **note("chat")}

    def shorten(state):
        removed = [RemoveMessage(message.id) for message in state["messages"][:-2]]
        return {"messages": removed, **note("shorten")} if removed else {}

    graph = StateGraph(WithSummary).add_sequence([chat, shorten]).add_edge(START, "chat")
    with SqliteSaver.from_conn_string(str(path)) as saver:
        recorded = graph.compile(saver).with_config(callbacks=[CallRecorder(path)])
        say(recorded, "order 1042", *CHAT)
    assert [fields(row, "turn node reason") for row in rows("audit", path)] == [blamed]


def test_a_nested_agent_loses_a_value_once(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        say(chain(saver, inner=agent(None, keep_three)), "order 1042", *CHAT)
    (row,) = rows("audit", path)
    assert fields(row, "turn node") == (3, "keep_three.before_model")
    assert row["subgraph"].startswith("inner:")


def test_an_unreadable_step_is_blamed_on_nobody(path):
    write_file(path, "order 1042", *CHAT, middleware=[keep_three])
    (row,) = rows("audit", path)
    alter(path, "UPDATE checkpoints SET type = 'pickle' WHERE checkpoint_id = ?", row["checkpoint"])
    assert [fields(row, "node reason") for row in rows("audit", path)] == [(None, "unknown")]
    assert "unreadable" in run("audit", path).stdout


def test_it_fails_in_ci_only_when_asked_to(path):
    write_file(path, *CHAT, middleware=[keep_three], thread="talk")
    assert run("audit", path, "--fail-on-loss").exit_code == 0
    write_file(path, "order 1042", *CHAT, middleware=[keep_three])
    assert run("audit", path).exit_code == 0
    failed = run("audit", path, "--fail-on-loss", "--json")
    assert (failed.exit_code, json.loads(failed.stdout)["values"]) == (1, ["1042"])
    assert run("audit", path, "--fail-on-loss", "--thread", "talk").exit_code == 0


def test_compare_takes_a_database(path):
    write_file(path, "order 1042", *CHAT, middleware=[keep_three])
    found = rows(
        "compare", path, "--policy", "none", "--policy", "trim:messages=2", "--watch", "1042"
    )
    assert [row["watched_kept"] for row in found] == [1, 0]
