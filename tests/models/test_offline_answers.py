from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from threadglass.agent.demo.agent import SYSTEM_PROMPT
from threadglass.agent.demo.tools import DEMO_TOOLS
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.offline.wording import is_unanswered

LINES = Path(__file__).with_name("phrasings.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.split(" => ") for line in LINES if line and not line.startswith("#")]
MODEL = OfflineChatModel().bind_tools(DEMO_TOOLS)
TOOLS = {tool.name: tool for tool in DEMO_TOOLS}


def converse(*texts):
    history = [SystemMessage(SYSTEM_PROMPT)]
    for text in texts:
        history.append(HumanMessage(text))
        while (reply := MODEL.invoke(history)).tool_calls:
            history += [reply, *(TOOLS[call["name"]].invoke(call) for call in reply.tool_calls)]
        history.append(reply)
    return history


def note(text, source):
    return HumanMessage(text, additional_kwargs={"lc_source": source})


@pytest.mark.parametrize(("said", "expected"), CASES)
def test_phrasing(said, expected):
    reply = converse(*said.split(" | "))[-1].text
    if expected == "?":
        assert "don't know" in reply or "не знаю" in reply
    elif expected.startswith("~"):
        assert expected[1:] in reply
    else:
        assert reply == expected


@pytest.mark.parametrize(
    ("source", "question", "expected"),
    [
        (SystemMessage("Be brief. The user's name is Anna."), "Who am I?", "Your name is Anna."),
        (SystemMessage("Your name is Max."), "What is my name?", "don't know"),
        (SystemMessage("Your name is Max."), "What is your name?", "My name is Max."),
        (SystemMessage("The shop opens at 9."), "When does the shop open?", "opens at 9"),
        (AIMessage("Your name is Anna."), "What is my name?", "Your name is Anna."),
        (AIMessage("Вы живёте в Казани."), "Где я живу?", "Вы живёте в Казани."),
        (AIMessage("I'm Max."), "What is my name?", "don't know"),
        (AIMessage("I don't know your order number."), "What is my order number?", "don't know"),
        (ToolMessage('{"gate": "B7", "seat": "4A"}', tool_call_id="a"), "Which gate?", "Gate: B7."),
        (ToolMessage("The door code is 88.", tool_call_id="a"), "What's the door code?", "88"),
    ],
)
def test_sources(source, question, expected):
    assert expected in MODEL.invoke([source, HumanMessage(question)]).text


@pytest.mark.parametrize(
    "prose",
    [
        "## SUMMARY\n- The user's name is **Anna**.\n- The user lives in Kazan.\n- Order: 1042",
        "The user, Anna, lives in Kazan and asked about order #1042.",
        "The user introduced herself as Anna. She lives in Kazan. Her order number is 1042.",
        "Name: Anna\nAnna lives in Kazan. Anna's order is 1042.",
        "Пользователя зовут Anna, она живёт в Kazan. Номер заказа — 1042.",
    ],
)
def test_an_llms_summary(prose):
    summary = note(f"Here is a summary of the conversation to date:\n\n{prose}", "summarization")
    for question, value in [
        ("What is my name?", "Anna"),
        ("Where do I live?", "Kazan"),
        ("What is my order number?", "1042"),
    ]:
        assert value in MODEL.invoke([summary, HumanMessage(question)]).text


@pytest.mark.parametrize(
    "rule", [SYSTEM_PROMPT, "Always greet the user.", "Отвечай кратко, на языке пользователя."]
)
def test_a_system_prompts_facts_are_known_and_its_instructions_are_not(rule):
    system = SystemMessage(f"{rule} The user lives in Kazan.")
    assert MODEL.invoke([system, "What do you know about me?"]).text == "You live in Kazan."
    assert MODEL.invoke([system, "Где я живу?"]).text.startswith("В системном промпте сказано")
    assert "don't know" in MODEL.invoke([system, "What did we talk about?"]).text


def test_the_first_message_is_the_first_that_was_sent():
    history = converse("I'm Anna", "I like tea", "I live in Rome")
    summary = note("Here is a summary of the conversation to date:\n\nI'm Anna.", "summarization")
    for prompt in (history[3:], [summary, *history[3:]]):
        reply = MODEL.invoke([*prompt, "What was my first message?"])
        assert reply.text == "The first one that I can see: “I like tea”."
    assert "Anna" in MODEL.invoke([summary, "Summarize our conversation"]).text
    assert "Anna" not in MODEL.invoke([*history[3:], "Summarize our conversation"]).text


def test_a_quote_that_outlives_its_message_is_still_the_users():
    quote = converse("My name is Anna. I like “Dune”.", "What did I just say?")[-1]
    assert MODEL.invoke([quote, "Who am I?"]).text == "Your name is Anna."


def test_a_long_message_is_quoted_in_part():
    assert len(converse("The river bends. " * 500, "What did I just say?")[-1].text) < 250


def rounds(history):
    calls = (getattr(message, "tool_calls", None) for message in history)
    return [[value for call in made for value in call["args"].values()] for made in calls if made]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Where are orders 1, 2, 3, 4 and 5?", [["1", "2", "3", "4", "5"]]),
        ("Check orders 1, 2 and 3 one by one", [["1"], ["2"], ["3"]]),
        ("Проверь заказы 11, 12 и 13 по очереди.", [["11"], ["12"], ["13"]]),
        ("Где заказ №5 и заказ №6?", [["5", "6"]]),
        ("Show me the kitchen section of the catalog", [["kitchen"]]),
        ("каталог", [["all"]]),
        ("My order is 1042. What is my order number?", []),
        ("My order 1042 arrived yesterday.", []),
        ("Where is my order?", []),
    ],
)
def test_tool_calls(text, expected):
    assert rounds(converse(text)) == expected


