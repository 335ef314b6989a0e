import json

import pytest

from threadglass.agent.analysis.validity import violations
from threadglass.agent.compare.transcripts.read import read_transcript


def read(*records):
    transcript = read_transcript("\n".join(map(json.dumps, records)))
    assert not any(violations(c.messages, as_request=False) for c in transcript.conversations)
    said = [[(m.role, m.full_text) for m in c.messages] for c in transcript.conversations]
    return said, " ".join(map(str, transcript.notes))


def text(words):
    return {"type": "text", "text": words}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "seat", "input": {"row": call_id}}


def result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": f"{call_id} is free"}


def user(*blocks, **fields):
    return {"type": "user", "message": {"role": "user", "content": list(blocks)}, **fields}


def reply(reply_id, *blocks, **fields):
    message = {"id": reply_id, "role": "assistant", "content": list(blocks)}
    return {"type": "assistant", "message": message, **fields}


ASK, DONE = user(text("Two seats?")), reply("r2", text("Both."))
LOOK, USE_A, USE_B = (reply("r1", block) for block in (text("Looking."), use("a"), use("b")))
GOT_A, GOT_B = user(result("a")), user(result("b"))
SEATS = [
    ("user", "Two seats?"),
    ("assistant", 'Looking.\nseat({"row":"a"})\nseat({"row":"b"})'),
    ("tool", "a is free"),
    ("tool", "b is free"),
    ("assistant", "Both."),
]
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "signed"}


@pytest.mark.parametrize(
    "lines",
    [
        [LOOK, USE_A, USE_B, GOT_A, GOT_B],
        [LOOK, USE_A, GOT_A, USE_B, GOT_B],
        [LOOK, reply("r1", text("Looking."), use("a"), use("b")), USE_B, GOT_A, GOT_B],
        [LOOK, USE_A, USE_B, GOT_A, GOT_B, reply("r2", {"type": "thinking", "thinking": "Hm"})],
    ],
)
def test_lines_that_share_an_id_are_one_reply(lines):
    assert read(ASK, *lines, DONE)[0] == [SEATS]


def test_a_reply_keeps_the_signature_of_its_thinking():
    data = "\n".join(map(json.dumps, [ASK, reply("r2", THOUGHT), DONE]))
    _, answer = read_transcript(data).conversations[0].messages
    assert (answer.text, answer.thinking.signature) == ("Both.", "signed")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ({"type": "summary", "summary": "Seats"}, "summary"),
        ({"type": "queue-operation", "content": "Two seats?"}, "queue-operation"),
        ({"type": "system", "subtype": "compact_boundary", "content": "Compacted"}, "system"),
        ({"type": "progress", "data": {"message": DONE}}, "progress"),
        ({"type": "event_msg", "payload": {"type": "user_message", "message": "Hi"}}, "event_msg"),
        ({"level": "info", "message": "Started"}, "level, message"),
    ],
)
def test_a_logs_other_lines_are_noted_and_passed(line, named):
    said, notes = read(line, ASK, LOOK, line, USE_A, USE_B, GOT_A, GOT_B, DONE, line)
    assert said == [SEATS]
    assert f"Line 1: An item of type “{named}” was left out. Times in all: 3." in notes


def test_a_logs_line_is_not_taken_for_a_request_and_its_answer():
    said, _ = read(ASK, {"type": "hook", "input": "ls", "output": "a.txt"}, DONE)
    assert said == [[SEATS[0], SEATS[-1]]]


def test_a_log_of_responses_items():
    items = [
        {"type": "message", "role": "user", "content": "Two seats?"},
        {"type": "reasoning", "encrypted_content": "abc"},
        {"type": "message", "role": "assistant", "content": "Looking."},
        *(
            {
                "type": "function_call",
                "call_id": n,
                "name": "seat",
                "arguments": f'{{"row": "{n}"}}',
            }
            for n in "ab"
        ),
        *({"type": "function_call_output", "call_id": n, "output": f"{n} is free"} for n in "ab"),
        {"type": "message", "role": "assistant", "content": "Both."},
    ]
    assert read(*({"type": "response_item", "payload": item} for item in items))[0] == [SEATS]


def test_a_subagent_and_an_undone_prompt_are_no_part_of_the_history():
    said, notes = read(
        user(text("One seat?"), parentUuid="p"),
        reply("r0", text("Yes.")),
        ASK | {"parentUuid": "p"},
        user(text("Search."), isSidechain=True),
        reply("r9", text("Found."), isSidechain=True),
        DONE,
    )
    assert said == [[SEATS[0], SEATS[-1]], [("user", "Search."), ("assistant", "Found.")]]
    assert "Line 1: A message that was edited or regenerated was left out." in notes


def node(parent, role, *parts, kind="text", **fields):
    content = {"content_type": kind} | ({"parts": list(parts)} if parts else {})
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}


def test_chatgpts_export_gives_the_branch_that_was_shown():
    picture = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://1"}
    hidden = {"is_visually_hidden_from_conversation": True}
    mapping = {
        "0": {"parent": None, "message": None},
        "1": node("0", "system", ""),
        "2": node("1", "user", "Secret context", metadata=hidden),
        "3": node("2", "user", picture, "What is it?", kind="multimodal_text"),
        "4": node("3", "assistant", kind="thoughts"),
        "5": node("4", "assistant", "Let me see."),
        "6": node("5", "assistant", "search(cat)", recipient="web"),
        "7": node("6", "tool", "Cats are small."),
        "8": node("7", "assistant", "A cat.", recipient="all"),
        "9": node("3", "assistant", "A dog."),
    }
    said, notes = read([{"title": "Pet", "current_node": "8", "mapping": mapping}] * 2)
    assert said == [[("user", "[image]\nWhat is it?"), ("assistant", "Let me see.\nA cat.")]] * 2
    assert all(word in notes for word in ("hidden", "thoughts", "tool", "regenerated", "[image]"))


def test_claudes_export_gives_its_last_branch_with_tools_and_pastes():
    def message(uuid, parent, sender, **fields):
        return {"uuid": uuid, "parent_message_uuid": parent, "sender": sender, **fields}

    turn = [text("Looking."), use("a"), use("b"), result("a"), result("b"), text("Both.")]
    messages = [
        message("1", "0", "human", text="Two seats?", attachments=[{"extracted_content": "Plan"}]),
        message("2", "1", "assistant", text="None."),
        message("3", "1", "assistant", text="Looking. Both.", content=turn),
    ]
    said, _ = read([{"uuid": "c", "name": "Seats", "chat_messages": messages}])
    assert said == [[("user", "Plan\nTwo seats?"), *SEATS[1:]]]
