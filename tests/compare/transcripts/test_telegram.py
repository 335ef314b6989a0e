import json

import pytest

from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.problems import Problem


def entry(sender, text, **fields):
    # Both sides have one name, which therefore cannot tell them apart.
    head = {"id": 1, "type": "message", "date": "2026-05-01T09:00:00", "from": "Bot"}
    return head | {"from_id": sender, "text": text, **fields}


def chat(*entries, kind="bot_chat"):
    return {"name": "Cinema", "type": kind, "id": 42, "messages": list(entries)}


ASK, ANSWER = entry("user421", "Row 7?"), entry("user42", "Free.")
SAID = [("user", "Row 7?"), ("assistant", "Free.")]


def read(value):
    transcript = read_transcript(json.dumps(value))
    said = [[(m.role, m.text) for m in c.messages] for c in transcript.conversations]
    return said, " ".join(map(str, transcript.notes))


def test_the_bot_is_the_sender_with_the_chats_id():
    assert read(chat(ASK, ANSWER)) == ([SAID], "")
    assert read([chat(entry(421, "Row 7?"), entry(42.0, "Free."))] * 2) == ([SAID] * 2, "")


def test_service_entries_are_left_out():
    service = {"type": "service", "date": "", "actor_id": "user42", "text": "Pinned"}
    said, notes = read(chat(service, ASK, service, ANSWER))
    assert said == [SAID]
    assert "“service” was left out. Times in all: 2." in notes


def test_entities_are_one_text_and_a_bots_messages_in_a_row_are_one_reply():
    pieces = ["Seat A", {"type": "bold", "text": "12"}, "."]
    said, _ = read(chat(ASK, ASK, ANSWER, entry("user42", pieces)))
    assert said == [[SAID[0], SAID[0], ("assistant", "Free.\nSeat A12.")]]


@pytest.mark.parametrize(
    ("media", "word"),
    [
        ({"photo": "photos/1.jpg"}, "[image]"),
        ({"file": "(File not included.)", "media_type": "voice_message"}, "[audio]"),
        ({"file": "files/ticket.pdf", "mime_type": "application/pdf"}, "[file]"),
    ],
)
def test_media_becomes_a_word(media, word):
    said, notes = read(chat(entry("user7", "", **media), entry("user42", "Here.", **media)))
    assert said == [[("user", word), ("assistant", f"{word}\nHere.")]]
    assert word in notes


def test_an_account_gives_only_its_chats_with_bots():
    chats = [chat(entry("user9", "Private"), kind="personal_chat"), chat(ASK, ANSWER)]
    said, notes = read({"about": "", "chats": {"about": "", "list": chats}})
    assert said == [SAID]
    assert "“personal_chat” was left out" in notes


@pytest.mark.parametrize("kind", ["personal_chat", "private_group", "saved_messages"])
def test_a_chat_that_is_not_with_a_bot_is_refused(kind):
    for export in (chat(ASK, kind=kind), {"chats": {"list": [chat(ASK, kind=kind)]}}):
        with pytest.raises(Problem, match=f"Telegram export has no chat with a bot.*{kind}"):
            read(export)
