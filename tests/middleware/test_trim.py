import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool

from tests.middleware.agents import FILLER, PICTURE, Chat, asking, assert_paired, tool_round, turns
from threadglass_middleware import (
    PinFactsMiddleware,
    RecallMiddleware,
    TrimMiddleware,
    count_tokens,
)

DOCUMENT = "clause " * 900
MEMORIES = [TrimMiddleware(tokens=500), RecallMiddleware(tokens=500), PinFactsMiddleware(tokens=50)]


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("kind", [HumanMessage, SystemMessage])
def test_a_document_stays_with_the_question_that_came_with_it(memory, kind):
    chat = Chat(memory)
    assert DOCUMENT in chat.say(*FILLER[:3], [kind(DOCUMENT), HumanMessage("Summarize the above.")])
    if kind is HumanMessage or not isinstance(memory, PinFactsMiddleware):
        assert DOCUMENT not in chat.say("Thanks.")


@pytest.mark.parametrize(("added", "rounds"), [([PICTURE], 5), ("The page says no.", 2)])
def test_a_users_message_that_a_tool_added_starts_no_turn(added, rounds):
    turn = [HumanMessage("Book seat 14C.")]
    for _ in range(rounds):
        turn += [*tool_round(DOCUMENT), HumanMessage(added)]
    chat = Chat(TrimMiddleware(tokens=500))
    chat.say([*turns(*FILLER[:3]), *turn])
    assert [message.content for message in chat.model.calls[-1]] == [m.content for m in turn]


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("result", ["Sent.", "Returning structured response: ok=True"])
def test_turns_that_end_on_a_tool_are_still_shortened(memory, result):
    history = [m for line in FILLER * 3 for m in (HumanMessage(line), *tool_round(result))]
    chat = Chat(memory)
    chat.say([*history, HumanMessage("Go on.")])
    assert_paired(chat.model.calls[-1])
    assert len(chat.model.calls[-1]) < 80


def test_an_input_that_failed_for_its_size_does_not_fail_the_next():
    chat = Chat(TrimMiddleware(tokens=500))
    chat.model.replies = [AIMessage("Hi."), OverflowError()]
    with pytest.raises(OverflowError):
        chat.say("Hello.", DOCUMENT)
    assert chat.say("Never mind.") == "Never mind."


@pytest.mark.parametrize("memory", [*MEMORIES, RecallMiddleware(messages=6)])
def test_a_photo_after_a_tool_that_ends_its_turn_starts_the_next(memory):
    @tool(return_direct=True)
    def reply():
        """Answer the user directly."""
        return "Send another."

    chat = Chat(memory, tools=[reply])
    chat.model.replies = [asking("reply") for _ in range(60)]
    chat.say(*([HumanMessage([{"type": "text", "text": line}, PICTURE])] for line in FILLER))
    assert len(chat.model.calls[-1]) < 80
    assert FILLER[0] not in [message.text for message in chat.model.calls[-1]]


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_group_chat_in_which_the_agent_is_silent_is_shortened(memory):
    said = [HumanMessage(line, name=f"user{n % 3}") for n, line in enumerate(FILLER * 5)]
    chat = Chat(memory)
    chat.say(said)
    assert count_tokens(chat.model.calls[-1]) < 1200
    assert chat.model.calls[-1][-1].text == said[-1].text


@pytest.mark.parametrize("memory", MEMORIES[1:])
def test_two_speakers_answer_a_whole_reply(memory):
    offer = AIMessage("1. Rome\n2. Oslo")
    said = [HumanMessage("The second.", name="Ann"), HumanMessage("Agreed.", name="Bob")]
    assert offer in memory.shorten([*turns(*FILLER), HumanMessage("Where to?"), offer, *said])
