"""Lists of messages as HTML: one list alone, or two side by side with their differences."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from threadglass.agent.analysis.matching import mentions, spans
from threadglass.agent.checkpoints.decode import REMOVE_ALL
from threadglass.agent.checkpoints.diff import align, changes
from threadglass.agent.inspection.counting import token_counter
from threadglass.agent.middleware.values import Message
from threadglass.agent.problems import Sentence
from threadglass.agent.values import Change, ChangeKind

from .language import _, ngettext, number, worded
from .markup import escape, link, tag, text
from .selection import Selection

SIGNS = {"kept": "", "removed": "−", "added": "+", "edited": "~"}
_SHORT_CHARS = 240
_REPEATED_CHARS = 60
_MAX_CHARS = 50_000
_NEWEST_MESSAGES = 3
_LONGEST_FOLD_IN_PLACE = 50
_WORDS = {
    "system": Sentence("system"),
    "user": Sentence("user"),
    "assistant": Sentence("agent"),
    "call": Sentence("call"),
    "tool": Sentence("result"),
    "remove": Sentence("marker"),
    "pin": Sentence("pinned"),
    "recall": Sentence("recalled"),
    "summarization": Sentence("summary"),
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
    """The target and the selection of a click on a fold. With `None`, no click unfolds."""
    folds_in_place: bool = False
    """Whether a fold holds its rows, for a file that has no server to ask for them."""
    drawn: set[int] | None = None
    """If a panel is one of many, the hashes of the rows and texts that the earlier ones drew.

    It then counts the unchanged messages and the rows that it would repeat, and draws the rest.
    Of a text that was drawn whole, it draws only the start.
    """
    is_request: bool = False
    """Whether the list on the right is a model's request, so what it lacks is still stored."""
    allowance: Allowance = field(default_factory=Allowance)

    def prose(self, content: str, short: int = _SHORT_CHARS) -> str:
        longest = min(len(content), _MAX_CHARS, self.allowance.chars)
        if self.drawn is not None:
            if hash(content) in self.drawn:
                short, longest = min(short, _REPEATED_CHARS), 0
            elif longest == len(content):
                self.drawn.add(hash(content))
        self.allowance.chars -= longest
        return prose(content, self.facts, short, longest)


def left_out(count: int) -> str:
    if not count:
        return ""
    return text("empty", _("… and {n} more, not shown", n=number(count)), "div")


def token_count(count: int, estimated: bool | None = None) -> str:
    return about(estimated) + ngettext("{n} token", "{n} tokens", count)


def about(estimated: bool | None = None) -> str:
    """Return "≈" for an estimated count. By default, the count is one that was made just now."""
    if estimated is None:
        estimated = token_counter().is_estimated()
    return "≈" if estimated else ""


def speaker(message: Message) -> str:
    role = "call" if message.tool_calls else message.role
    return worded(_WORDS[message.summary or role])


def change_word(kind: ChangeKind) -> str:
    return "" if kind == "kept" else worded(_WORDS[kind])


def exchange_line(classes: str, who: str, content: str, style: Style) -> str:
    """Return a turn's question or its answer."""
    return tag("div", classes, text("who", who), style.prose(content, 400))


def comparison(
    before: Sequence[Message], after: Sequence[Message], titles: tuple[str, str], style: Style
) -> str:
    """Return two lists side by side, with each kept or edited message opposite itself."""
    heads = []
    for title, messages in zip(titles, (before, after), strict=True):
        count = ngettext("{n} message", "{n} messages", len(messages))
        size = f"{count} · {token_count(token_counter().of_messages(messages))}"
        heads.append(tag("div", "", text("", title, "b"), text("dim", size)))
    rows = []
    if style.drawn is None:
        shown = align(before, after)
    else:
        changed = changes(before, after)
        if kept := len(after) - sum(1 for change in changed if change.after):
            label = ngettext("{n} message unchanged", "{n} messages unchanged", kept)
            rows.append(text("fold kept", label, "div"))
        shown, repeats = _without_repeats(changed, style)
        rows.append(repeats)
    for is_one_sided, group in groupby(shown, lambda change: change.kind in ("removed", "added")):
        run = list(group)
        if is_one_sided and style.allowance.rows:
            removed = _rows([change for change in run if change.kind == "removed"], style)
            added = _rows([change for change in run if change.kind == "added"], style)
            rows.append(tag("div", "pair", tag("div", "", removed), tag("div", "", added)))
        else:
            rows.append(_rows(run, style))
    rows.append(style.allowance.close_list())
    # If a step only appended, or changed the newest messages, the list opens at its bottom.
    older = before[: max(len(before) - _NEWEST_MESSAGES, 1)]
    classes = "list from-end" if after[: len(older)] == older else "list"
    return tag("div", "pair heads", heads) + tag("div", classes, tag("div", "", rows))


def listing(messages: Sequence[Message], style: Style) -> str:
    shown, repeats = _without_repeats([Change("kept", None, each) for each in messages], style)
    return repeats + _rows(shown, style) + style.allowance.close_list()


