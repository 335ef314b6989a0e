"""Plain text, in which a message starts with `User:` or `Assistant:` and may run over lines."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import NamedTuple

from ...middleware.values import Message, Role
from ...problems import Problem
from .builder import DraftConversation, TranscriptBuilder
from .names import SPEAKERS, fold, spellings
from .notes import Notes, excerpt

_LONGEST_LABEL = 300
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
_INVISIBLE = re.compile(r"\x1b\[[\d;]{0,20}m|^[\u200b\u200e\u200f]+", re.MULTILINE)
_RULE = re.compile(r"\s*(?:-{3,}|={3,})\s*")
# Other names, such as `Model:`, `Customer:` and `A:`, also open ordinary lines inside a message.
_USUAL_NAMES = spellings(
    "user human assistant ai bot chatgpt system пользователь ассистент бот система"
)


class _Line(NamedTuple):
    number: int
    offset: int
    opening: str
    """Enough of the line to hold a label."""
    toggles_fence: bool


class _Label(NamedTuple):
    """A line that starts with a speaker's name."""

    line: int
    offset: int
    name: str

    @property
    def role(self) -> Role:
        return SPEAKERS[self.name]


def opens_as_dialogue(source: bytes, within_lines: int) -> bool:
    """Return whether a speaker starts that early, and more follow. `Support: May` is a title."""
    numbers = [line.number for line in islice(_lines(source), 1000) if _match_label(line.opening)]
    return len(numbers) > 1 and numbers[0] <= within_lines


def read_plain(source: bytes, builder: TranscriptBuilder) -> None:
    notes = builder.notes
    labels = _find_speakers(source, builder)
    _check_dialogue(source, labels, notes)
    for line in islice(_lines(source), labels[0].line - 1):
        if fold(line.opening):
            title = excerpt(line.opening)
            note = Problem("“{text}” before the first message was left out.", text=title)
            notes.add(note, line.number)

    draft = None
    for label, following in zip(labels, [*labels[1:], None], strict=True):
        notes.line = label.line
        end = following.offset if following else len(source)
        text = _without_label(source[label.offset : end], notes)
        above, _, last_line = text.rpartition("\n")
        ends_with_rule = bool(above and _RULE.fullmatch(last_line))
        if ends_with_rule:
            text = above.rstrip()
        if draft is None:
            draft = builder.start()
        _note_odd_order(draft, label.role, notes)
        builder.add(draft, Message("", label.role, text))
        reply_is_over = label.role == "assistant" and following and following.role != "assistant"
        if ends_with_rule and reply_is_over:
            draft = None


def _find_speakers(source: bytes, builder: TranscriptBuilder) -> list[_Label]:
    """Return the labels that start a message, and note those that are read as text."""
    labels, fenced_lines = _find_labels(source, builder)
    usually_named = {label.role for label in labels if label.name in _USUAL_NAMES}
    speakers = []
    for label in labels:
        is_second_name = label.role in usually_named and label.name not in _USUAL_NAMES
        # Plain text has no calls for a `Tool:` line to answer.
        if label.role == "tool" or is_second_name or label.line in fenced_lines:
            note = Problem("“{name}:” was read as text, not as a speaker.", name=label.name)
            builder.notes.add(note, label.line)
        else:
            speakers.append(label)
    return speakers


def _find_labels(source: bytes, builder: TranscriptBuilder) -> tuple[list[_Label], set[int]]:
    """Return every label, and the lines of those in a code fence that is closed again."""
    labels: list[_Label] = []
    fenced_lines: set[int] = set()
    labels_before_fence = None
    for line in _lines(source):
        if match := _match_label(line.opening):
            labels.append(_Label(line.number, line.offset, fold(match["name"])))
            builder.notes.line = line.number
            builder.check_count(len(labels))
        if not line.toggles_fence:
            continue
        if labels_before_fence is None:
            labels_before_fence = len(labels)
        else:
            fenced_lines.update(label.line for label in labels[labels_before_fence:])
            labels_before_fence = None
    return labels, fenced_lines


def _check_dialogue(source: bytes, labels: list[_Label], notes: Notes) -> None:
    """Refuse the text unless both the user and the assistant speak in it."""
    if not labels:
        first = next((line for line in _lines(source) if line.opening), None)
        notes.line = first.number if first else 1
        raise Problem(
            "“{text}” starts no known format. Expected JSON, a table with columns “role” and "
            "“content” or “question” and “answer”, or lines that start with “User:” and "
            "“Assistant:”.",
            text=excerpt(first.opening if first else ""),
        )
    if not {"user", "assistant"} <= {label.role for label in labels}:
        notes.line = labels[0].line
        raise Problem("Only one side speaks. Start messages with “User:” and “Assistant:”.")


def _without_label(message: bytes, notes: Notes) -> str:
    """Return a message's text, without its label and the spaces that end its lines."""
    visible = _INVISIBLE.sub("", message.decode(errors="surrogatepass"))
    text = "\n".join(line.rstrip() for line in visible.split("\n")).strip()
    match = _match_label(text[:_LONGEST_LABEL].partition("\n")[0])
    if match is None:
        return text
    found = match.groupdict()
    if found.get("time") or found.get("remark"):
        notes.add(Problem("A time or remark beside the speaker was left out."))
    return text[match.end() :].lstrip()


def _note_odd_order(draft: DraftConversation, role: Role, notes: Notes) -> None:
    if role == "system" and draft.messages:
        notes.add(Problem("A system message starts inside a conversation."))
    elif role == draft.last_role:
        notes.add(Problem("One side speaks twice in a row. Is a speaker above misspelled?"))


def _lines(source: bytes) -> Iterator[_Line]:
    offset = 0
    for number, line in enumerate(BytesIO(source), 1):
        opening = line.lstrip()[:_LONGEST_LABEL].decode(errors="ignore")
        toggles_fence = line.count(b"```") % 2 == 1
        yield _Line(number, offset, _INVISIBLE.sub("", opening).strip(), toggles_fence)
        offset += len(line)


def _match_label(line: str) -> re.Match[str] | None:
    match = _LABEL.match(line) or _HEADING.match(line)
    return match if match and fold(match["name"]) in SPEAKERS else None
