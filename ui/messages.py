"""Message lists: one alone, or two aligned."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from threadglass.agent.analysis.matching import mentions, spans
from threadglass.agent.checkpoints.diff import align
from threadglass.agent.checkpoints.lists import REMOVE_ALL
from threadglass.agent.middleware import tokens
from threadglass.agent.middleware.values import Message
from threadglass.agent.problems import Sentence
from threadglass.agent.values import Change, ChangeKind

from .language import _, ngettext, number, worded
from .markup import escape, link, tag, text
from .visitor import Selection

SIGNS = {"kept": "", "removed": "−", "added": "+", "edited": "~"}
SHORT_CHARS = 240
MAX_CHARS = 50_000
_LONGEST_RUN = 8
_LONGEST_UNSENT_RUN = 3
_PEEK_CHARS = 30
_CALL = Sentence("call")
_ROLES = {
    "system": Sentence("system"),
    "user": Sentence("user"),
    "assistant": Sentence("agent"),
    "tool": Sentence("result"),
    "remove": Sentence("marker"),
}
_CHANGES = {
    "removed": Sentence("removed"),
    "added": Sentence("added"),
    "edited": Sentence("edited"),
}


@dataclass(slots=True)
class Allowance:
    """What one panel may still draw. A stranger's step can hold any amount."""

    rows: int = 5_000
    chars: int = 1_000_000
    rows_left_out: int = 0

    def take_rows(self, run: Sequence[Change]) -> Sequence[Change]:
        taken = run[: self.rows]
        self.rows -= len(taken)
        self.rows_left_out += len(run) - len(taken)
        return taken

    def take_chars(self, content: str) -> int:
        """How much of the text to draw. Its start is always drawn."""
        taken = min(len(content), MAX_CHARS, self.chars)
        self.chars -= taken
        return taken

    def close_list(self) -> str:
        count, self.rows_left_out = self.rows_left_out, 0
        return left_out(count)


@dataclass(frozen=True, slots=True)
class Style:
    facts: Sequence[str] = ()
    """Marked wherever they occur, and never folded away."""
    flagged: Collection[str] = ()
    """The ids of messages that a provider would reject."""
    unfold: tuple[str, Selection] | None = None
    """Where a fold leads when it is clicked. With none, nothing folds."""
    is_request: bool = False
    """Whether the list on the right is a request. What it lacks is still stored."""
    allowance: Allowance = field(default_factory=Allowance)

    def prose(self, content: str, short: int = SHORT_CHARS) -> str:
        return prose(content, self.facts, short, self.allowance.take_chars(content))


def left_out(count: int) -> str:
    return text("empty", _("… and {n} more, not shown", n=number(count)), "div") if count else ""


def size(messages: Sequence[Message]) -> str:
    count = ngettext("{n} message", "{n} messages", len(messages))
    return f"{count} · {token_count(tokens.count_tokens(messages))}"


def token_count(count: int, estimated: bool | None = None) -> str:
    return about(estimated) + ngettext("{n} token", "{n} tokens", count)


def about(estimated: bool | None = None) -> str:
    return "≈" if (tokens.is_estimated() if estimated is None else estimated) else ""


def speaker(message: Message) -> str:
    if message.summary:
        stand_ins = {"pin": _("pinned"), "recall": _("recalled"), "summarization": _("summary")}
        return stand_ins[message.summary]
    return worded(_CALL if message.tool_calls else _ROLES[message.role])


def comparison(
    before: Sequence[Message], after: Sequence[Message], titles: tuple[str, str], style: Style
) -> str:
    heads = (
        tag("div", "", text("", title, "b"), text("dim", size(messages)))
        for title, messages in zip(titles, (before, after), strict=True)
    )
    rows = []
    for is_gap, group in groupby(align(before, after), lambda c: c.kind in ("removed", "added")):
        run = list(group)
        if is_gap and style.allowance.rows:
            sides = ([c for c in run if c.kind == kind] for kind in ("removed", "added"))
            rows.append(tag("div", "pair", (tag("div", "", _rows(side, style)) for side in sides)))
        else:
            rows.extend(_rows(run, style))
    rows.append(style.allowance.close_list())
    # What a step only appended is at the bottom, so the list opens scrolled there.
    classes = "list from-end" if after[: len(before)] == before else "list"
    return tag("div", "pair heads", heads) + tag("div", classes, tag("div", "", rows))


