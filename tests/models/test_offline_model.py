import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from tests.models.test_offline_answers import CASES
from threadglass.agent.demo.tools import DEMO_TOOLS, order_status
from threadglass.agent.middleware.pin.middleware import PinFactsMiddleware
from threadglass.agent.middleware.tokens import count_tokens, text_tokens
from threadglass.agent.models.offline.model import OfflineChatModel

MODEL = OfflineChatModel()
FILLERS = {
    "novel": lambda n: "Call me Ishmael. The river bends twice before the old mill. ",
    "first person": lambda n: f"I counted {n} boxes. My shelf {n} is row {n * 7}. I am Sorting. ",
    "profile-like": lambda n: f"I work on ticket {n}. I love track {n}. My friend Z{n} is {n}. ",
    "orders": lambda n: f"I packed order {5000 + n} for Bay {n}. ",
    "russian": lambda n: f"Я прочитала {n} страниц. Мой отчёт номер {n} готов. Это Важно. ",
}


def chat(*middleware):
    agent = create_agent(MODEL, DEMO_TOOLS, middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "anna"}}
    return lambda text: agent.invoke({"messages": text}, config, durability="exit")["messages"]


def summarizer(trigger, keep=10):
    return SummarizationMiddleware(
        MODEL,
        trigger=trigger,
        keep=("messages", keep),
        token_counter=count_tokens,
        trim_tokens_to_summarize=None,
    )


def filler(kind, tokens, start=0):
    repeats = tokens // text_tokens(FILLERS[kind](100)) + 1
    return "".join(FILLERS[kind](start + n) for n in range(repeats))


def summary_of(history):
    assert history[0].additional_kwargs["lc_source"] == "summarization"
    return history[0].text.partition("\n\n")[2]


def test_it_has_no_memory_of_its_own():
    MODEL.invoke("My name is Anna.")
    assert "don't know" in MODEL.invoke("What is my name?").text


@pytest.mark.parametrize("text", ["I'm Anna and I live in Rome. Who am I?", "Check orders 1 and 2"])
def test_streaming_gives_the_same_reply(text):
    model = MODEL.bind_tools(DEMO_TOOLS)
    first, *rest = model.stream(text)
    streamed, whole = sum(rest, first), model.invoke(text)
    assert (streamed.text, streamed.tool_calls) == (whole.text, whole.tool_calls)
    assert rest or whole.tool_calls
    assert streamed.response_metadata["finish_reason"] == "stop"
    assert streamed.usage_metadata is None


def test_it_fails_only_past_its_window():
    prompt = [HumanMessage("My name is Anna.")]
    size = count_tokens(prompt)
    assert OfflineChatModel(size).invoke(prompt).text
    with pytest.raises(ContextOverflowError, match=f"{size - 1} tokens.*{size} tokens"):
        OfflineChatModel(size - 1).invoke(prompt)


def test_it_accepts_a_history_that_providers_reject():
    assert MODEL.invoke([ToolMessage("{}", tool_call_id="orphan"), HumanMessage("Hi")]).text


@pytest.mark.parametrize(
    "text",
    ["", "???", "<|endoftext|>", "\0\ud800", "🙂 你好", " " * 10**6, "a" * 10**5, "and, " * 10**4],
    ids=range(8),
)
def test_odd_input_gets_a_reply(text):
    assert MODEL.invoke([HumanMessage(text), HumanMessage(f"{text} what is it?")]).text


WORDS = sorted({word for said, _ in CASES for word in said.split()})


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join), min_size=1, max_size=4))
def test_any_word_salad_gets_a_reply_and_a_summary(texts):
    say = chat(summarizer(("messages", 3), keep=1))
    for text in texts:
        assert say(text)[-1].text


def test_a_summary_is_the_users_facts_in_their_words():
    say = chat(summarizer(("messages", 11), keep=1))
    for text in ["Привет! Меня зовут Анна, мой заказ 1042", "Где он?", "Я из Омска", "Я из Уфы"]:
        say(text)
    history = say("Как меня зовут?")
    assert summary_of(history) == (
        "Меня зовут Анна. Мой заказ 1042. Я из Уфы.\n"
        "order_id=1042 status=packed arrives_in_days=3 carrier=DPD"
    )
    assert history[-1].text == "Вас зовут Анна."


@pytest.mark.parametrize("kind", FILLERS)
def test_the_name_survives_a_paste(kind):
    say = chat(summarizer(("tokens", 4000)))
    for text in ["My name is Anna.", filler(kind, 6000), *(f"Note {n}." for n in range(12))]:
        say(text)
    history = say("What is my name?")
    assert history[-1].text == "Your name is Anna."
    assert text_tokens(summary_of(history)) <= 200


@pytest.mark.parametrize(
    ("kind", "trigger"), [("first person", 8000), *((kind, 2000) for kind in FILLERS)]
)
def test_facts_survive_sixty_long_turns(kind, trigger):
    say = chat(summarizer(("tokens", trigger)))
    say("My name is Anna, my order is 1042 and I live in Kazan.")
    for turn in range(60):
        history = say(filler(kind, 200, start=turn * 20))
    summary = summary_of(history)
    assert all(fact in summary for fact in ("Anna", "1042", "Kazan"))
    assert text_tokens(summary) <= 200
    assert say("What is my name?")[-1].text == "Your name is Anna."


@pytest.mark.parametrize("policy", ["pin", "summarize"])
def test_it_reads_what_a_policy_wrote(policy):
    pin = PinFactsMiddleware(tokens=1)
    say = chat(pin if policy == "pin" else summarizer(("messages", 4), 2))
    say("My name is Anna. I have a cat. Her name is Murka. I live in Kazan.")
    say("Where is order 1042?")
    assert "DPD" in say("Which carrier?")[-1].text
    assert say("What is my name?")[-1].text == "Your name is Anna."
    assert "Murka" in say("What is my cat's name?")[-1].text
    assert say("Where do I live?")[-1].text == "You live in Kazan."
    history = say("When will it arrive?")
    assert "Order 1042" in history[-1].text
    assert pin.shorten(history)[0].additional_kwargs["lc_source"].startswith(policy[:6])


def test_it_reads_a_table_in_pins_note():
    say = chat(PinFactsMiddleware(tokens=1))
    say(f"Where are orders {', '.join(map(str, range(101, 111)))}?")
    carrier = json.loads(order_status.invoke({"order_id": "104"}))["carrier"]
    assert carrier in say("Which carrier has 104?")[-1].text
