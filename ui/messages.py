"""Lists of messages as HTML: one list alone, or two side by side with their differences."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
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
_NOT_WORTH_HIDING_CHARS = 40
_PEEK_CHARS = 30
# A longer run of rows is folded. What a model was not sent folds sooner, so that it cannot push
# what the model was sent out of view.
_LONGEST_RUN = 8
_LONGEST_UNSENT_RUN = 3
_ROWS_AFTER_A_FOLD = 3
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
    """How much one panel may still draw. A step of an uploaded database can be of any size."""

    rows: int = 5_000
    chars: int = 1_000_000
    rows_left_out: int = 0

    def take_rows(self, run: Sequence[Change]) -> Sequence[Change]:
        taken = run[: self.rows]
        self.rows -= len(taken)
        self.rows_left_out += len(run) - len(taken)
        return taken

    def take_chars(self, content: str) -> int:
        """Return how many characters of the text to draw. `prose` draws its start in any case."""
        taken = min(len(content), MAX_CHARS, self.chars)
        self.chars -= taken
        return taken

    def close_list(self) -> str:
        """Return a line that counts the rows left out since the last call, if there were any."""
        count, self.rows_left_out = self.rows_left_out, 0
        return left_out(count)


@dataclass(frozen=True, slots=True)
class Style:
    """How a panel draws its messages."""

    facts: Sequence[str] = ()
    """These are marked wherever they occur, and the first message with each is never folded."""
    flagged: Collection[str] = ()
    """The ids of messages that a provider would reject."""
    unfold: tuple[str, Selection] | None = None
    """The target and the selection of a click on a fold. With `None`, nothing is folded."""
    is_request: bool = False
    """Whether the list on the right is a model's request, so what it lacks is still stored."""
    allowance: Allowance = field(default_factory=Allowance)

    def prose(self, content: str, short: int = SHORT_CHARS) -> str:
        return prose(content, self.facts, short, self.allowance.take_chars(content))


def left_out(count: int) -> str:
    if not count:
        return ""
    return text("empty", _("… and {n} more, not shown", n=number(count)), "div")


def _size(messages: Sequence[Message]) -> str:
    count = ngettext("{n} message", "{n} messages", len(messages))
    return f"{count} · {token_count(tokens.count_tokens(messages))}"


def token_count(count: int, estimated: bool | None = None) -> str:
    return about(estimated) + ngettext("{n} token", "{n} tokens", count)


def about(estimated: bool | None = None) -> str:
    """Return "≈" for an estimated count. By default, the count is one that was made just now."""
    if estimated is None:
        estimated = tokens.is_estimated()
    return "≈" if estimated else ""


def speaker(message: Message) -> str:
    if message.summary:
        labels = {"pin": _("pinned"), "recall": _("recalled"), "summarization": _("summary")}
        return labels[message.summary]
    return worded(_CALL if message.tool_calls else _ROLES[message.role])


def comparison(
    before: Sequence[Message], after: Sequence[Message], titles: tuple[str, str], style: Style
) -> str:
    """Return two lists side by side, with each kept or edited message opposite itself."""
    heads = [
        tag("div", "", text("", title, "b"), text("dim", _size(messages)))
        for title, messages in zip(titles, (before, after), strict=True)
    ]
    rows = []
    for is_one_sided, group in groupby(align(before, after), _is_one_sided):
        run = list(group)
        if is_one_sided and style.allowance.rows:
            removed = _rows([change for change in run if change.kind == "removed"], style)
            added = _rows([change for change in run if change.kind == "added"], style)
            rows.append(tag("div", "pair", tag("div", "", removed), tag("div", "", added)))
        else:
            rows.append(_rows(run, style))
    rows.append(style.allowance.close_list())
    # What a step only appended is at the bottom, so the list opens scrolled there.
    classes = "list from-end" if after[: len(before)] == before else "list"
    return tag("div", "pair heads", heads) + tag("div", classes, tag("div", "", rows))


def listing(messages: Sequence[Message], style: Style) -> str:
    rows = _rows([Change("kept", None, message) for message in messages], style)
    return rows + style.allowance.close_list()