def test_call_ids_are_repeatable_and_unique():
    def ids():
        history = converse(*["Where are orders 1 and 2?"] * 3)
        return [message.tool_call_id for message in history if message.type == "tool"]

    assert ids() == ids()
    assert len(set(ids())) == 6


@pytest.mark.parametrize("text", ["Where is order 7?", "Show the catalog"])
def test_a_cleared_result_is_not_fetched_again(text):
    history = converse(text)[:-1]
    history[-1].content = "[cleared]"
    reply = MODEL.invoke(history)
    assert not reply.tool_calls
    assert "don't know" in reply.text


def test_without_tools_it_still_knows_which_order_is_meant():
    reply = OfflineChatModel().invoke(["Мой заказ 1042", "А когда он приедет?"])
    assert reply.text == "Я не знаю, что с заказом 1042."


@pytest.mark.parametrize(
    ("told", "asked", "answer"),
    [
        ("My email is bo@****.com.", "What is my email?", "Your email is bo@****.com."),
        ("I live in St. Petersburg.", "Where do I live?", "You live in St. Petersburg."),
        ("i live in st. louis. i like tea", "where do i live", "You live in st. louis."),
        ("I live on Main St. My dog is Rex.", "Where do I live?", "You live on Main St."),
        ("Я живу в г. Тверь, ул. Мира, кв. 7.", "Где я живу?", "в г. Тверь, ул. Мира, кв. 7."),
        ("Мой любимый поэт — А. С. Пушкин.", "Кто мой любимый поэт?", "— А. С. Пушкин."),
        ("My name is Dr. Jo F. Lee.", "What is my name?", "Your name is Dr. Jo F. Lee."),
        ("Меня зовут Иванов И. И.", "Как меня зовут?", "Вас зовут Иванов И. И."),
        ("My height is 1.85 m. I like tea.", "What is my height?", "Your height is 1.85 m."),
        ("My flight is at 5 p.m. on Jan. 5.", "When is my flight?", "at 5 p.m. on Jan. 5."),
        pytest.param(f"My motto is {'go on ' * 900}.", "My motto?", "go on " * 899 + "go on."),
    ],
    ids=lambda text: text[:20],
)
def test_a_sentence_comes_back_whole(told, asked, answer):
    assert converse(told, asked)[-1].text.endswith(answer)


@pytest.mark.parametrize(
    ("lines", "unanswered"),
    [
        (["What is my name?"], True),
        (["Как меня зовут?"], True),
        (["Что ты обо мне знаешь?"], True),
        (["Where is my order?"], True),
        (["Где мой заказ?"], True),
        (["What did I just say?"], True),
        (["Меня зовут Анна.", "Как меня зовут и где я живу?"], True),
        (["My name is Anna.", "What is my name?"], False),
        (["I don't know Rome.", "What did I just say?"], False),
        (["Я не знаю Рим.", "Что я только что сказал?"], False),
        (["Hello"], False),
    ],
)
def test_a_reply_of_not_knowing_is_told_by_its_text(lines, unanswered):
    assert is_unanswered(converse(*lines)[-1].text) is unanswered
