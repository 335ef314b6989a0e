from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage

from tests.compare.test_compare import run
from tests.policies.chats import assistant, calls, chats, lookup, prompts, small_talk, texts, user
from threadglass.agent.analysis.cost import PromptCache
from threadglass.agent.analysis.validity import violations
from threadglass.agent.compare.budget import settings_within
from threadglass.agent.compare.choice import sweep
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.middleware.pin.middleware import PinFactsMiddleware
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.middleware.trim import TrimMiddleware
from threadglass.agent.policies.rule import spec_of
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem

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


@settings(max_examples=25)
@given(chats, st.integers(1, 150), st.integers(0, 150))
def test_in_steps_a_call_extends_the_last_or_is_cut_as_by_the_lower_limit(chat, keep, slack):
    stepped = prompts(chat, f"trim:tokens={keep + slack},keep_tokens={keep}")
    lower = prompts(chat, f"trim:tokens={keep}")
    stored, seen = [], 0
    for sent, cut, whole in zip(stepped, lower, prompts(chat, "none"), strict=True):
        uncut = [*stored, *whole[seen:]]
        assert sent == (uncut if count_tokens(uncut) <= keep + slack else cut)
        stored, seen = sent, len(whole)


def test_in_steps_few_calls_change_how_the_request_starts():
    def cuts(spec):
        return sum(a[0] != b[0] for a, b in pairwise(prompts(small_talk(60), spec)))

    assert 0 < cuts("trim:tokens=800,keep_tokens=400") < cuts("trim:tokens=800") / 4


def test_trimming_in_steps_bills_at_most_two_fifths_on_long_chats(shared_data, vocabulary):
    long_chats = read_transcript((shared_data / "long-chats.jsonl").read_bytes()).conversations
    unasked = [replace(chat, probes=()) for chat in long_chats]
    (score,) = run(unasked, "trim:tokens=2000,keep_tokens=1000")
    assert (score.invalid, score.failed) == (0, 0)
    assert score.largest_call <= 2000
    assert score.ratio_under(PromptCache("last-message")) <= 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_tokens": 1000}, "needs tokens"),
        ({"tokens": 999, "keep_tokens": 1000}, "needs tokens"),
        ({"messages": 6, "tokens": 2000, "keep_tokens": 1000}, "cuts? at every turn"),
        ({"tokens": 2000, "keep_tokens": 0}, "from 1"),
    ],
)
def test_the_class_and_the_spec_refuse_the_same_options(options, message):
    with pytest.raises(ValueError, match=message):
        TrimMiddleware(**options)
    with pytest.raises(Problem, match=message):
        parse_policy(spec_of("trim", options))


def test_a_sweep_and_a_budget_scale_both_numbers():
    policy = parse_policy("trim:tokens=2000,keep_tokens=500")
    assert str(sweep(policy)[0]) == "trim:tokens=500,keep_tokens=125"
    assert str(next(settings_within(policy, 400))) == "trim:tokens=400,keep_tokens=100"
    for variant in [
        *sweep(parse_policy("trim:tokens=2,keep_tokens=1")),
        *settings_within(policy, 3),
    ]:
        assert parse_policy(str(variant)) == variant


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
