"""Rules that hold for any history. Each history is made from a seed."""

import copy
import random
import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.middleware.agents import PICTURE, Chat, assert_paired, is_added, text
from threadglass_middleware import PinFactsMiddleware, RecallMiddleware, count_tokens, selector
from threadglass_middleware.pin import middleware as pin
from threadglass_middleware.recall import quoting, search

SEEDS = range(40)
TOPICS = ["dog", "order", "flight", "заказ", "locker", "actually", "my", "seat"]


def history(pick, turns):
    """Every value that a model may read is `v<number>`, and every other is `private`."""

    def words(*sizes):
        said = (
            f"{pick.choice(TOPICS)} v{pick.randrange(10**6)}." for _ in range(pick.choice(sizes))
        )
        return " ".join(said) + pick.choice(["", "", " What is my order?"])

    messages = [SystemMessage(words(2, 90))] * pick.randrange(2)
    for turn in range(turns):
        name = pick.choice([None, "Ann", "Bob"])
        for _ in range(pick.choice([1, 1, 1, 2])):
            content = words(1, 1, 3, 70)
            if pick.random() < 0.05:
                content = [{"type": "text", "text": content}, PICTURE]
            messages.append(HumanMessage(content, name=name, additional_kwargs={"note": "private"}))
        for step in range(pick.choice([0, 0, 0, 1, 2, 9])):
            ids = [f"c{turn}-{step}-{n}" for n in range(pick.choice([1, 1, 3]))]
            calls = [{"name": "find", "args": {"about": words(1, 5)}, "id": id_} for id_ in ids]
            messages.append(AIMessage(pick.choice(["", words(2)]), tool_calls=calls))
            for id_ in ids:
                messages.append(ToolMessage(words(1, 8, 120), tool_call_id=id_, artifact="private"))
        thought = {"type": "reasoning", "reasoning": "private"}
        reply = words(1, 3, 60)
        content = pick.choice([reply, [thought, {"type": "text", "text": reply}]])
        messages.append(AIMessage(content, response_metadata={"cost": "private"}))
    return messages


def requests(messages):
    return [messages[:at] for at, message in enumerate(messages) if message.type == "ai"]


def any_memory(pick):
    tokens, budget = pick.choice([40, 200, 600, 2000]), pick.choice([30, 200, 1500])
    return pick.choice(
        [
            RecallMiddleware(tokens=tokens, budget=budget),
            RecallMiddleware(messages=pick.randint(1, 12), budget=budget),
            RecallMiddleware(tokens=tokens, messages=pick.randint(1, 12)),
            PinFactsMiddleware(tokens=tokens, budget=budget),
        ]
    )


def forget_caches():
    for cache in (selector._known, search.block_cache, quoting.choice_cache, pin.note_cache):
        cache.clear()


def values(messages):
    said = (f"{message.text} {getattr(message, 'tool_calls', '')}" for message in messages)
    return set(re.findall(r"\bv\d+", " ".join(said)))


def needed(request):
    """The current input, and the newest tool round."""
    start = max(at for at, message in enumerate(request) if message.type == "human")
    end = start + 1
    while start and request[start - 1].type == "human":
        start -= 1
    last_call = max([at for at, m in enumerate(request) if m.type == "ai" and at > start] or [None])
    return [*request[start:end], *(request[last_call:] if last_call else ())]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_request_is_valid_and_has_only_what_the_model_would_have_been_sent(seed):
    pick = random.Random(seed)
    memory, messages = any_memory(pick), history(pick, 10)
    untouched = copy.deepcopy(messages)
    for request in requests(messages):
        sent = memory.shorten(request)
        assert_paired(sent)
        assert values(sent) <= values(request)
        assert "private" not in str([message for message in sent if is_added(message)])
        assert all(message in sent for message in needed(request))
        assert sent[-1] == request[-1]
    assert messages == untouched


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cache_changes_a_result(seed):
    pick = random.Random(seed)
    memory, messages = any_memory(pick), history(pick, 14)
    cases = []
    for _ in range(8):
        # Edits, deletions and forks, between which other settings use the same caches.
        edited = list(pick.choice(requests(messages)))
        at = pick.choice([at for at, message in enumerate(edited) if message.type == "human"])
        change = pick.choice([{}, {"content": f"dog v{pick.random()}"}, {"name": "Eve"}])
        edited[at] = edited[at].model_copy(update=change)
        cases += [(pick.choice([memory, memory, any_memory(pick)]), edited), (memory, edited[at:])]
    for request in requests(messages):
        memory.shorten(request)
    warm = [settings.shorten(request) for settings, request in cases]
    for (settings, request), sent in zip(cases, warm, strict=True):
        forget_caches()
        assert settings.shorten(copy.deepcopy(request)) == sent


@pytest.mark.parametrize("seed", SEEDS)
def test_recall_passes_its_limit_only_for_the_current_input_and_the_newest_round(seed):
    pick = random.Random(seed)
    limit, budget = pick.choice([1, 40, 200, 600, 2000]), pick.choice([30, 200, 1500])
    memory = RecallMiddleware(tokens=limit, budget=budget, messages=pick.choice([None, None, 9]))
    for request in requests(history(pick, 14)):
        sent = [message for message in memory.shorten(request) if message.type != "system"]
        assert count_tokens(sent) <= limit or sent == needed(request)
        assert all(count_tokens([message]) <= budget for message in sent if is_added(message))
        assert sent[0].type == "human"


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_an_agent_sends_what_shorten_gives_and_stores_what_it_was_given(seed):
    pick = random.Random(seed)
    memory, request = any_memory(pick), requests(history(pick, 8))[-1]
    chat = Chat(memory)
    assert chat.say(copy.deepcopy(request)) == text(memory.shorten(request))
    assert text(chat.stored()[:-1]) == text(request)
    assert set(chat.agent.get_state({"configurable": {"thread_id": "anna"}}).values) == {"messages"}
