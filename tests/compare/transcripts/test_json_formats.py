import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)

from threadglass.agent.analysis.validity import violations
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.problems import Problem

ARGS = {"order": 1042}
EXPECTED = [
    ("system", "Be brief."),
    ("user", "Где заказ?"),
    ("assistant", 'find({"order":1042})'),
    ("tool", "shipped"),
    ("assistant", "В пути."),
]
FUNCTION = {"name": "find", "arguments": json.dumps(ARGS)}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "find", "input": ARGS}
OPENAI = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Где заказ?"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "c", "content": "shipped"},
    {"role": "assistant", "content": "В пути."},
]
LANGCHAIN = [
    SystemMessage("Be brief."),
    HumanMessage("Где заказ?"),
    AIMessage([TOOL_USE], tool_calls=[{"id": "c", "name": "find", "args": ARGS}]),
    ToolMessage("shipped", tool_call_id="c"),
    AIMessage("В пути."),
]
LEGACY = [
    {"role": "assistant", "function_call": FUNCTION},
    {"role": "function", "content": "shipped"},
]
SHAPES = {
    "bare list": OPENAI,
    "messages": {"messages": OPENAI},
    "batch": {"custom_id": "a", "method": "POST", "body": {"messages": OPENAI}},
    "request and response": {
        "request": {"messages": OPENAI[:4]},
        "response": {"choices": [{"message": OPENAI[4]}]},
    },
    "wrapped": {"conversations": [{"messages": OPENAI}], "params": {"seed": 1}},
    "keyed": {"anna-1": OPENAI},
    "legacy": [*OPENAI[:2], *LEGACY, OPENAI[4]],
    "other spellings": [
        {key.title().replace("_", ""): value for key, value in m.items()} for m in OPENAI
    ],
    "messages_to_dict": messages_to_dict(LANGCHAIN),
    "dumpd": dumpd({"messages": LANGCHAIN}),
    "model_dump": [message.model_dump() for message in LANGCHAIN],
    "Anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            OPENAI[1],
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, TOOL_USE]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "shipped"}],
            },
            OPENAI[4],
        ],
    },
    "Responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Где заказ?"}]},
            {"type": "reasoning", "id": "rs", "summary": []},
            {"type": "function_call", "id": "fc", "call_id": "c", **FUNCTION},
            {"type": "function_call_output", "call_id": "c", "output": "shipped"},
        ],
        "output": [
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "В пути."}],
            }
        ],
    },
    "Gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Где заказ?"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Hm", "thought": True},
                    {"functionCall": {"name": "find", "args": ARGS}, "thoughtSignature": "c2ln"},
                ],
            },
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "find", "response": "shipped"}}],
            },
        ],
        "candidates": [{"content": {"role": "model", "parts": [{"text": "В пути."}]}}],
    },
    "Bedrock": {
        "system": [{"text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"text": "Где заказ?"}]},
            {
                "role": "assistant",
                "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": ARGS}}],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "shipped"}]}}],
            },
            OPENAI[4],
        ],
    },
    "ShareGPT": {
        "system": "Be brief.",
        "conversations": [
            {"from": "human", "value": "Где заказ?"},
            {"from": "function_call", "value": json.dumps({"name": "find", "arguments": ARGS})},
            {"from": "observation", "value": "shipped"},
            {"from": "gpt", "value": "В пути."},
        ],
    },
}
LAYOUTS = {
    "one": (1, json.dumps),
    "array": (2, lambda shape: json.dumps([shape, shape], indent=2)),
    "JSONL": (2, lambda shape: f"{json.dumps(shape)}\n\n" * 2),
    "concatenated": (2, lambda shape: json.dumps(shape, indent=1) * 2),
    "fenced": (1, lambda shape: f"```json\n{json.dumps(shape)}\n```\n"),
}


def read(value):
    transcript = read_transcript(json.dumps(value))
    return transcript.conversations[0].messages, " ".join(map(str, transcript.notes))


def call(name, call_id=None, arguments="{}"):
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_conversation(shape, layout):
    count, write = LAYOUTS[layout]
    conversations = read_transcript(write(SHAPES[shape])).conversations
    assert len(conversations) == count
    for conversation in conversations:
        assert [(m.role, m.full_text) for m in conversation.messages] == EXPECTED
        assert len({m.id for m in conversation.messages}) == 5
        assert not violations(conversation.messages, as_request=False)


def test_one_message_a_line_is_grouped_by_conversation():
    lines = (json.dumps({"thread_id": thread, **m}) for m in OPENAI for thread in ("a", 7))
    transcript = read_transcript("\n".join(lines))
    assert [(c.name, len(c.messages)) for c in transcript.conversations] == [("a", 5), ("7", 5)]
    assert not transcript.notes


