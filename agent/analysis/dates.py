"""Dates in folded text. The matcher gives one key to all the ways to write a date."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..middleware.text import word_list

# The list has the twelve English names, and then the twelve Russian ones.
_MONTHS = word_list("grammar", "months")
_MONTH_NUMBERS = {name[:3]: at % 12 + 1 for at, name in enumerate(_MONTHS)}

_NAME = "|".join([*(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS), "sept"])
_NUMBER = "0[1-9]|1[0-2]"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# The year may follow the end of a range, as in "March 14-16, 2026".
_AND_YEAR = rf"(?:(?P<range>[-–]\d\d?)?(?:\.?,?| of) {_YEAR}(?![\d-])(?: года| ?г\b\.?)?)?"
# A pattern is searched for much faster if it starts with a digit, and looks back after it.
_PATTERNS = (
    re.compile(rf"\b(?P<month>{_NAME})\.?\s(?P<day>\d\d?)(?:st|nd|rd|th)?\b{_AND_YEAR}"),
    re.compile(
        rf"(?P<day>\d(?<!\w.)\d?)(?:st|nd|rd|th|-?го)?\s(?:of )?(?P<month>{_NAME})\b{_AND_YEAR}"
    ),
    re.compile(rf"(?P<year>[12](?<![^\W_].)\d{{3}})-(?P<month>{_NUMBER})-(?P<day>\d\d)(?!\d)"),
    re.compile(rf"(?P<day>\d(?<![\w.].)\d?)\.(?P<month>{_NUMBER})\.{_YEAR}(?!\.?\d)"),
)


class Date(NamedTuple):
    day: int
    month: int
    year: str | None

    @property
    def keys(self) -> tuple[str, ...]:
        """Return the keys that a text with this date has."""
        return (self._key(self.year), self._key("any"))

    @property
    def accepted_keys(self) -> tuple[str, ...]:
        """Return the keys of the dates that match this one. Two stated years must be equal."""
        if self.year is None:
            return (self._key("any"),)
        return (self._key(self.year), self._key(None))

    @property
    def clue(self) -> str:
        """Return a quick pattern that every text with this date matches."""
        english, russian = _MONTHS[self.month - 1], _MONTHS[self.month + 11]
        in_english = rf"{english[:3]}(?:{english[3:]}|t)?(?![a-z])"
        in_digits = rf"-{self.month:02}-{self.day:02}|\.{self.month:02}\."
        return f"{in_english}|{russian[:3]}|{in_digits}"

    def _key(self, year: str | None) -> str:
        return f"date {self.day} {self.month} {year}"


def as_date(folded: str) -> Date | None:
    """Return the date that the whole text is, if it is one."""
    for pattern in _PATTERNS:
        found = pattern.fullmatch(folded)
        if found and not found.groupdict().get("range"):
            return _date(found)
    return None


def dates_in(folded: str, start: int, end: int) -> Iterator[tuple[Date, re.Match[str]]]:
    for pattern in _PATTERNS:
        for found in pattern.finditer(folded, start, end):
            yield _date(found), found


def _date(found: re.Match[str]) -> Date:
    month = found["month"]
    number = int(month) if month.isdecimal() else _MONTH_NUMBERS[month[:3]]
    return Date(int(found["day"]), number, found["year"])