def prose(
    content: str, facts: Sequence[str] = (), short: int = SHORT_CHARS, longest: int = MAX_CHARS
) -> str:
    """Return a text as it was typed, with its facts marked.

    A long text shows its first `short` characters, and up to `longest` after a click.
    """
    if len(content) <= short + _NOT_WORTH_HIDING_CHARS:
        return tag("span", "text", _marked(content, facts))
    longest = max(longest, short)
    rest = _marked(content[short:longest], facts)
    if len(content) > longest:
        rest += text("dim", _("… and {n} more characters", n=number(len(content) - longest)))
    more = tag("span", "peek", _peek(content, facts, short)) + text("more", _("… show all"))
    start = tag("summary", "", _marked(content[:short], facts), more)
    return tag("details", "text", start, rest)


def _peek(content: str, facts: Sequence[str], shown: int) -> str:
    """Return an excerpt around each fact that first occurs past the `shown` characters."""
    first_spans = []
    for fact in facts:
        first_spans += spans(content, fact)[:1]
    excerpts = ""
    for start, end in sorted(first_spans):
        if end > shown:
            excerpt = content[max(start - _PEEK_CHARS, 0) : end + _PEEK_CHARS]
            excerpts += " … " + _marked(excerpt, facts)
    return excerpts


def _marked(content: str, facts: Sequence[str]) -> str:
    """Return the text as HTML, with each fact in a `mark`. Of two that overlap, the first wins."""
    parts, position = [], 0
    for start, end in sorted(span for fact in facts for span in spans(content, fact)):
        if start >= position:
            parts += [escape(content[position:start]), text("", content[start:end], "mark")]
            position = end
    return "".join(parts) + escape(content[position:])


def _is_one_sided(change: Change) -> bool:
    return change.kind in ("removed", "added")


def _rows(run: Sequence[Change], style: Style) -> str:
    """Return a row for each change, with the less important stretches of a long run folded."""
    shown = _unfolded_positions(run, style)
    rows: list[str] = []
    for is_shown, positions in groupby(range(len(run)), lambda position: position in shown):
        stretch = [run[position] for position in positions]
        if style.unfold and not is_shown and len(stretch) > 1 and style.allowance.rows:
            kind = stretch[0].kind
            label = ngettext("{n} more message", "{n} more messages", len(stretch))
            rows.append(link(*style.unfold, f"fold {kind}", escape(f"{SIGNS[kind]} {label}")))
        else:
            rows += [_row(change, style) for change in style.allowance.take_rows(stretch)]
    return "".join(rows)


def _unfolded_positions(run: Sequence[Change], style: Style) -> Collection[int]:
    is_unsent = style.is_request and all(change.kind == "removed" for change in run)
    longest = _LONGEST_UNSENT_RUN if is_unsent else _LONGEST_RUN
    if not style.unfold or len(run) <= longest:
        return range(len(run))
    shown = {0}
    if not is_unsent:
        shown.update(range(len(run) - _ROWS_AFTER_A_FOLD, len(run)))
    for fact in style.facts:
        for position, change in enumerate(run):
            if mentions(change.message.full_text, fact):
                shown.add(position)
                break
    for position, change in enumerate(run):
        if change.kind == "edited" or change.message.id in style.flagged:
            shown.add(position)
    return shown


def _row(change: Change, style: Style) -> str:
    cells = []
    if change.before:
        # A provider would be sent only the list on the right, so nothing is flagged on the left.
        cells.append(_cell(change.before, change.kind, style, is_flagged=False))
    if change.after:
        is_flagged = change.after.id in style.flagged
        cells.append(_cell(change.after, change.kind, style, is_flagged=is_flagged))
    return tag("div", "row pair" if len(cells) == 2 else "row", cells, data_change=change.kind)


def _cell(message: Message, kind: ChangeKind, style: Style, *, is_flagged: bool) -> str:
    classes = ["cell", "summary" if message.summary else message.role]
    if message.tool_calls:
        classes.append("call")
    if is_flagged:
        classes.append("flagged")
        sign, word = "!", _("rejected")
    else:
        sign, word = SIGNS[kind], _change_word(kind, style)
    return tag(
        "div",
        " ".join(classes),
        text("sign", sign),
        text("who", speaker(message)),
        style.prose(_content(message)),
        text("word", word),
        text("size", about() + number(tokens.message_tokens(message))),
    )


def _change_word(kind: ChangeKind, style: Style) -> str:
    if kind == "kept":
        return ""
    if kind == "removed" and style.is_request:
        return _("not sent")
    return worded(_CHANGES[kind])


def _content(message: Message) -> str:
    if message.role == "remove":
        target = "REMOVE_ALL_MESSAGES" if message.id == REMOVE_ALL else repr(message.id)
        return f"RemoveMessage(id={target})"
    return message.full_text