@pytest.mark.parametrize(
    ("call_ids", "result_ids", "answered"),
    [
        ([None, None], [None, None], ["first", "second"]),
        (["x", "x"], ["x", "x"], ["first", "second"]),
        (["x", "y"], ["y", "x"], ["second", "first"]),
        (["x", "y"], ["x", None], ["first", "second"]),
        ([None, None], ["x", "y"], ["first", "second"]),
    ],
)
def test_results_find_their_calls_in_every_round(call_ids, result_ids, answered):
    caller = {"role": "assistant", "tool_calls": list(map(call, ["first", "second"], call_ids))}
    results = [{"role": "tool", "content": "r", "tool_call_id": i} for i in result_ids]
    messages, notes = read([caller, *results] * 2)
    for caller, *results in (messages[:3], messages[3:]):
        names = {made.id: made.name for made in caller.tool_calls}
        assert [names[result.tool_call_id] for result in results] == answered
    assert not notes


def test_parallel_responses_calls_join_the_assistant_message():
    item = {"type": "function_call", **FUNCTION}
    messages, _ = read([OPENAI[4], item, item])
    assert [(m.text, len(m.tool_calls)) for m in messages] == [("В пути.", 2)]


@pytest.mark.parametrize("data", [[{"type": "file", "size": 3}], {"type": "text"}, [], 0])
def test_a_tools_own_data_is_not_taken_for_blocks(data):
    messages, _ = read([OPENAI[2], {"role": "tool", "content": data}])
    assert json.loads(messages[1].text) == data


@pytest.mark.parametrize(
    ("item", "text", "note"),
    [
        (
            {"role": "user", "content": [{"type": "input_image", "image_url": "data:"}]},
            "[image]",
            "attachment",
        ),
        ({"role": "user", "content": "a\ud83d\0"}, "a\ufffd\0", "surrogate"),
        ({"role": "user", "content": "a", "mood": "calm"}, "a", "not read: mood"),
        ({"role": "user", "content": [{"type": "text", "text": ""}]}, "", "is empty"),
        (
            {"role": "assistant", "tool_calls": [call("f", "c", "{oops")]},
            'f({"input":"{oops"})',
            "under “input”",
        ),
        ({"type": "web_search_call", "id": "w"}, "В пути.", "“web_search_call” was left out"),
        ({"role": "tool", "content": "stray"}, "В пути.", "no call"),
    ],
)
def test_nothing_is_dropped_silently(item, text, note):
    messages, notes = read([OPENAI[4], item])
    assert messages[-1].full_text == text
    assert note in notes


def test_emoji_are_read_as_they_are_written():
    text = 'Я🙂👩‍🎨 "𝄞" \\🙂'
    data = json.dumps({"id": "🙂", "messages": [["user", text]]}, ensure_ascii=False)
    [conversation] = read_transcript(data).conversations
    assert (conversation.name, conversation.messages[0].text) == ("🙂", text)


def test_a_repeated_key_is_noted():
    [note] = read_transcript('{"role": "assistant", "content": "one", "content": "two"}').notes
    assert str(note) == "Line 1: “content” is given twice; the last one was read."


def test_the_airline_runs_are_read_whole(shared_data):
    transcript = read_transcript((shared_data / "tau-airline.jsonl").read_bytes())
    assert len(transcript.conversations) == 100
    assert sum(len(c.messages) for c in transcript.conversations) == 2962
    assert not any(violations(c.messages, as_request=False) for c in transcript.conversations)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"tool": "ls", "input": "-l", "output": "a.txt"}, "tool, input, output"),
        ({"instruction": "Add", "input": "2 2", "output": "4"}, "instruction, input, output"),
        ({"input": '{"a": 1}', "output": "ok"}, "input, output"),
        ({"id": 1, "input": "a", "output": '{"b": 2}'}, "id, input, output"),
        ({"input": {"a": 1}, "output": "ok"}, "input, output"),
        ({"input": "a", "output": [1, 2]}, "input, output"),
        ({"job": 7, "output": "done"}, "job, output"),
        ({"job": 7, "output": [1, 2]}, "job, output"),
        ({"name": "Poll", "choices": ["yes", "no"]}, "name, choices"),
        ({"title": "News", "content": "Rain."}, "title, content"),
        ({"author": "Ann", "text": "Rain."}, "author, text"),
        ({"type": "model", "value": {"size": 7}}, "type, value"),
        ({"sender": "agent", "content": [{"cpu": 7}]}, "sender, content"),
        ({"messages": [{"type": "message", "user": "U1", "text": "Hi"}]}, "type, user, text"),
        ({"events": [{"at": 1}], "rows": [{"at": 2}]}, r"events \(at\), rows"),
        ({"page": 1, "data": [{"at": 1}]}, r"page, data \(at\)"),
    ],
)
def test_an_unknown_shape_is_refused_by_its_fields(record, named, layout):
    with pytest.raises(Problem, match=f"no known format. Its fields: {named}.*LangSmith"):
        read_transcript(LAYOUTS[layout][1](record))


@pytest.mark.parametrize(
    "record",
    [
        {"input": "Hi", "output": "Hello"},
        {"model": "m", "store": True, "input": "Hi", "output": [["assistant", "Hello"]]},
        {"body": {"model": "m", "input": "Hi"}, "response": {"output": [["assistant", "Hello"]]}},
    ],
)
def test_a_requests_input_may_be_one_text(record):
    assert [m.text for m in read(record)[0]] == ["Hi", "Hello"]
