"""What `pin` takes from messages: users' sentences, and tools' results as labelled records."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..messages import compact_json
from ..text import sentences_of, words_of
from ..values import Message, ToolCall

Record: TypeAlias = dict[str, "str | list[Record]"]
"""Values by label. An object or a list inside it is a list of records."""

UNLABELLED = ""
ARGUMENTS = "args"
RESULT = "result"
GROUP = "group"
KEY = "key"

_MAX_DEPTH = 8
_PASSAGE_CHARS = 240
# A sentence this short, such as "No.", stays with the next one.
_FRAGMENT_CHARS = 3
_SHORT_REPLY_WORDS = 8
_SHORT_OPENING_WORDS = 2
_MAX_QUESTIONS = 3
_QUESTION_MARK = re.compile(r"\?(?!\w)|[？؟]")


class Entry(NamedTuple):
    """One tool result, or what a user said in one message."""

    tool: str | None
    """This is `None` for a user's message."""
    record: Record
    """A user's record has one label: the question that a short reply answers, or else none."""
    speaker: str = ""
    times: int = 1


def read_entries(messages: Sequence[Message]) -> Iterator[Entry]:
    question = ""
    waiting: list[ToolCall] = []
    for message in messages:
        if message.role == "assistant":
            waiting = list(message.tool_calls)
            question = _questions(message.text)
        elif message.role == "tool":
            call = next((call for call in waiting if call.id == message.tool_call_id), None)
            if call:
                waiting.remove(call)
            name = call.name if call else message.name or "unknown"
            yield Entry(name, _tool_record(call.arguments if call else "", message.text))
        else:
            label = question if _is_short_reply(message.text) else UNLABELLED
            yield Entry(None, {label: _unlabelled(_sentences(message.text))}, message.name or "")


def without_repeats(entries: Sequence[Entry]) -> list[Entry]:
    """Keep equal entries once, at the last one's place and with their count.

    A sentence too stays only where its speaker last said it. A "no" to another question is new.
    """
    heard: set[tuple[str, str, str]] = set()
    kept: dict[str, Entry] = {}
    for entry in reversed(entries):
        key = compact_json([entry.tool, entry.speaker, entry.record])
        if later := kept.get(key):
            kept[key] = later._replace(times=later.times + entry.times)
        elif entry.tool is not None:
            kept[key] = entry
        else:
            (question,) = entry.record
            said = dict.fromkeys(values(entry.record))
            if fresh := [text for text in said if (entry.speaker, question, text) not in heard]:
                kept[key] = entry._replace(record={question: _unlabelled(fresh)})
            heard.update((entry.speaker, question, text) for text in said)
    return list(reversed(kept.values()))


def is_question(sentence: str) -> bool:
    return bool(_QUESTION_MARK.search(sentence))


def values(record: Record) -> Iterator[str]:
    """Yield every text in the record, however deep."""
    for value in record.values():
        if isinstance(value, str):
            yield value
        else:
            for row in value:
                yield from values(row)


def _tool_record(arguments: str, result: str) -> Record:
    """Return the result, with those of the call's arguments that the result does not repeat."""
    returned = _read(result)
    if ARGUMENTS in returned:
        returned = {RESULT: [returned]}
    given = {} if arguments == "{}" else _read(arguments)
    asked = {label: value for label, value in given.items() if returned.get(label) != value}
    if asked:
        return {ARGUMENTS: [asked], **returned}
    # That the call was made is a fact too.
    return returned or {RESULT: ""}


def _read(text: str) -> Record:
    return _as_record(_parse(text), 0, RESULT) if text.strip() else {}