def listing(messages: Sequence[Message], style: Style) -> str:
    rows = "".join(_rows([Change("kept", None, message) for message in messages], style))
    return rows + style.allowance.close_list()


def prose(
    content: str, facts: Sequence[str] = (), short: int = SHORT_CHARS, longest: int = MAX_CHARS
) -> str:
    """Text as it was typed. The rest of a long one opens on a click."""
    if len(content) <= short + 40:
        return tag("span", "text", _marked(content, facts))
    longest = max(longest, short)
    rest = _marked(content[short:longest], facts)
    if len(content) > longest:
        rest += text("dim", _("… and {n} more characters", n=number(len(content) - longest)))
    more = tag("span", "peek", _peek(content, facts, short)) + text("more", _("… show all"))
    start = tag("summary", "", _marked(content[:short], facts), more)
    return tag("details", "text", start, rest)


def _peek(content: str, facts: Sequence[str], shown: int) -> str:
    """The surroundings of each fact that the start of a long text does not show."""
    firsts = sorted(span for fact in facts for span in spans(content, fact)[:1] if span[1] > shown)
    return "".join(
        " … " + _marked(content[max(start - _PEEK_CHARS, 0) : end + _PEEK_CHARS], facts)
        for start, end in firsts
    )


def _rows(run: Sequence[Change], style: Style) -> Iterator[str]:
    # What a model was not sent must not push what it was sent out of view.
    is_unsent = style.is_request and all(change.kind == "removed" for change in run)
    if not style.unfold or len(run) <= (_LONGEST_UNSENT_RUN if is_unsent else _LONGEST_RUN):
        yield from (_row(change, style) for change in style.allowance.take_rows(run))
        return
    shown = {0} if is_unsent else {0, len(run) - 3, len(run) - 2, len(run) - 1}
    for fact in style.facts:
        holders = (at for at, change in enumerate(run) if mentions(change.message.full_text, fact))
        shown.add(next(holders, 0))
    shown |= {at for at, c in enumerate(run) if c.kind == "edited" or c.message.id in style.flagged}
    for is_shown, group in groupby(range(len(run)), shown.__contains__):
        part = [run[at] for at in group]
        if is_shown or len(part) == 1 or not style.allowance.rows:
            yield from (_row(change, style) for change in style.allowance.take_rows(part))
        else:
            kind = part[0].kind
            label = ngettext("{n} more message", "{n} more messages", len(part))
            yield link(*style.unfold, f"fold {kind}", escape(f"{SIGNS[kind]} {label}"))


def _row(change: Change, style: Style) -> str:
    # It is the list on the right that a provider would reject.
    sides = ((change.before, replace(style, flagged=())), (change.after, style))
    cells = [_cell(message, change.kind, its) for message, its in sides if message]
    return tag("div", "row pair" if len(cells) == 2 else "row", cells, data_change=change.kind)


def _cell(message: Message, kind: ChangeKind, style: Style) -> str:
    is_flagged = message.id in style.flagged
    word = worded(_CHANGES[kind]) if kind != "kept" else ""
    if is_flagged:
        word = _("rejected")
    elif kind == "removed" and style.is_request:
        word = _("not sent")
    classes = ["cell", "summary" if message.summary else message.role]
    classes += ["call"] * bool(message.tool_calls) + ["flagged"] * is_flagged
    return tag(
        "div",
        " ".join(classes),
        text("sign", "!" if is_flagged else SIGNS[kind]),
        text("who", speaker(message)),
        style.prose(_content(message)),
        text("word", word),
        text("size", about() + number(tokens.message_tokens(message))),
    )


def _content(message: Message) -> str:
    if message.role == "remove":
        target = "REMOVE_ALL_MESSAGES" if message.id == REMOVE_ALL else repr(message.id)
        return f"RemoveMessage(id={target})"
    return message.full_text


def _marked(content: str, facts: Sequence[str]) -> str:
    parts, passed = [], 0
    for start, end in sorted(span for fact in facts for span in spans(content, fact)):
        if start >= passed:
            parts += [escape(content[passed:start]), text("", content[start:end], "mark")]
            passed = end
    return "".join(parts) + escape(content[passed:])
