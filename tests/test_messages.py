import base64
import random

import pytest
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, ToolMessage

from threadglass.agent.checkpoints.decode import as_message
from threadglass.agent.middleware.messages import (
    read_blocks,
    read_call,
    text_of,
    to_message,
    to_openai,
    to_tool_call,
)
from threadglass.agent.middleware.values import Message, Thinking, ToolCall
from threadglass.agent.to_langchain import to_langchain

CALL = ToolCall("c1", "find", '{"name":"Анна"}')


def test_a_langchain_message_keeps_its_calls_and_usage():
    source = AIMessage(
        "One moment.",
        id="m1",
        tool_calls=[{"id": "c1", "name": "find", "args": {"name": "Анна"}}],
        usage_metadata={"input_tokens": 7, "output_tokens": 2, "total_tokens": 9},
    )
    expected = Message("m1", "assistant", "One moment.", (CALL,), None, None, None, 7, 2)
    assert to_message(source) == to_message(source.model_dump()) == expected


@pytest.mark.parametrize(
    "message",
    [
        Message("", "system", "Be kind."),
        Message("", "assistant", "", (CALL,)),
        Message("", "tool", "found", tool_call_id="c1", name="find"),
    ],
)
def test_openai_format_goes_both_ways(message):
    assert to_message(to_openai(message)) == message


def test_a_pair_is_a_role_and_a_text():
    assert to_message(("ai", "Yes.")) == to_message(["assistant", "Yes."])
    assert to_message(("ai", "Yes.")) == Message("", "assistant", "Yes.")


def test_anthropic_blocks_are_calls():
    block = {"type": "tool_use", "id": "c1", "name": "find", "input": {"name": "Анна"}}
    assert to_message({"role": "assistant", "content": [block]}).tool_calls == (CALL,)


def test_content_blocks_read_as_text():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    blocks = ["a", {"type": "text", "text": "b"}, picture, {"type": "thinking"}, {"n": 1}]
    assert text_of(blocks) == 'a\nb\n[image]\n{"n":1}'


def test_only_a_marked_message_is_a_summary():
    marked = HumanMessage("In short", additional_kwargs={"lc_source": "summarization"})
    assert to_message(marked).summary == "summarization"
    assert to_message(ToolMessage("Summary: x", tool_call_id="c")).summary is None


def test_a_message_with_a_role_of_its_own_keeps_its_text_and_id():
    message = as_message(ChatMessage("Too long.", role="critic", id="m1").model_dump())
    assert (message.id, message.text) == ("m1", "Too long.")


@pytest.mark.parametrize(
    "odd", [{"name": ["x"]}, {"tool_calls": [1]}, {"usage_metadata": {"input_tokens": "many"}}]
)
def test_odd_fields_never_lose_the_text(odd):
    message = as_message({"role": "user", "content": "order 1042"} | odd)
    assert "order 1042" in message.text
    assert (message.name, message.reported_input) == (None, None)


RAW = random.Random(1).randbytes(3_000)
DATA = base64.b64encode(RAW).decode()
ATTACHMENTS = {
    "[image]": [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}},
        {"type": "image_url", "image_url": "https://example.com/a.png"},
        {"type": "input_image", "image_url": f"data:image/png;base64,{DATA}"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        {"type": "image", "base64": DATA, "mime_type": "image/png"},
        {"type": "image", "source": 7},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}, "text": "A cat"},
        {"type": "image_file", "image_file": {"file_id": "f1"}},
        {"type": "image_generation_call", "id": "ig_1", "result": DATA},
        {"type": "media", "mime_type": "image/png", "data": RAW},
        {"type": "non_standard", "value": {"type": "input_image", "file_id": "f1"}},
        {"inline_data": {"mime_type": "image/png", "data": DATA}},
        {"inlineData": {"mimeType": "image/png", "data": DATA}, "thoughtSignature": DATA},
        {"image": {"format": "png", "source": {"bytes": RAW}}},
    ],
    "[audio]": [
        {"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}},
        {"type": "media", "mime_type": "audio/mp3", "data": DATA},
        {"type": "audio", "source_type": "base64", "mime_type": "audio/wav", "data": DATA},
    ],
    "[video]": [
        {"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{DATA}"}},
        {"fileData": {"mimeType": "video/mp4", "fileUri": "gs://a/b"}},
    ],
    "[file]": [
        {"type": "input_file", "filename": "a", "file_data": f"data:application/pdf;base64,{DATA}"},
        {"type": "file", "file": {"file_id": "f1"}},
        {"type": "document", "source": {"type": "base64", "media_type": "a/pdf", "data": DATA}},
        {"type": "text-plain", "base64": DATA, "mime_type": "text/plain"},
        {"document": {"format": "pdf", "source": {"bytes": RAW}}},
    ],
    "": [
        {"type": "thinking", "thinking": "Hm.", "signature": DATA},
        {"type": "redacted_thinking", "data": DATA},
        {"type": "reasoning", "summary": [], "encrypted_content": DATA},
        {"type": "reasoning", "text": "Hm."},
        {"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": DATA}},
        {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
        {"text": "Hm.", "thought": True},
    ],
}


