"""CSV and TSV, in which a row holds a message, or a question and its answer."""

import csv
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ...decoding import lines_of
from ...problems import Problem
from .builder import TranscriptBuilder
from .json_messages import MessageReader
from .names import CONVERSATION_KEYS, ROLE_KEYS, SPEAKERS, TEXT_KEYS, fold, spellings
from .notes import excerpt
from .payloads import parsed
from .trace_formats import spans_in

_HEADER_SEARCH_LINES = 30
_LONGEST_HEADER = 40_000
_DELIMITERS = ",;\t|"
# A file that starts with one of these and a delimiter is a table without a header.
_FIRST_CELLS = spellings("system user human assistant система пользователь клиент ассистент бот")


def _speaker_titles(role: str) -> tuple[str, ...]:
    """Return the titles of a column of this speaker's texts, such as `bot_response` and `bot`."""
    # A column called `model` holds the model's name.
    synonyms = [name for name in SPEAKERS if SPEAKERS[name] == role]
    names = [role, *(name for name in synonyms if name not in (role, "model", "модель"))]
    longer = [name + ending for name in names for ending in ("message", "input", "response")]
    return (*longer, *names)


_QUESTION_TITLES = spellings(
    "question prompt query input inputs request вопрос запрос вопрос_клиента вопрос_пользователя "
    "сообщение_пользователя"
)
_ANSWER_TITLES = spellings(
    "answer response reply completion output outputs ответ ответ_бота ответ_ассистента "
    "ответ_модели ответ_оператора"
)
# Where several columns fit, the earlier title wins: `question` holds the text, `user` a login.
_MESSAGE_COLUMNS = {
    "conversation": CONVERSATION_KEYS,
    "role": (*ROLE_KEYS, "type", "тип"),
    "content": TEXT_KEYS,
    "name": spellings("tool_name name"),
    "tool_calls": spellings("tool_calls"),
    "tool_call_id": spellings("tool_call_id"),
}
_EXCHANGE_COLUMNS = {
    "conversation": CONVERSATION_KEYS,
    "system": spellings("system system_prompt система системный_промпт"),
    "user": _QUESTION_TITLES + _speaker_titles("user"),
    "assistant": _ANSWER_TITLES + _speaker_titles("assistant"),
}
_REQUIRED_COLUMNS = {"role", "content", "user", "assistant"}
_LANGFUSE_TITLES = spellings("trace_id project_id bookmarked release")


class Header(NamedTuple):
    line: int
    """The header's line, or 0 for a table of roles and texts that has no header."""
    delimiter: str
    titles: list[str]
    columns: dict[str, int]
    """The position of each column that is read."""


def find_header(source: bytes) -> Header | None:
    """Return the table's header, or None if the text is not a table of messages."""
    lines = [line[:_LONGEST_HEADER] for line in islice(lines_of(source), _HEADER_SEARCH_LINES)]
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if columns := _known_columns(titles):
                return Header(number, delimiter, titles, columns)
        if any(above.strip() for above in lines[: number - 1]):
            continue
        for delimiter in _DELIMITERS:
            if delimiter in line and fold(line.partition(delimiter)[0]) in _FIRST_CELLS:
                return Header(0, delimiter, ["role", "content"], {"role": 0, "content": 1})
    return None