def _without_repeats(run: list[Change], style: Style) -> tuple[list[Change], str]:
    """Return the rows that no earlier panel drew, and lines that count the others."""
    if style.drawn is None:
        return run, ""
    # Ids are left aside, since a hook may give every message a new one at each call.
    hashes = [
        hash((c.kind, style.is_request, c.before and c.before.full_text, c.message.full_text))
        for c in run
    ]
    # A few rows stay, since people do say the same again. A request's edits recur at every call.
    is_short = len(run) <= (2 if style.is_request else 8)
    new = []
    repeats: Counter[ChangeKind] = Counter()
    for change, row_hash in zip(run, hashes, strict=True):
        if is_short or row_hash not in style.drawn:
            new.append(change)
        else:
            repeats[change.kind] += 1
    style.drawn.update(hashes)
    lines = (text(f"fold {kind}", _fold_label(kind, n), "div") for kind, n in repeats.items())
    return new, "".join(lines)


def prose(
    content: str, facts: Sequence[str] = (), short: int = _SHORT_CHARS, longest: int = _MAX_CHARS
) -> str:
    """Return a text as it was typed, with its facts marked.

    A long text shows its first `short` characters, and up to `longest` after a click.
    """
    if len(content) <= short + 40:  # A few more characters are not worth a click.
        return tag("span", "text", _marked(content, facts))
    longest = max(longest, short)
    rest = _marked(content[short:longest], facts)
    if len(content) > longest:
        rest += text("dim", _("… and {n} more characters", n=number(len(content) - longest)))
    if longest == short:  # A click would show nothing more.
        return tag(
            "span", "text", _marked(content[:short], facts), _peek(content, facts, short), rest
        )
    more = tag("span", "peek", _peek(content, facts, short)) + text("more", _("… show all"))
    start = tag("summary", "", _marked(content[:short], facts), more)
    return tag("details", "text", start, rest)


def _peek(content: str, facts: Sequence[str], shown: int) -> str:
    """Return an excerpt around each fact that first occurs past the `shown` characters."""
    firsts = sorted(found[0] for fact in facts if (found := spans(content, fact)))
    excerpts = [content[max(start - 30, 0) : end + 30] for start, end in firsts if end > shown]
    return "".join(" … " + _marked(excerpt, facts) for excerpt in excerpts)


def _marked(content: str, facts: Sequence[str]) -> str:
    """Return the text as HTML, with each fact in a `mark`. Of two that overlap, the first wins."""
    parts, position = [], 0
    for start, end in sorted(span for fact in facts for span in spans(content, fact)):
        if start >= position:
            parts += [escape(content[position:start]), text("", content[start:end], "mark")]
            position = end
    return "".join(parts) + escape(content[position:])


def _rows(run: Sequence[Change], style: Style) -> str:
    """Return a row for each change, with the less important stretches of a long run folded."""
    shown = _unfolded_positions(run, style)
    rows: list[str] = []
    for is_shown, positions in groupby(range(len(run)), lambda position: position in shown):
        stretch = [run[position] for position in positions]
        if not is_shown and len(stretch) > 1 and style.allowance.rows:
            rows.append(_fold(stretch, style))
        else:
            rows += [_row(change, style) for change in style.allowance.take_rows(stretch)]
    return "".join(rows)


def _fold(stretch: Sequence[Change], style: Style) -> str:
    kind = stretch[0].kind
    classes, label = f"fold {kind}", _fold_label(kind, len(stretch))
    if style.unfold:
        return link(*style.unfold, classes, escape(label))
    if len(stretch) > min(_LONGEST_FOLD_IN_PLACE, style.allowance.rows):
        return text(classes, label, "div")
    rows = [_row(change, style) for change in style.allowance.take_rows(stretch)]
    return tag("details", "", text(classes, label, "summary"), rows)


def _fold_label(kind: ChangeKind, count: int) -> str:
    return f"{SIGNS[kind]} " + ngettext("{n} more message", "{n} more messages", count)


def _unfolded_positions(run: Sequence[Change], style: Style) -> Collection[int]:
    # What a model was not sent folds sooner, so that it cannot push what was sent out of view.
    is_unsent = style.is_request and all(change.kind == "removed" for change in run)
    longest, kept_at_the_end = (3, 0) if is_unsent else (8, 3)
    if not (style.unfold or style.folds_in_place) or len(run) <= longest:
        return range(len(run))
    shown = {0, *range(len(run) - kept_at_the_end, len(run))}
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
    if style.drawn is not None and change.kind == "edited" and not style.is_request:
        style = replace(style, drawn=None)  # The old text is needed whole, beside the new one.
    cells = []
    if change.before:
        # A provider would be sent only the list on the right, so nothing is flagged on the left.
        cells.append(_cell(change.before, change.kind, style, is_flagged=False))
    if change.after:
        is_flagged = change.after.id in style.flagged
        cells.append(_cell(change.after, change.kind, style, is_flagged=is_flagged))
    return tag("div", "row pair" if len(cells) == 2 else "row", cells, data_change=change.kind)


def _cell(message: Message, kind: ChangeKind, style: Style, *, is_flagged: bool) -> str:
    classes = "cell summary" if message.summary else f"cell {message.role}"
    if message.tool_calls:
        classes += " call"
    sign, word = SIGNS[kind], change_word(kind)
    if is_flagged:
        classes += " flagged"
        sign, word = "!", _("rejected")
    elif kind == "removed" and style.is_request:
        word = _("not sent")
    content = message.full_text
    if message.role == "remove":
        target = "REMOVE_ALL_MESSAGES" if message.id == REMOVE_ALL else repr(message.id)
        content = f"RemoveMessage(id={target})"
    who = text("sign", sign) + text("who", speaker(message))
    size = text("size", about() + number(token_counter().of_messages([message])))
    return tag("div", classes, who, style.prose(content), text("word", word), size)
