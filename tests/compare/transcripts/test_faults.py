import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadglass.agent.compare.transcripts import read
from threadglass.agent.compare.transcripts.read import MAX_BYTES, read_transcript
from threadglass.agent.decoding import as_utf8, even_lines
from threadglass.agent.problems import Problem

GOOD = '{"messages": [{"role": "user", "content": "a \\" } \\\\"}]}\n'


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (" \n", "empty"),
        ("[]", "No messages"),
        ("role,content\n", "No messages"),
        ("\nDear diary", "Line 2: “Dear diary” starts no known format"),
        ("conversation_id,role\na,user\na,assistant", "starts no known format"),
        ("Anna: hi\nAssistant: hello", "Line 2: Only one side"),
        (GOOD + GOOD[:-3] + "\n" + GOOD, "Line 2: This record is not valid JSON"),
        (GOOD + GOOD[:20], "Line 2: The JSON is cut short"),
        (GOOD + GOOD[:20] + "\n" + GOOD, "on line 2: Invalid control character."),
        (GOOD + "oops", "Line 2: This record is not valid JSON near “oops” on line 2"),
        (GOOD + "7", "Line 2: A conversation or a message was expected"),
        (GOOD + '{"title": "x"}', "Line 2: This object is in no known format"),
        ("[{'role': 'user'}]", "on line 1: Expecting property name enclosed in double quotes"),
        ("// May\n" + GOOD, "near “// May” on line 1"),
        (f"[\n{GOOD.strip()},\n]", "allows no comments or trailing commas"),
        ('{"messages": [\n["user", "a"],\n]}', "Line 1: This record is not valid JSON near"),
        (f"[\n{GOOD},\n{GOOD}", "Line 4: The JSON is cut short"),
        (f"[\n{GOOD},", "Line 3: The JSON is cut short"),
        (f"[\n{GOOD} {GOOD}]", "on line 3: Expecting ',' delimiter"),
        (GOOD + '{"messages": [\n["user", "a"],\n5]}', "Line 2: Item 2: A message needs a role"),
        (
            f'[\n{GOOD},\n[\n{{"role": "cat",\n"content": "x"}}]]',
            "Line 4: Item 1: “cat” is not a known role",
        ),
        ('[{"role": "user", "said": ["x"]}]', "Line 1: The message has no “content”"),
        ('[{"role": "assistant", "tool_calls": [{}]}]', "Line 1: A tool call must"),
        ('role,content\nuser,"a\nb"\nuser,c,d', "Line 4: Cells in the row: 3"),
        ('role,content\nuser,"open\nassistant,b', "Line 2: A quoted cell is not closed"),
        ("Title\nrole;content\n\n;text", "Line 4: The message has no role"),
        ("User: a\nAssistant: \0", "Line 2 holds a NUL"),
        (b"SQLite format 3\0\x10", "This is a database, not a transcript. Open it in Inspect"),
        (b"\x37\x7f\x06\x82\0", "This is a database"),
        (bytes(range(255, 0, -1)), "is not valid UTF-8"),
        ('{"role": "user", "content": "Я"} “x”', "near ““x”” on line 1"),
        ('{"role": "user", "content": "Яя" Я}', "near “Я}” on line 1"),
        ('{"role": "user", "content": "a"}\n{"content": "b"}', "Line 2: The message has no role"),
        (b"PK\x03\x04\x14\0\x08\0\xad", "XLSX"),
        ("User: Привет\nAssistant: Да".encode()[:-1], "Line 2 is not valid UTF-8"),
        ('{"data": [[], [["user", "a"], ["user", "b"], 5]]}', "Line 1: Item 2.3: A conversation"),
        pytest.param("[" * 250 + "5" + "]" * 250, "1.1.…: A conversation or", id="deep"),
        pytest.param(GOOD + "[" * 100_000, "Line 2: The JSON is nested", id="very deep"),
        pytest.param('{"a": ' + "1" * 5000 + "}", "too many digits", id="long number"),
        pytest.param("[" + "[]," * 1_600_000, "brackets and separators", id="tiny values"),
        pytest.param(" " * 1_000_000 + "x", "no known format", id="spaces"),
    ],
)
def test_a_fault_names_its_line_and_cause(data, message):
    with pytest.raises(Problem) as caught:
        read_transcript(data)
    assert message in str(caught.value)


