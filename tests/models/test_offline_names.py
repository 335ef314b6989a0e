"""A name that is only guessed never replaces one that was stated."""

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from tests.models.test_offline_answers import converse
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.build import build_middleware
from threadglass.agent.policies.spec import parse_policy

ENGLISH = ("My name is Vera.", "What's my name?", "Your name is Vera.")
RUSSIAN = ("Меня зовут Вера.", "Как меня зовут?", "Вас зовут Вера.")
GUESSES = [
    (*ENGLISH, "Hi, I'm vegetarian"),
    (*ENGLISH, "I'm Vegetarian"),
    (*ENGLISH, "Sorry, I'm Ukrainian"),
    (*ENGLISH, "Hello, this is urgent"),
    (*ENGLISH, "Cold here"),
    (*RUSSIAN, "Привет, я вегетарианка"),
    (*RUSSIAN, "Здравствуйте, я врач"),
    (*RUSSIAN, "Я Маша"),
    (*RUSSIAN, "Привет, это срочно"),
]
POLICIES = ["none", "summarize:messages=4,keep=1", "pin:tokens=1", "recall:messages=2"]


def last_reply(*texts, policy="none", system=None):
    model = OfflineChatModel()
    middleware = build_middleware(parse_policy(policy), model)
    agent = create_agent(
        model, system_prompt=system, middleware=middleware, checkpointer=InMemorySaver()
    )
    for text in texts:
        state = agent.invoke({"messages": text}, {"configurable": {"thread_id": "t"}})
    return state["messages"][-1].text


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("stated", "question", "answer", "guess"), GUESSES)
def test_a_guess_leaves_a_stated_name_alone(stated, question, answer, guess, policy):
    assert last_reply(stated, guess, question, policy=policy) == answer
    assert last_reply(stated, guess, "2", "3", guess, question, policy=policy) == answer
    assert last_reply(guess, question, stated, "2", question, policy=policy) == answer


@pytest.mark.parametrize("padding", ["", "The shop opens at 9.\n" * 30])
@pytest.mark.parametrize(("stated", "question", "answer", "guess"), GUESSES)
def test_that_holds_for_a_system_prompt(stated, question, answer, guess, padding):
    assert last_reply(guess, question, system=padding + stated) == answer
    assert last_reply(question, system=f"{padding}{stated}\n{guess}") == answer
    assert last_reply(question, system=f"{padding}{guess}\n{stated}") == answer


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["My name is Vera", "I'm Vegetarian", "my name is maria", "What's my name?"], "Maria"),
        (["Меня зовут Вера", "Я Маша", "Меня зовут Маша", "Как меня зовут?"], "Маша"),
    ],
)
def test_a_later_stated_name_replaces_it(lines, name, policy):
    assert name in last_reply(*lines, policy=policy)


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["I'm Anna", "Hi, I'm vegetarian"], "Anna"),
        (["I'm Anna", "Who am I?", "I'm Maria"], "Maria"),
        (["hi, i'm vegetarian", "Who am I?", "I'm Anna"], "Anna"),
        (["Call me Vera", "I'm Vegetarian", "No, Vegan"], "Vera"),
        (["My name is Vera", "Call me Ver"], "Ver"),
    ],
)
def test_of_two_names_the_surer_wins_and_then_the_later(lines, name):
    assert converse(*lines, "What's my name?")[-1].text == f"Your name is {name}."


@pytest.mark.parametrize("policy", POLICIES[:3])
@pytest.mark.parametrize(
    ("line", "question", "answer"),
    [
        ("hi, i'm vegetarian", "what is my name?", "You said: “hi, i'm vegetarian”."),
        ("hi, i'm vegetarian", "am i vegetarian?", "You said: “hi, i'm vegetarian”."),
        ("hi, i'm anna", "What do you know about me?", "You said: “hi, i'm anna”."),
        ("hello, this is urgent", "Who am I?", "You said: “hello, this is urgent”."),
        ("Cold here", "Who am I?", "You said: “Cold here”."),
        ("привет, я вегетарианка", "как меня зовут?", "Вы говорили: «привет, я вегетарианка»."),
    ],
)
def test_a_guess_without_a_capital_is_only_quoted(line, question, answer, policy):
    assert last_reply(line, question, policy=policy) == answer
    # A summary starts each statement with a capital.
    later = last_reply(line, question, "Nice day", "Nice day", question, policy=policy)
    assert later.lower() == answer.lower()


def test_a_recalled_answer_that_quoted_a_guess_is_read_as_that_quote():
    lines = ["hi, i'm vegetarian", "am i vegetarian?", "2", "3", "am i vegetarian?"]
    assert last_reply(*lines, policy="recall:messages=2") == "You said: “hi, i'm vegetarian”."


def test_of_two_such_guesses_the_later_is_quoted():
    lines = ["hi, i'm vegetarian", "Who am I?", "hi, i'm anna", "Who am I?"]
    assert last_reply(*lines) == "You said: “hi, i'm anna”."


def test_what_is_no_name_is_still_a_fact():
    history = converse("My name is Vera", "Hi, I'm vegetarian", "What do you know about me?")
    assert history[-1].text == "Your name is Vera. You're vegetarian."


@pytest.mark.parametrize(
    ("system", "question", "answer"),
    [
        (
            "These are notes on the user.\nMy name is Vera.\nHi, I'm vegetarian",
            "What do you know about me?",
            "Your name is Vera. You're vegetarian.",
        ),
        (
            "Учитывай слова пользователя:\nМеня зовут Вера.\nЯ живу в Уфе.",
            "Что ты обо мне знаешь?",
            "Вас зовут Вера. Вы живёте в Уфе.",
        ),
    ],
)
def test_the_users_own_lines_in_a_system_prompt_are_about_the_user(system, question, answer):
    assert last_reply(question, system=system) == answer


def test_a_name_that_only_an_answer_still_holds_is_not_replaced():
    lines = ["My name is Vera", "Who am I?", "I'm Vegetarian", "Who am I?"]
    assert last_reply(*lines, policy="trim:messages=5") == "Your name is Vera."