def read_table(source: bytes, header: Header, builder: TranscriptBuilder) -> None:
    notes = builder.notes
    for number, line in zip(range(1, header.line), lines_of(source), strict=False):
        if fold(line) not in ("", "sep"):  # Excel names its separator in a line `sep=;`.
            note = Problem("“{text}” above the header was left out.", text=excerpt(line))
            notes.add(note, number)

    if _holds_spans(source, header, builder):
        for cells in _rows(source, header, builder):
            if spans := spans_in(_record(cells, header)):
                builder.add_spans(spans)
            else:
                notes.add(Problem("A row with no message was left out."))
        return

    columns = dict(header.columns)
    names = [fold(title) for title in header.titles]
    if "conversation" not in columns and "id" in names:
        ids = (cells.get(names.index("id")) for cells in _rows(source, header, builder))
        if any(first and first == second for first, second in pairwise(ids)):
            columns["conversation"] = names.index("id")
            note = Problem("The “id” column was read as the id of the conversation.")
            notes.add(note, header.line)

    readers: dict[str, MessageReader] = {}
    system_prompts: dict[str, str] = {}
    name = ""
    for cells in _rows(source, header, builder):
        row = {column: cells.pop(position, "") for column, position in columns.items()}
        for position in cells:
            notes.unread(header.titles[position].strip() or f"#{position + 1}")
        # A spreadsheet often names a conversation on its first row only.
        name = row.pop("conversation", "") or name
        if name not in readers:
            readers[name] = MessageReader(builder, name)
        if not any(row.values()):
            notes.add(Problem("A row with no message was left out."))
        elif "role" in row:
            readers[name].read(row)
        else:
            # Each row of exchanges may repeat the system prompt.
            system = row.pop("system", "")
            if system and system != system_prompts.get(name):
                readers[name].read(["system", system])
                system_prompts[name] = system
            for role in ("user", "assistant"):
                if row[role]:
                    readers[name].read([role, row[role]])


def _holds_spans(source: bytes, header: Header, builder: TranscriptBuilder) -> bool:
    """Tell a tracing service's export from a person's table that also has `input` and `output`."""
    record = _record(next(_rows(source, header, builder), {}), header)
    has_json = not isinstance(parsed(record.get("input") or record.get("inputs") or ""), str)
    return bool(spans_in(record)) and (has_json or not record.keys().isdisjoint(_LANGFUSE_TITLES))


def _record(cells: dict[int, str], header: Header) -> dict[str, str | None]:
    return {fold(title): cells.get(position) for position, title in enumerate(header.titles)}


def _known_columns(titles: list[str]) -> dict[str, int] | None:
    """Return the position of each known column, or None if these titles are not a header."""
    names = [fold(title) for title in titles]
    for layout in (_MESSAGE_COLUMNS, _EXCHANGE_COLUMNS):
        columns = {}
        for column, known_names in layout.items():
            if found := next((name for name in known_names if name in names), None):
                columns[column] = names.index(found)
        required = layout.keys() & _REQUIRED_COLUMNS
        # `q` and `a` count only as a pair. Alone, a letter is more likely to be data.
        letters = [position for position in columns.values() if len(names[position]) == 1]
        if required <= columns.keys() and len(letters) != 1:
            return columns
    return None


def _rows(source: bytes, header: Header, builder: TranscriptBuilder) -> Iterator[dict[int, str]]:
    """Yield each row's filled cells by position, while `notes.line` is the row's first line."""
    # The limit is process-wide, and 128 KB by default, which is less than one pasted document.
    csv.field_size_limit(max(csv.field_size_limit(), len(source)))
    body = islice(lines_of(source), header.line, None)
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    titles = [title.strip().casefold() for title in header.titles]
    row_count = 0
    builder.notes.line = header.line + 1
    try:
        for cells in reader:
            filled = {position: cell.strip() for position, cell in enumerate(cells) if cell.strip()}
            # Joined exports repeat the header.
            if filled and [cell.strip().casefold() for cell in cells] != titles:
                _check_width(len(cells), max(filled), header)
                row_count += 1
                builder.check_count(row_count)
                yield filled
            builder.notes.line = header.line + reader.line_num + 1
    except csv.Error:
        raise Problem("A quoted cell is not closed, or a quote inside it is not doubled.") from None


def _check_width(cell_count: int, last_filled: int, header: Header) -> None:
    """Refuse a row with a text past the header's end, or without the cells of its message."""
    last_required = max(header.columns.get(column, 0) for column in _REQUIRED_COLUMNS)
    if cell_count <= last_required or last_filled >= len(header.titles):
        raise Problem(
            "Cells in the row: {found}, but in the header: {expected}. "
            "Put quotes around a text that holds the separator or a line break.",
            found=cell_count,
            expected=len(header.titles),
        )