@pytest.mark.parametrize(
    ("word", "block"), [(word, block) for word, blocks in ATTACHMENTS.items() for block in blocks]
)
def test_binary_and_reasoning_are_not_text_in_any_spelling(word, block):
    assert text_of([block]) == word
    assert text_of([{"type": "tool_result", "tool_use_id": "c1", "content": [block]}]) == word


def test_an_unknown_block_keeps_its_words_and_loses_its_payload():
    page = {"type": "hit", "title": "Locker 7731", "encrypted_content": "abc"}
    block = {"type": "scan", "pages": [page], "raw": DATA, "icon": "data:image/png;base64,AA"}
    assert text_of([block]) == (
        '{"type":"scan","pages":[{"type":"hit","title":"Locker 7731"}],'
        '"raw":"[file]","icon":"[image]"}'
    )


@pytest.mark.parametrize(
    "block",
    [
        {"type": "document", "source": {"type": "text", "data": "Locker 7731"}},
        {"type": "document", "source": {"type": "content", "content": "Locker 7731"}},
        {"type": "file", "source_type": "text", "text": "Locker 7731"},
        {"document": {"format": "txt", "source": {"text": "Locker 7731"}}},
        {"type": "file", "name": "Locker 7731", "size": 3},
        {"type": "refusal", "refusal": "Locker 7731"},
        {"text": "Locker 7731", "thoughtSignature": DATA},
        {"text": "A row", "place": "Locker 7731"},
        {"type": ["odd"], "place": "Locker 7731"},
    ],
)
def test_words_that_a_model_reads_stay(block):
    assert "Locker 7731" in text_of([block])
    assert len(text_of([block])) < 60


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            {"type": "function_call", "id": "fc", "call_id": "c1", "name": "find"}
            | {"arguments": CALL.arguments},
            {"type": "function_call_output", "call_id": "c1", "output": '{"n":1}'},
        ),
        (
            {"functionCall": {"id": "c1", "name": "find", "args": {"name": "Анна"}}},
            {"functionResponse": {"id": "c1", "name": "find", "response": {"n": 1}}},
        ),
        (
            {"toolUse": {"toolUseId": "c1", "name": "find", "input": {"name": "Анна"}}},
            {"toolResult": {"toolUseId": "c1", "content": [{"text": '{"n":1}'}]}},
        ),
    ],
)
def test_calls_and_results_in_each_spelling(call, result):
    asked, answered = read_blocks([call, result])
    assert (asked.kind, to_tool_call(*read_call(asked.call))) == ("call", CALL)
    call_id, *_ = read_call(answered.call)
    assert (answered.kind, call_id, answered.text) == ("result", "c1", '{"n":1}')


def test_only_claudes_thinking_is_signed():
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "s1"}, "Yes."]
    message = to_message(AIMessage(content))
    assert (message.text, message.thinking) == ("Yes.", Thinking("s1"))
    assert to_message(to_langchain(message)).thinking == Thinking("s1")
    gemini = AIMessage(content, response_metadata={"model_provider": "google_genai"})
    assert to_message(gemini).thinking is None
