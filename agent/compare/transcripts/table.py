"""CSV and TSV: a message a row, or a question and its answer a row."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice, pairwise

from ...problems import Problem
from .assembly import Assembly
from .fields import JsonObject
from .json_records import Collection
from .names import CONVERSATION_KEYS, ROLE_KEYS, ROLES, TEXT_KEYS, fold, spellings
from .notes import at_line, excerpt

_HEADER_SEARCH_LINES = 30
_DELIMITERS = ",;\t|"
_OPENERS = spellings("system user human assistant система пользователь клиент ассистент бот")


def _speaker_columns(role: str, others: str) -> tuple[str, ...]:
    names = [name for name in ROLES if ROLES[name] == role and name not in ("model", "модель")]
    longer = [name + ending for name in names for ending in ("message", "input", "response")]
    return (*spellings(others), *longer, *names)


# Where several columns fit, the earlier name wins: `question` holds the text, `user` a login.
_MESSAGE_ROW = {
    "role": (*ROLE_KEYS, "type", "тип"),
    "content": TEXT_KEYS,
    "name": spellings("tool_name name"),
    "tool_calls": spellings("tool_calls"),
    "tool_call_id": spellings("tool_call_id"),
}
_EXCHANGE_ROW = {
    "system": spellings("system system_prompt система системный_промпт"),
    "user": _speaker_columns(
        "user", "question prompt query input request вопрос запрос вопрос_клиента "
        "вопрос_пользователя сообщение_пользователя"
    ),
    "assistant": _speaker_columns(
        "assistant", "answer response reply completion output ответ ответ_бота ответ_ассистента "
        "ответ_модели ответ_оператора"
    ),
}  # fmt: skip

Row = tuple[int, dict[int, str]]
"""A line, and the cells that hold something, by column."""


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    """0 for a table of roles and texts that has no header."""
    delimiter: str
    cells: list[str]
    columns: dict[str, int]


def find_header(source: bytes) -> Header | None:
    lines = _first_lines(source, _HEADER_SEARCH_LINES)
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = list(map(fold, cells))
            for layout, needed in (
                (_MESSAGE_ROW, {"role", "content"}),
                (_EXCHANGE_ROW, {"user", "assistant"}),
            ):
                columns = _match(names, {"conversation": CONVERSATION_KEYS, **layout})
                # `q` and `a` count only as a pair: alone, a letter is more likely to be data.
                letters = sum(len(names[place]) == 1 for place in columns.values())
                if needed <= columns.keys() and letters != 1:
                    return Header(number, delimiter, cells, columns)
        for delimiter in _DELIMITERS:
            # The messages have begun, so no header follows.
            role, found, _ = line.partition(delimiter)
            if found and not any(map(str.strip, lines[: number - 1])) and fold(role) in _OPENERS:
                return Header(0, delimiter, ["role", "content"], {"role": 0, "content": 1})
    return None


def read_table(source: bytes, header: Header, assembly: Assembly) -> None:
    for line, title in enumerate(_first_lines(source, header.line)[:-1], 1):
        if fold(title) not in ("", "sep"):
            cause = Problem("“{text}” above the header was left out.", text=excerpt(title))
            assembly.notes.add(line, cause)
    columns = dict(header.columns)
    place = _match(list(map(fold, header.cells)), {"id": ("id",)}).get("id")
    if "conversation" not in columns and place is not None:
        # A bare `id` names conversations if neighbours share it; otherwise it numbers the rows.
        ids = (cells.get(place) for _, cells in _rows(source, header, assembly))
        if any(first and first == second for first, second in pairwise(ids)):
            columns["conversation"] = place
            cause = Problem("The “id” column was read as the id of the conversation.")
            assembly.notes.add(header.line, cause)

    prompts: dict[str, str] = {}
    collection, name = Collection(assembly), ""
    for line, cells in _rows(source, header, assembly):
        row = JsonObject(line, **{key: cells.pop(place, "") for key, place in columns.items()})
        for place in cells:
            assembly.notes.unread(header.cells[place].strip() or f"#{place + 1}")
        # A spreadsheet often names a conversation on its first row only.
        name = row.pop("conversation", "") or name
        reader = collection.reader(line, name)
        if not any(row.values()):
            assembly.notes.add(line, Problem("A row with no message was left out."))
        elif "role" in row:
            reader.read(row, line)
        else:
            for role, content in row.items():
                if content and not (role == "system" and prompts.get(name) == content):
                    reader.read([role, content], line)
            prompts[name] = row.get("system") or prompts.get(name, "")


def _match(names: list[str], layout: dict[str, tuple[str, ...]]) -> dict[str, int]:
    found = {key: next((n for n in known if n in names), None) for key, known in layout.items()}
    return {key: names.index(name) for key, name in found.items() if name}


def _first_lines(source: bytes, count: int) -> list[str]:
    lines = islice(BytesIO(source), count)
    return [line[:40_000].decode(errors="replace").rstrip("\n") for line in lines]


def _rows(source: bytes, header: Header, assembly: Assembly) -> Iterator[Row]:
    width = len(header.cells)
    # Trailing empty cells may be left off, but not the cells of the message itself.
    last_needed = max(
        header.columns.get(key, 0) for key in ("role", "content", "user", "assistant")
    )
    # The limit is process-wide, and 128 KB by default: less than one pasted document.
    csv.field_size_limit(max(csv.field_size_limit(), len(source)))
    titles = [cell.strip().casefold() for cell in header.cells]
    file, line, row_start, count = BytesIO(source), header.line + 1, 0, 0

    def lines() -> Iterator[str]:
        for raw in islice(file, header.line, None):
            assembly.check_count(line, count)
            assembly.check_length(line, file.tell() - row_start)
            yield raw.decode(errors="surrogatepass")

    reader = csv.reader(lines(), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            filled = {place: text for place, cell in enumerate(cells) if (text := cell.strip())}
            if filled and (len(cells) <= last_needed or max(filled) >= width):
                cause = Problem(
                    "Cells in the row: {found}, but in the header: {expected}. "
                    "Put quotes around a text that holds the separator or a line break.",
                    found=len(cells),
                    expected=width,
                )
                raise at_line(line, cause)
            # Joined exports repeat the header.
            if filled and [cell.strip().casefold() for cell in cells] != titles:
                count += 1
                yield line, filled
            line, row_start = header.line + reader.line_num + 1, file.tell()
    except csv.Error:
        cause = Problem("A quoted cell is not closed, or a quote inside it is not doubled.")
        raise at_line(line, cause) from None