def test_the_size_is_limited():
    with pytest.raises(Problem, match="over 50 MB"):
        read_transcript(b" " * (MAX_BYTES + 1))


@pytest.mark.parametrize(
    "data", ["User: a\nAssistant: b\n" * 3, "user,a\nassistant,b\n" * 3, GOOD * 6]
)
def test_messages_are_limited_and_more_so_in_public(monkeypatch, data):
    monkeypatch.setattr(read, "MAX_MESSAGES", 5)
    monkeypatch.setattr(read, "PUBLIC_MAX_MESSAGES", 3)
    with pytest.raises(Problem, match="Line 6: There are over 5 messages"):
        read_transcript(data)
    with pytest.raises(Problem, match="Line 4: There are over 3 messages"):
        read_transcript(data, public=True)


@pytest.mark.parametrize(
    ("start", "message", "end"),
    [
        ("User: 🙂\n", "Assistant: {}\n", ""),
        ("role,content\nuser,🙂\n", "assistant,{}\n", ""),
        ('["user", "🙂"]\n', '{"role": "assistant", "content": "{}"}\n', ""),
        ('[{"role": "user", "content": "🙂"}', ',{"role": "assistant", "content": "{}"}', "]"),
    ],
)
def test_reading_takes_memory_in_proportion_despite_an_emoji(start, message, end):
    assert peak_for_each_byte(start, message, end) < 3.5


def test_one_large_record_is_decoded_whole_and_only_once():
    # One emoji makes a string take four bytes a character.
    message = ',{"role": "assistant", "content": "{}"}'
    assert peak_for_each_byte('{"messages": [["user", "🙂"]', message, "]}") < 6.5


def peak_for_each_byte(start, message, end):
    # Large enough to dwarf the 6 MB that chardet takes for any file over 1 MB.
    data = (start + message.replace("{}", "word " * 1_600) * 500 + end).encode()
    read_transcript(data)
    tracemalloc.start()
    try:
        [conversation] = read_transcript(data).conversations
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(conversation.messages) == 501
    return peak / len(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
def test_marks_and_line_ends_are_normalised(encoding):
    text = as_utf8("\ufeffЯ\r\n\ufeffb\rc\u2028".encode(encoding)).text
    assert even_lines(text).decode() == "Я\nb\nc\u2028"


VOCABULARY = (
    "role content type text messages input output body response choices message data "
    "mapping current_node parent author parts uuid chat_messages attachments contents payload "
    "kwargs lc id name from value tool_calls function arguments additional_kwargs system user "
    "assistant tool tool_use tool_result function_call function_call_output image \ud800"
)
WORDS = st.sampled_from(VOCABULARY.split())
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
MESSAGES = st.builds(
    lambda role, rest: {"role": role, "content": "x", **rest},
    st.sampled_from(["user", "assistant", "tool"]),
    st.dictionaries(WORDS, VALUES, max_size=2),
)
PIECES = st.sampled_from(["User:", "Bot:", "role,text", "q;a", "```", "---", *'\n",;[]{}x \ud800'])


@settings(max_examples=250)
@given(
    (VALUES | st.lists(MESSAGES, max_size=3)).map(json.dumps)
    | st.lists(PIECES).map("".join)
    | st.binary()
)
def test_anything_is_read_or_refused_in_printable_words(data):
    try:
        transcript = read_transcript(data)
    except Problem as problem:
        assert str(problem).encode()
        return
    assert all(str(note).encode() for note in transcript.notes)
    for message in (m for c in transcript.conversations for m in c.messages):
        assert (message.id + message.full_text).encode()
        assert all(isinstance(json.loads(call.arguments), dict) for call in message.tool_calls)
