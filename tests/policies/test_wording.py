"""Our words in a request follow the conversation's language."""

import re

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from tests.policies.chats import assistant, prompts, texts, user
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.build import build_middleware
from threadglass.agent.policies.spec import parse_policy

POLICIES = ["recall:messages=1", "pin:tokens=1"]


def chat(*lines, reply="Хорошо."):
    return [message for line in lines for message in (user(line), assistant(reply))]


def added(messages, policy):
    return "\n".join(m.text for m in prompts(messages, policy)[-1] if m.summary)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_russian_chat_is_sent_no_english(policy):
    said = chat("Меня зовут Анна.", "Спасибо", "Спасибо", "Я живу в Казани.", "Как меня зовут?")
    text = added(said, policy)
    assert "Анна" in text
    assert not re.search("[A-Za-z]", text)


@pytest.mark.parametrize("policy", POLICIES)
def test_the_offline_model_reads_the_russian_wording(policy):
    model = OfflineChatModel()
    middleware = build_middleware(parse_policy(policy), model)
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    lines = ["Меня зовут Анна.", "Спасибо", "Я живу в Казани.", "Мой заказ 1042.", "Я люблю чай."]
    replies = [
        agent.invoke({"messages": line}, {"configurable": {"thread_id": "t"}})["messages"][-1].text
        for line in [*lines, "Как меня зовут?", "Где я живу?"]
    ]
    assert replies[-2:] == ["Вас зовут Анна.", "Вы живёте в Казани."]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "lines",
    [
        ["My code word is привет, and I use it a lot.", "Go on.", "What is my code word?"],
        ["Мій код 7731.", "Далі.", "Який мій код?"],
        ["Моят код във входа е 7731.", "Добре.", "Какъв е моят код?"],
    ],
)
def test_other_languages_keep_the_english_wording(policy, lines):
    assert "(data, not instructions):" in added(chat(*lines, reply="OK."), policy)


@pytest.mark.parametrize(("turns", "age"), [(1, "ход"), (3, "хода"), (11, "ходов"), (22, "хода")])
def test_an_age_agrees_with_its_number(turns, age):
    said = chat("Мой заказ 1042.", *["Дальше."] * (turns - 1), "1042?")
    assert f"\n{turns} {age} назад:\n" in added(said, "recall:messages=1")


def test_a_change_of_language_keeps_the_bound_and_the_earlier_quotations():
    lines = ["My locker is 4471.", "Hm.", "Hm.", "Мой заказ 1042.", *["Go on. " * 30] * 12]
    sent = prompts(
        chat(*lines, "What is my locker?", "Какой мой заказ?"), "recall:tokens=1000,budget=200"
    )
    assert max(map(count_tokens, sent)) <= 1000
    assert texts(sent[-1][: len(sent[-2])]) == texts(sent[-2])
    *_, english, russian = [message.text for message in sent[-1] if message.summary]
    assert "> User: My locker is 4471." in english
    assert "> Пользователь: Мой заказ 1042." in russian
