from langchain_core.messages import AIMessage, HumanMessage

from tests.middleware.agents import FILLER, Chat, is_added, text, tool_round, turns
from threadglass_middleware import PinFactsMiddleware, count_tokens


def notes(history):
    sent = PinFactsMiddleware(tokens=1).shorten([*history, HumanMessage("And now?")])
    return text(filter(is_added, sent)).splitlines()


def test_with_no_options_a_long_chat_stays_bounded():
    chat = Chat(PinFactsMiddleware(), system_prompt="rule " * 1500)
    chat.model.replies = [AIMessage(f"Answer {n}. " + "word " * 100) for n in range(80)]
    chat.say(*(f"My locker {n} is on floor {n * 7}." for n in range(80)))
    assert max(count_tokens(sent[1:]) for sent in chat.model.calls) <= 2200


def test_equal_calls_and_equal_lines_keep_their_count():
    charge = [HumanMessage("Charge me again."), *tool_round("ok", "charge", amount=50)]
    ping = [*tool_round("", "ping"), AIMessage("Done.")]
    history = [message for _ in range(12) for message in (*charge, *ping)]
    kept = text(
        PinFactsMiddleware(tokens=400).shorten([*history, *turns("word " * 400), *charge[:1]])
    )
    assert "Charge me again." in kept
    assert notes(history[:6] * 12)[1:] == [
        "User: Charge me again. [12 times]",
        "charge(amount=50): result=ok [12 times]",
        'ping(): result="" [12 times]',
    ]


def test_each_speaker_keeps_their_name():
    said = [HumanMessage("I am vegan.", name=name) for name in ("Ann", "Bob")]
    assert notes([*said, AIMessage("Noted.")])[1:] == [
        "User Ann: I am vegan.",
        "User Bob: I am vegan.",
    ]


def test_a_list_that_came_with_a_tool_call_is_part_of_the_reply():
    listed = "1. LH100\n2. LH200"
    turn = [HumanMessage("Flights?"), *tool_round("held", "hold", listed), AIMessage("Which one?")]
    sent = PinFactsMiddleware(tokens=1).shorten([*turn, HumanMessage("The second one.")])
    assert [message.text for message in sent[1:]] == [listed, "Which one?", "The second one."]


def test_a_stored_note_stays():
    old = HumanMessage("Earlier turns:\nUser: I am Anna.", additional_kwargs={"lc_source": "pin"})
    assert PinFactsMiddleware(tokens=20).shorten([old, *turns(*FILLER)[:-1]])[0] == old


def test_short_small_talk_does_not_push_out_a_long_statement_with_a_name():
    chat = Chat(PinFactsMiddleware(tokens=1, budget=100))
    chat.say("Last spring my partner and I adopted a scruffy puppy, Coco, from Leeds Rescue.")
    moods = ("glad", "happy", "thrilled", "pleased", "grateful", "excited", "proud", "amazed")
    talk = (f"I'm so {one} and so {other} to hear that!" for one in moods for other in moods)
    assert "Coco" in chat.say(*talk)
