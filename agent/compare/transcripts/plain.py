"""Plain text, in which a message starts with `User:` or `Assistant:` and may run over lines."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice, pairwise
from typing import NamedTuple

from ...middleware.values import Message
from ...problems import Problem
from .assembly import Assembly, drained
from .names import ROLES, fold, spellings
from .notes import at_line, excerpt

_LABEL_BYTES = 300
_TIME = r"[\[(]?\d[\d:.,/ TZ+-]{3,30}(?:[AP]M)?[\])]?"
_LABEL = re.compile(
    rf"(?:(?P<time>{_TIME})[\s-]{{0,3}})?(?:\#{{1,4}}\s?|[-•>]\s)?[*_\[]{{0,2}}"
    rf"(?P<name>[^\W\d_]{{1,15}}(?:-бот)?)(?: said)?(?: (?P<detail>\([^()]{{1,40}}\)))?"
    r"(?:[*_\]]{0,2}\s?[:：](?:\*{1,2}(?=\s|$))?|\](?=\s|$))",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(?:#{1,4} |\*\*)(?P<name>\w{1,15})(?:\*\*)?\s*$")
# Text copied from a terminal or a web page.
_INVISIBLE = re.compile(r"\x1b\[[\d;]{0,20}m|^[\u200b\u200e\u200f]+", re.MULTILINE)
_RULE = re.compile(r"\s*(?:-{3,}|={3,})\s*")
# Others, such as `Model:`, `Customer:` and `A:`, also open ordinary lines inside a message.
_SURE_NAMES = spellings(
    "user human assistant ai bot chatgpt system пользователь ассистент бот система"
)


class _Label(NamedTuple):
    line: int
    start: int
    """The offset of its line."""
    name: str


def opens_as_dialogue(source: bytes, within_lines: int) -> bool:
    """Whether someone speaks that early, and is not the only one: a title may be `Support: May`."""
    speaking = [line for line, _, text in islice(_lines(source), 1000) if _label(text)]
    return len(speaking) > 1 and speaking[0] <= within_lines


def read_plain(source: bytes, assembly: Assembly) -> None:
    labels = _speakers(source, assembly)
    if not labels:
        line, _, first = next((found for found in _lines(source) if found[2]), (1, 0, ""))
        cause = Problem(
            "“{text}” starts no known format. Expected JSON, a table with columns “role” and "
            "“content” or “question” and “answer”, or lines that start with “User:” and "
            "“Assistant:”.",
            text=excerpt(first),
        )
        raise at_line(line, cause)
    if not {"user", "assistant"} <= {ROLES[label.name] for label in labels}:
        cause = Problem("Only one side speaks. Start messages with “User:” and “Assistant:”.")
        raise at_line(labels[0].line, cause)
    for line, _, title in islice(_lines(source), labels[0].line - 1):
        if fold(title):
            cause = Problem("“{text}” before the first message was left out.", text=excerpt(title))
            assembly.notes.add(line, cause)

    draft = None
    labels.append(_Label(0, len(source), ""))
    for (line, start, name), following in pairwise(drained(labels)):
        assembly.check_length(line, following.start - start)
        text = source[start : following.start].decode(errors="surrogatepass")
        text = "\n".join(map(str.rstrip, _INVISIBLE.sub("", text).split("\n"))).lstrip()
        role, label = ROLES[name], _label(text.partition("\n")[0][:_LABEL_BYTES])
        body = text[label.end() if label else 0 :].strip()
        above, _, last = body.rpartition("\n")
        ruled = bool(above and _RULE.fullmatch(last))
        draft = draft or assembly.start(line)
        if label and any(map(label.groupdict().get, ("time", "detail"))):
            assembly.notes.add(line, Problem("A time or remark beside the speaker was left out."))
        if role == "system" and draft.entries:
            assembly.notes.add(line, Problem("A system message starts inside a conversation."))
        elif draft.last_role == role:
            cause = Problem("One side speaks twice in a row. Is a speaker above misspelled?")
            assembly.notes.add(line, cause)
        assembly.add(draft, line, Message("", role, above.rstrip() if ruled else body))
        if ruled and role == "assistant" and ROLES.get(following.name) != role:
            draft = None


def _speakers(source: bytes, assembly: Assembly) -> list[_Label]:
    """The lines that start a message."""
    found: list[_Label] = []
    fenced: set[int] = set()
    fence_start = None
    for line, start, text in _lines(source):
        assembly.check_count(line, len(found))
        if label := _label(text):
            found.append(_Label(line, start, fold(label["name"])))
        if source.count(b"```", start, source.find(b"\n", start) + 1 or None) % 2:
            if fence_start is not None:
                fenced.update(label.line for label in found[fence_start:])
            fence_start = len(found) if fence_start is None else None
    sure_roles = {ROLES[label.name] for label in found if label.name in _SURE_NAMES}
    speakers = []
    for speaker in found:
        role = ROLES[speaker.name]
        # Plain text has no calls for a `Tool:` line to answer.
        doubtful = role == "tool" or (role in sure_roles and speaker.name not in _SURE_NAMES)
        if doubtful or speaker.line in fenced:
            cause = Problem("“{name}:” was read as text, not as a speaker.", name=speaker.name)
            assembly.notes.add(speaker.line, cause)
        else:
            speakers.append(speaker)
    return speakers


def _lines(source: bytes) -> Iterator[tuple[int, int, str]]:
    """Each line's number and offset, and enough of its text to hold a label."""
    start = 0
    for line, raw in enumerate(BytesIO(source), 1):
        opening = raw.lstrip()[:_LABEL_BYTES].decode(errors="ignore")
        yield line, start, _INVISIBLE.sub("", opening).strip()
        start += len(raw)


def _label(line: str) -> re.Match[str] | None:
    match = _LABEL.match(line) or _HEADING.match(line)
    return match if match and fold(match["name"]) in ROLES else None
