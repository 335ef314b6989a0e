"""What gives way when `pin`'s notes pass their budget: every value is ranked, the lowest go.

The ranks are the constants below, the lowest first. A value never outlives its record's identifier.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence, Set
from typing import TypeAlias

from ..text import words_of
from .records import ARGUMENTS, GROUP, KEY, RESULT, UNLABELLED, Entry, Record, is_question, values

_Ranks: TypeAlias = dict[str, "float | list[_Ranks]"]
"""The shape of a record, with a rank in place of each value."""

_MINOR = 1.0
"""A wide record's clock times, breakdowns of numbers and prose; small talk."""
_DETAIL = 2.0
"""Other prose, a question that names nothing, and the details of a record inside another."""
_PART = 3.0
"""Such a record's identifiers, dates and names."""
_RECORD = 4.0
"""A whole record. The oldest goes first."""
_STATEMENT = 5.0
"""A user's short statement or reply, or a sentence with a name, a number or an identifier."""
_MENTIONED = 0.5
"""Added for a record that the user or the assistant has named."""
_TIE = 1e-6
_WIDE_RECORD = 8
# A record's fields give way together, unless it is a long mapping.
_FIELDS_AT_ONCE = 32

_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[\w#-]{3,40}|[A-Z]{5,12}")
_ID_LABEL = re.compile(r"(?i:(?:^|[\W_])id$)|[a-z]Id$")
_JOINED = re.compile(r"\w\w[-_/.:@=]+\w|[a-z][A-Z]|[`#@]\w")
_NUMBER = re.compile(r"-?[\d.,]+")
_DATE = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}")
_CLOCK = re.compile(r"\d:\d\d:\d\d")
_ABOUT_SELF = re.compile(r"(?i)\b(?:my|our|i am|i['’]m|я|мо[йяеёию]|мое[гйм]\w*|меня|мне)\b")


def fit(
    entries: Sequence[Entry], fits: Callable[[list[Entry]], bool], mentioned: Set[str]
) -> list[Entry]:
    """Return as many of the highest-ranking values as `fits` accepts, each still in its record."""
    ranks = list(_rank(entries, mentioned))
    levels = sorted({rank for tree in ranks for rank in _flatten(tree)})
    at = bisect_left(levels, True, key=lambda least: fits(_keep(entries, ranks, least)))
    return _keep(entries, ranks, levels[at]) if at < len(levels) else []


def without_minor(entries: Sequence[Entry], mentioned: Set[str]) -> list[Entry]:
    """Return the entries without the results' minor details, unless somebody has quoted those."""
    ranks = [
        _uniform(entry.record, _STATEMENT) if entry.tool is None else tree
        for entry, tree in zip(entries, _rank(entries, mentioned), strict=True)
    ]
    return _keep(entries, ranks, (_MINOR + _MENTIONED + _DETAIL) / 2)


def _keep(entries: Sequence[Entry], ranks: Sequence[_Ranks], least: float) -> list[Entry]:
    """Return the entries with only the values whose rank is at least `least`."""
    pruned = (_prune(e.record, tree, least) for e, tree in zip(entries, ranks, strict=True))
    return [e._replace(record=record) for e, record in zip(entries, pruned, strict=True) if record]


def _rank(entries: Sequence[Entry], mentioned: Set[str]) -> Iterator[_Ranks]:
    heard: set[str] = set()
    for at, (tool, record, *_) in enumerate(entries):
        if tool is None:
            # Among equals the earliest statement stays, and the latest result.
            (question,) = record
            ranks = _speech_ranks(question, list(values(record)), heard)
            yield {question: [{UNLABELLED: rank - at * _TIE} for rank in ranks]}
            continue
        tree = _record_ranks(record, mentioned, at * _TIE, nested=False)
        asked = record.get(ARGUMENTS)
        if isinstance(asked, list) and not _key(record) and len(list(values(asked[0]))) <= 3:
            # Only the arguments say which record this is.
            tree[ARGUMENTS] = [_uniform(asked[0], max(_flatten(tree)))]
        yield tree


def _speech_ranks(question: str, sentences: list[str], heard: set[str]) -> list[float]:
    ranks = [_sentence_rank(sentence, heard) for sentence in sentences]
    if question and ranks and not is_question(sentences[0]):
        # "No" is as new as its question, and what follows it must not pass for the answer.
        ranks[0] = max(*ranks, _STATEMENT + _novelty(question, heard))
    return ranks


def _sentence_rank(sentence: str, heard: set[str]) -> float:
    """Rank a short sentence that says something new high, whatever its language."""
    said = words_of(sentence)
    named = _named(sentence)
    density = _novelty(sentence, heard)
    if not named and is_question(sentence):
        # It may be a wish, as "Can you make it vegan?" is, or idle. Its shape does not tell.
        return (_DETAIL if density else _MINOR) + density
    about_self = bool(_ABOUT_SELF.search(sentence))
    # Much small talk is short and about oneself. It must not outrank a sentence with a name.
    if about_self and (named or len(said) <= 12):
        return _STATEMENT + 1 + density
    is_short = len(said) <= 8 and density > 0
    if named or is_short:
        return _STATEMENT + density
    return (_DETAIL if about_self else _MINOR) + density


