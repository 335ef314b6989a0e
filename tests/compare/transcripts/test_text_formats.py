import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadglass.agent.compare.transcripts.read import read_transcript

ASK, REPLY = "Привет, я Анна; заказ 1042", 'Он "в пути"\n\nЖдите'
EXPECTED = [[("user", ASK), ("assistant", REPLY)]]


def table(*rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def said(data):
    return [[(m.role, m.text) for m in c.messages] for c in read_transcript(data).conversations]


def notes(data):
    return [str(note) for note in read_transcript(data).notes]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1251"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        [["role", "content"], ["user", ASK], ["assistant", REPLY]],
        [["Бот: выгрузка"], [], [" ТЕКСТ ", "Роль"], [ASK, "Клиент"], ["", ""], [REPLY, "БОТ"]],
        [["user", "Question", "Answer", "model"], ["anna", ASK, REPLY, "small"]],
        [["Вопрос", "Ответ"], ["Вопрос", "Ответ"], [ASK, REPLY]],
        [["user", ASK], ["assistant", REPLY]],
    ],
)
def test_tables_as_people_save_them(rows, delimiter, encoding):
    assert said(table(*rows, delimiter=delimiter).encode(encoding)) == EXPECTED


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from(",;\t")
)
def test_any_cell_survives(text, delimiter):
    text = f"a{text}z"
    assert said(table(["role", "text"], ["user", text], delimiter=delimiter)) == [[("user", text)]]


def test_what_a_table_leaves_behind_is_noted():
    assert notes("Export for May\nq,a,rating,unused\nHi,Hello,5,\n") == [
        "Line 1: “Export for May” above the header was left out.",
        "These fields or columns were not read: rating.",
    ]


@pytest.mark.parametrize(
    ("column", "ids", "sizes"),
    [
        ("Conversation ID", "aba", [4, 2]),
        ("Диалог", ["a", "", "b"], [4, 2]),
        ("id", "112", [4, 2]),
        ("id", "123", [6]),
    ],
)
def test_rows_are_grouped_into_conversations(column, ids, sizes):
    rows = ([name, "Hi", "Hello"] for name in ids)
    assert list(map(len, said(table([column, "question", "answer"], *rows)))) == sizes


def test_a_table_can_hold_tool_calls_and_long_cells():
    data = table(
        ["role", "content", "tool_calls"],
        ["assistant", "", '[{"name": "find", "args": {"n": 1}}]'],
        ["tool", "x" * 300_000],
    )
    caller, result = read_transcript(data).conversations[0].messages
    assert caller.full_text == 'find({"n":1})'
    assert (result.tool_call_id, len(result.text)) == (caller.tool_calls[0].id, 300_000)


@pytest.mark.parametrize(
    ("user", "assistant"),
    [
        ("User: ", "Assistant: "),
        ("Chat of 3 May\n\nHUMAN:", "  ai : "),
        ("Support; May\nПользователь:\n", "Ассистент:\n"),
        ("Клиент: ", "Оператор (Олег): "),
        ("**User:** ", "**Assistant**: "),
        ("## User\n", "## Assistant\n"),
        ("[10:02] User: ", "[2025-05-03 10:03:07] Bot: "),
        ("[user] ", "[assistant] "),
        ("You said:\n", "ChatGPT said:\n"),
        ("Q: ", "A: "),
    ],
)
def test_plain_text_as_people_type_it(user, assistant):
    text = f"{user}{ASK}\n\n{assistant}{REPLY}\n"
    assert said(text) == said(text.replace("\n", "\r\n").encode("cp1251")) == EXPECTED


@pytest.mark.parametrize(
    "body",
    ["Model: X200\nA: first", "```\nUser: root\n```", "role,content\nuser,hi", "One\n---\nTwo"],
)
def test_lookalikes_inside_a_message_stay_text(body):
    assert said(f"User: Hi\nAssistant: See\n{body}") == [
        [("user", "Hi"), ("assistant", f"See\n{body}")]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_terminals_colours_are_dropped(encoding):
    text = f"\x1b[34mUser:\x1b[0m {ASK}\n\x1b[32mAssistant:\x1b[0m {REPLY}"
    assert said(text.encode(encoding)) == EXPECTED


def test_a_rule_separates_conversations():
    assert said("\n\n---\n\n".join([f"User: {ASK}\nAssistant: {REPLY}"] * 2)) == EXPECTED * 2


def test_a_misspelled_speaker_is_noted():
    [note] = notes("User: a\nAsistant: b\nUser: c\nAssistant: d")
    assert note.startswith("Line 3: One side speaks twice")
