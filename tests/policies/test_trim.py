import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage

from tests.policies.chats import assistant, calls, chats, lookup, prompts, small_talk, texts, user
from threadglass.agent.analysis.validity import violations
from threadglass.agent.middleware.pin.middleware import PinFactsMiddleware
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.middleware.trim import TrimMiddleware

FIND = ("find", {}, "found")
LONG_TURNS = [
    [user("Do it."), *calls(FIND), *calls(FIND), *calls(FIND), assistant()],
    [user("Do it."), *calls(*[FIND] * 5), assistant()],
]


def shortened(middleware, chat):
    if isinstance(middleware, TrimMiddleware):
        return middleware.rewrite(chat) or chat
    return middleware.shorten(chat)


@pytest.mark.parametrize("turn", LONG_TURNS)
def test_a_turn_over_the_limit_stays_whole_and_crashes_the_naive_trimmer(turn):
    chat = small_talk(2) + turn
    assert texts(prompts(chat, "trim:messages=6")[-1]) == texts(turn[:-1])
    with pytest.raises(IndexError):
        prompts(chat, "naive-trim:messages=6")


def test_a_call_and_its_result_stay_or_go_together():
    chat = [*lookup(*FIND), user("Thanks."), assistant()]
    assert texts(prompts(chat, "trim:messages=3")[-1]) == ["Thanks."]
    assert len(prompts(chat, "trim:messages=5")[-1]) == 5


def test_a_question_over_the_token_limit_is_still_sent():
    question = user("word " * 500)
    sent = prompts([*small_talk(1), question, assistant()], "trim:tokens=50")[-1]
    assert texts(sent) == [question.text]


@pytest.mark.parametrize("spec", ["trim", "naive-trim"])
def test_plain_chat_keeps_its_newest_turns(spec):
    assert [len(sent) for sent in prompts(small_talk(5), spec)] == [1, 3, 5, 5, 5]


def test_a_limit_below_one_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        TrimMiddleware(tokens=0)


@settings(max_examples=25)
@given(chats, st.integers(1, 8), st.integers(1, 300))
def test_any_chat_stays_valid_and_passes_a_limit_only_for_its_current_turn(chat, size, tokens):
    trimmed = prompts(chat, f"trim:messages={size},tokens={tokens}")
    for sent, whole in zip(trimmed, prompts(chat, "none"), strict=True):
        assert not violations(sent)
        assert sent == whole[-len(sent) :]
        turns = sum(message.role == "user" for message in sent)
        assert turns == 1 or (turns and len(sent) <= size and count_tokens(sent) <= tokens)


@pytest.mark.parametrize(
    ("middleware", "most"), [(TrimMiddleware(), 5), (PinFactsMiddleware(tokens=100), 20)]
)
def test_a_user_message_with_some_other_source_starts_a_turn(middleware, most):
    labelled = {"additional_kwargs": {"lc_source": "web"}}
    chat = [m for n in range(50) for m in (HumanMessage(f"Line {n}.", **labelled), AIMessage("Ok"))]
    kept = shortened(middleware, chat[:-1])
    assert len(kept) <= most
    assert kept[-1].text == "Line 49."


def test_no_message_is_counted_twice(monkeypatch):
    counted = []
    monkeypatch.setattr(
        "threadglass.agent.middleware.tokens.message_tokens", lambda m: counted.append(m.text) or 10
    )
    chat = [m for n in range(2_000) for m in (HumanMessage(f"Q{n}"), AIMessage(f"A{n}"))]
    assert TrimMiddleware(tokens=20_000).rewrite(chat) == chat[-2_000:]
    assert len(counted) == len(set(counted))


@pytest.mark.parametrize(
    "middleware", [TrimMiddleware(tokens=2_000), PinFactsMiddleware(tokens=100)]
)
def test_an_attachment_pushes_nothing_out(middleware):
    sound = {"type": "media", "mime_type": "audio/mp3", "data": "aB3+" * 20_000}
    chat = [HumanMessage("My locker is 7731."), HumanMessage([sound]), HumanMessage("Which?")]
    assert shortened(middleware, chat) == chat