def _novelty(sentence: str, heard: set[str]) -> float:
    """Return how much of the sentence is new, from 0 to 1, and add its words to `heard`."""
    new = {word.casefold() for word in words_of(sentence)} - heard
    heard |= new
    weight = len(new) + 2 * sum(word.casefold() in new for word in _named(sentence))
    return weight / (weight + 1 + len(sentence) / 4)


def _named(sentence: str) -> list[str]:
    """Return the sentence's numbers, names, and identifiers such as prod-eu or src/main.py."""
    joined = {word for part in sentence.split() if _JOINED.search(part) for word in words_of(part)}
    return [
        word
        for at, word in enumerate(words_of(sentence))
        if word in joined or re.search(r"\d", word) or (at > 0 and _is_name(word))
    ]


def _record_ranks(record: Record, mentioned: Set[str], bonus: float, *, nested: bool) -> _Ranks:
    """Rank a tool's record. `bonus` is added to each rank, and decides between equal values."""
    key = _key(record)
    if key is not None and record[key] in mentioned and bonus < _MENTIONED / 2:
        bonus += _MENTIONED
    # An envelope such as {"count": 2, "orders": [...]} is no record of its own.
    is_record = key is not None or len(record) > 4
    is_wide = UNLABELLED not in record and len(list(values(record))) > _WIDE_RECORD
    # One breakdown, such as net, tax and total, is the record's amount. Several are statistics.
    breakdowns = {label for label, value in record.items() if _is_breakdown(value)}
    ranks: _Ranks = {}
    for place, (label, value) in enumerate(record.items(), 1):
        if place % _FIELDS_AT_ONCE == 0:
            bonus -= _TIE**2
        if isinstance(value, str):
            ranks[label] = bonus + _value_rank(label, value, nested, is_wide)
        elif is_record and label in breakdowns and len(breakdowns) > 1:
            ranks[label] = [_breakdown_ranks(value[0], mentioned, bonus)]
        else:
            inside = nested or label == ARGUMENTS or (is_record and label != RESULT)
            ranks[label] = [
                _record_ranks(row, mentioned, bonus - at * _TIE**2, nested=inside)
                for at, row in enumerate(value)
            ]
    if key is not None:
        # No value outlives the name of its record.
        ranks[key] = max(_flatten(ranks))
    return ranks


def _value_rank(label: str, value: str, nested: bool, is_wide: bool) -> float:
    is_prose = label != RESULT and value.count(" ") > 5
    is_time = label != RESULT and _CLOCK.search(value)
    if is_wide and (is_prose or is_time or label == GROUP):
        return _MINOR
    if is_prose:
        return _PART if re.search(r"\d", value) and not nested else _DETAIL
    if not nested:
        return _RECORD
    is_part = _IDENTIFIER.fullmatch(value) or _DATE.fullmatch(value) or _is_name(value)
    return _PART if is_part else _DETAIL


def _breakdown_ranks(numbers: Record, mentioned: Set[str], bonus: float) -> _Ranks:
    # Any text holds some one- or two-digit number by chance.
    return {
        label: bonus + (_DETAIL if len(number) > 2 and number in mentioned else _MINOR)
        for label, number in numbers.items()
    }


def _key(record: Record) -> str | None:
    """Return the label of the field that identifies the record."""
    texts = {label: value for label, value in record.items() if isinstance(value, str)}
    by_label = (label for label in texts if label == KEY or _ID_LABEL.search(label))
    by_value = (label for label, value in texts.items() if _IDENTIFIER.fullmatch(value))
    return next(by_label, None) or next(by_value, None)


def _is_name(word: str) -> bool:
    return len(word) > 1 and word.isalpha() and word.istitle()


def _is_breakdown(rows: str | list[Record]) -> bool:
    """Return whether the value is one record of numbers alone, such as net, tax and total."""
    if isinstance(rows, str) or len(rows) != 1:
        return False
    record = rows[0]
    numbers = all(isinstance(value, str) and _NUMBER.fullmatch(value) for value in record.values())
    return len(record) > 2 and numbers and not _key(record)


def _uniform(record: Record, rank: float) -> _Ranks:
    return {
        label: rank if isinstance(value, str) else [_uniform(row, rank) for row in value]
        for label, value in record.items()
    }


def _flatten(ranks: _Ranks) -> Iterator[float]:
    for rank in ranks.values():
        if isinstance(rank, list):
            for inner in rank:
                yield from _flatten(inner)
        else:
            yield rank


def _prune(record: Record, ranks: _Ranks, least: float) -> Record:
    kept: Record = {}
    for label, value in record.items():
        rank = ranks[label]
        if isinstance(value, list) and isinstance(rank, list):
            rows = (_prune(row, inner, least) for row, inner in zip(value, rank, strict=True))
            if left := [row for row in rows if row]:
                kept[label] = left
        elif isinstance(rank, float) and rank >= least:
            kept[label] = value
    return kept
