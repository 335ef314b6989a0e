from dataclasses import replace

import pytest
from langchain.agents.middleware import before_model, wrap_model_call, wrap_tool_call

from tests.policies.chats import assistant, calls, lookup, prompts, system, texts, user
from threadglass.agent.compare.player import Player, Probing, script_of
from threadglass.agent.middleware.values import Message, ToolCall
from threadglass.agent.problems import Problem

ASK, DONE = user("Find it."), assistant()
CALL, RESULT = calls(("find", {}, "found"))
BOTH, FIRST, SECOND = calls(("find", {"n": 1}, "a"), ("find", {"n": 2}, "b"))
GARBLED = Message("", "assistant", "", (ToolCall(RESULT.tool_call_id, "find", '{"n": '),))

RECORDINGS = {
    "assistant first": [assistant("Hello."), ASK, DONE],
    "runs of one role": [ASK, ASK, DONE, DONE, ASK, DONE],
    "reused ids": [ASK, CALL, RESULT, CALL, replace(RESULT, text="again"), DONE],
    "one id at once": [
        ASK,
        *calls(*[("f", {"n": n}, f"r{n}") for n in range(12)], call_id="x"),
        DONE,
    ],
    "results out of order": [ASK, BOTH, SECOND, FIRST, DONE],
    "one result missing": [ASK, BOTH, FIRST, DONE],
    "no result": [ASK, CALL, DONE],
    "interrupted": [ASK, CALL, RESULT, user("Wait."), DONE],
    "result without a call": [ASK, DONE, RESULT, DONE],
    "system messages": [system("Be kind."), ASK, DONE, system("Be brief."), ASK, DONE],
    "garbled arguments": [ASK, GARBLED, RESULT, DONE],
    "ends on a user": [ASK, DONE, ASK],
    "ends on results": [ASK, BOTH, FIRST, SECOND],
    "no reply": [ASK],
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_with_no_policy_each_call_is_sent_exactly_what_came_before_it(name):
    recorded = RECORDINGS[name]
    sent = [[replace(m, id="") for m in prompt] for prompt in prompts(recorded, "none")]
    assert sent == [recorded[:at] for at, m in enumerate(recorded) if m.role == "assistant"]


def test_middleware_can_edit_tool_results():
    @wrap_tool_call
    def shorten(request, handler):
        result = handler(request)
        return result.model_copy(update={"content": result.text[:3]})

    assert texts(prompts(lookup("find", {}, "abcdef"), [shorten])[-1])[-1] == "abc"


def test_middleware_that_skips_or_adds_a_call_is_a_failure():
    @before_model(can_jump_to=["end"])
    def stop(state, runtime):
        return {"jump_to": "end"}

    @wrap_model_call
    def twice(request, handler):
        handler(request)
        return handler(request)

    with pytest.raises(Problem, match="ended a turn"):
        prompts([ASK, DONE], [stop])
    with pytest.raises(Problem, match="no answer"):
        prompts([ASK, DONE], [twice])


def test_each_conversation_and_each_probe_has_a_store_of_its_own():
    @wrap_model_call
    def count(request, handler):
        store, namespace = request.runtime.store, (request.runtime.context.user_id,)
        counts.append(len(store.search(namespace)))
        store.put(namespace, str(len(counts)), {})
        return handler(request)

    counts = []
    player, script = Player([count], checkpoints=False), script_of([ASK, DONE, ASK, DONE])
    player.play(script, lambda _sent: None)
    player.play(script, lambda _sent: None, probing=Probing(["A?", "B?"], lambda *_: None))
    assert counts == [0, 1, 0, 1, 2, 2]
