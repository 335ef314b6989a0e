import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from tests.middleware.agents import FILLER, PICTURE, Chat, assert_paired, tool_round, turns
from threadglass_middleware import PinFactsMiddleware, RecallMiddleware, TrimMiddleware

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
