"""Plain text, in which a message starts with `User:` or `Assistant:` and may run over lines."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ...decoding import lines_of
from ...middleware.values import Message, Role
from ...problems import Problem
from .builder import TranscriptBuilder
from .names import SPEAKERS, fold, spellings
from .notes import excerpt

_LABEL = re.compile(
    r"""
    (?: (?P<time> [\[(]? \d [\d:.,/ TZ+-]{3,30} (?:[AP]M)? [\])]? ) [\s-]{0,3} )?  # [10:02]
    (?: \#{1,4}\s? | [-•>]\s )? [*_\[]{0,2}                    # a heading, a bullet or bold type
    (?P<name> [^\W\d_]{1,15} (?:-бот)? ) (?:[ ]said)?
    (?: [ ] (?P<remark> \( [^()]{1,40} \) ) )?                 # Operator (Oleg)
    (?: [*_\]]{0,2} \s? [:：] (?: \*{1,2} (?=\s|$) )? | \] (?=\s|$) )  # a colon, or the ] of [user]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HEADING = re.compile(r"(?:#{1,4} |\*\*)(?P<name>\w{1,15})(?:\*\*)?\s*$")
# The colours of a terminal, and the marks of no width that come along from a web page.
_INVISIBLE = re.compile(r"\x1b\[[\d;]{0,20}m|^[\u200b\u200e\u200f]+")
_RULE = re.compile(r"\s*(?:-{3,}|={3,})\s*")
# Other names, such as `Model:`, `Customer:` and `A:`, also open ordinary lines inside a message.
_USUAL_NAMES = spellings(
    "user human assistant ai bot chatgpt system пользователь ассистент бот система"
)


class _Label(NamedTuple):
    """A line that starts with a speaker's name."""

    line: int
    name: str
    role: Role
    length: int
    has_remark: bool


def opens_as_dialogue(source: bytes, within_lines: int) -> bool:
    """Return whether a speaker starts that early, and more follow. `Support: May` is a title."""
    labels = list(_labels(islice(lines_of(source), 1000)))
    return len(labels) > 1 and labels[0].line <= within_lines


def read_plain(source: bytes, builder: TranscriptBuilder) -> None:
    notes = builder.notes
    labels = _find_speakers(source, builder)
    lines = lines_of(source)
    for number, line in enumerate(islice(lines, labels[0].line - 1), 1):
        title = _opening(line)
        if fold(title):
            note = Problem("“{text}” before the first message was left out.", text=excerpt(title))
            notes.add(note, number)

    draft = None
    for label, following in zip(labels, [*labels[1:], None], strict=True):
        notes.line = label.line
        further_lines = following.line - label.line - 1 if following else None
        first = _opening(next(lines))[label.length :]
        rest = [_INVISIBLE.sub("", line).rstrip() for line in islice(lines, further_lines)]
        text = "\n".join([first, *rest]).strip()
        above, _, last_line = text.rpartition("\n")
        ends_with_rule = above and _RULE.fullmatch(last_line)
        if label.has_remark:
            notes.add(Problem("A time or remark beside the speaker was left out."))
        draft = draft or builder.start()
        if label.role == "system" and draft.messages:
            notes.add(Problem("A system message starts inside a conversation."))
        elif label.role == draft.last_role:
            notes.add(Problem("One side speaks twice in a row. Is a speaker above misspelled?"))
        builder.add(draft, Message("", label.role, above.rstrip() if ends_with_rule else text))
        reply_is_over = label.role == "assistant" and following and following.role != "assistant"
        if ends_with_rule and reply_is_over:
            draft = None


def _find_speakers(source: bytes, builder: TranscriptBuilder) -> list[_Label]:
    """Return the labels that start a message. Refuse a text in which only one side speaks."""
    notes = builder.notes
    labels = []
    for label in _labels(lines_of(source)):
        labels.append(label)
        notes.line = label.line
        builder.check_count(len(labels))
    usually_named = {label.role for label in labels if label.name in _USUAL_NAMES}
    numbered = enumerate(lines_of(source), 1)
    fences = [number for number, line in numbered if line.count("```") % 2 == 1]
    speakers = []
    for label in labels:
        is_second_name = label.role in usually_named and label.name not in _USUAL_NAMES
        fences_above = bisect_left(fences, label.line)
        is_in_closed_fence = fences_above % 2 == 1 and fences_above < len(fences)
        # Plain text has no calls for a `Tool:` line to answer.
        if label.role == "tool" or is_second_name or is_in_closed_fence:
            note = Problem("“{name}:” was read as text, not as a speaker.", name=label.name)
            notes.add(note, label.line)
        else:
            speakers.append(label)

    if not speakers:
        openings = enumerate(map(_opening, lines_of(source)), 1)
        notes.line, first = next(((number, text) for number, text in openings if text), (1, ""))
        raise Problem(
            "“{text}” starts no known format. Expected JSON, a table with columns “role” and "
            "“content” or “question” and “answer”, or lines that start with “User:” and "
            "“Assistant:”.",
            text=excerpt(first),
        )
    if not {"user", "assistant"} <= {label.role for label in speakers}:
        notes.line = speakers[0].line
        raise Problem("Only one side speaks. Start messages with “User:” and “Assistant:”.")
    return speakers


def _labels(lines: Iterator[str]) -> Iterator[_Label]:
    for number, line in enumerate(map(_opening, lines), 1):
        match = _LABEL.match(line) or _HEADING.match(line)
        if match and (name := fold(match["name"])) in SPEAKERS:
            has_remark = match.re is _LABEL and any(match.group("time", "remark"))
            yield _Label(number, name, SPEAKERS[name], match.end(), has_remark)


def _opening(line: str) -> str:
    return _INVISIBLE.sub("", line.lstrip()).strip()