def _parse(text: str) -> Any:
    """Parse JSON, or what `str()` makes of a Python dict or list. Return other text as it is."""
    if text.lstrip()[:1] not in ("{", "["):
        return text
    try:
        # Numbers stay as they were written: 19.90 is not 19.9 to someone who searches for it.
        return json.loads(text, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text


def _convert(value: Any, depth: int) -> str | list[Record]:
    """Return a parsed value as a text or as rows. JSON inside a string is parsed too."""
    if isinstance(value, str):
        parsed = _parse(value) if 0 < depth < _MAX_DEPTH else value
        return _text(value) if isinstance(parsed, str) else _convert(parsed, depth + 1)
    if not value or not isinstance(value, dict | list | tuple):
        return compact_json(value)
    if depth >= _MAX_DEPTH:
        return _text(str(value))
    if not isinstance(value, dict):
        return _rows(value, depth)
    if all(isinstance(item, dict) and key in item.values() for key, item in value.items()):
        return _rows(list(value.values()), depth)
    if _is_index(value):
        return _rows([{KEY: key, **item} for key, item in value.items()], depth)
    return [{str(label): _convert(item, depth + 1) for label, item in value.items()}]


def _is_index(value: dict[Any, Any]) -> bool:
    """Return whether the dict maps names to similar records."""
    if len(value) < 2 or not all(isinstance(item, dict) for item in value.values()):
        return False
    first, *others = (item.keys() for item in value.values())
    return KEY not in first and all(labels == first for labels in others)


def _rows(items: Sequence[Any], depth: int) -> list[Record]:
    if all(isinstance(item, list) and item and _are_objects(item) for item in items):
        # Combinations, such as routes or bundles, repeat their members: list each once.
        members: dict[str, tuple[Record, list[str]]] = {}
        for number, item in enumerate(items, 1):
            for row in _rows(item, depth + 1):
                members.setdefault(compact_json(row), (row, []))[1].append(str(number))
        return [{**row, GROUP: ",".join(groups)} for row, groups in members.values()]
    return [_as_record(item, depth + 1, UNLABELLED) for item in items]


def _as_record(item: Any, depth: int, label: str) -> Record:
    """Return an object as a record, and any other value as a record with that one label."""
    value = _convert(item, depth)
    if isinstance(item, dict) and isinstance(value, list) and len(value) == 1:
        return value[0]
    return {label: value}


def _are_objects(items: Sequence[Any]) -> bool:
    return all(isinstance(item, dict) and GROUP not in item for item in items)


def _text(text: str) -> str | list[Record]:
    """Return a short text whole, and a long one in passages that can give way one by one."""
    if len(text) <= _PASSAGE_CHARS and "\n" not in text:
        return " ".join(text.split())
    blocks = re.split(r"\n\s*\n", text.strip())
    passages: list[str] = []
    for block in blocks:
        # A short paragraph is likely to be one record, written over several lines.
        if len(blocks) > 1 and len(block) <= _PASSAGE_CHARS:
            passages.append(block)
            continue
        for line in block.splitlines():
            passages += [line] if len(line) <= _PASSAGE_CHARS else _sentences(line)
    return _unlabelled(passages) or ""


def _questions(text: str) -> str:
    """Return the last few questions. The very last may be a mere "Or not?"."""
    return " ".join([s for s in _sentences(text) if is_question(s)][-_MAX_QUESTIONS:])


def _is_short_reply(text: str) -> bool:
    """Return whether a message is too short to stand alone, or opens as "No thanks." does."""
    if len(words_of(text)) <= _SHORT_REPLY_WORDS:
        return True
    return len(words_of(sentences_of(text)[0])) <= _SHORT_OPENING_WORDS


def _sentences(text: str) -> list[str]:
    """Return the sentences, with each long one cut into passages."""
    found: list[str] = []
    for sentence in sentences_of(text):
        if found and len(found[-1]) <= _FRAGMENT_CHARS:
            sentence = f"{found.pop()} {sentence}"
        if len(sentence) <= _PASSAGE_CHARS:
            found.append(sentence)
        else:
            found += textwrap.wrap(sentence, _PASSAGE_CHARS, break_on_hyphens=False)
    return found


def _unlabelled(passages: Iterable[str]) -> list[Record]:
    return [{UNLABELLED: " ".join(passage.split())} for passage in passages if passage.strip()]
