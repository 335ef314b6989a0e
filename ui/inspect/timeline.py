"""The timeline as HTML: a row for each message, and a column for each step."""

from collections.abc import Iterator

from threadglass.agent.inspection.picture import MessageRow, Picture

from ..language import _, ngettext
from ..markup import link, tag, text
from ..messages import speaker
from ..steps import step_name
from ..visitor import Selection
from .source import TIMELINE

_SIGNS = {"added": "+", "edited": "~", "summarized": "Σ", "removed": "−"}


def timeline(picture: Picture, open_step: int) -> str:
    columns = tag("div", "columns", _columns(picture, open_step))
    lanes = tag("div", "lanes", _message_rows(picture), columns)
    ticks = "".join(
        tag("span", "tick", str(turn), style=f"left:{_offset(at, picture.window)}")
        for at, turn in picture.ticks.items()
    )
    axis = _row(text("dim", _("Turn")), ticks, "axis")
    return tag("div", "timeline", axis, tag("div", "scroller", lanes), _legend(picture))


def _row(label: str, lane: str, classes: str) -> str:
    return tag("div", f"lane-row {classes}", tag("div", "label", label), tag("div", "lane", lane))


def _message_rows(picture: Picture) -> Iterator[str]:
    if folded := picture.folded_count:
        older = ngettext("{n} older message, kept", "{n} older messages, kept", folded)
        yield _row(text("dim", older), tag("i", "life", style="left:0;right:0"), "labelled")
    if not picture.is_labelled:
        yield _dense_row(picture)
        return
    for row in picture.rows:
        message = row.life.message
        start = text("", message.text, "mark" if row.holds_fact else "span")
        yield _row(text("who", speaker(message)) + start, _life(row, picture), "labelled")


def _dense_row(picture: Picture) -> str:
    count = picture.message_count
    lines = "".join(
        tag("div", "thin", _life(row, picture), style=f"top:{100 * row.position / count:.1f}%")
        for row in picture.rows
    )
    label = ngettext("{n} message, oldest on top", "{n} messages, oldest on top", count)
    return _row(text("dim", label), lines, "dense")


def _life(row: MessageRow, picture: Picture) -> str:
    """Return a line from the middle of the step that added the message to the one that took it."""
    life, window = row.life, picture.window
    events = [(at, "edited") for at in life.edited]
    if picture.is_labelled and life.arrived in window:
        events.insert(0, (life.arrived, "added"))
    start, end = max(life.arrived + 0.5, window.start), float(window.stop)
    if life.left is not None and life.left in window:
        events.append((life.left, "summarized" if life.summarized else "removed"))
        end = life.left + 0.5

    classes = "life"
    if row.holds_fact:
        classes += " holds"
    elif life.message.summary:
        classes += " summary"
    width = f"{100 * (end - start) / len(window):.2f}%"
    parts = [tag("i", classes, style=f"left:{_offset(start, window)};width:{width}")]
    for at, kind in events:
        sign = _SIGNS[kind] if picture.is_labelled else ""
        parts.append(tag("b", f"event {kind}", sign, style=f"left:{_offset(at + 0.5, window)}"))
    return "".join(parts)


def _offset(step: float, window: range) -> str:
    return f"{100 * (step - window.start) / len(window):.2f}%"


def _columns(picture: Picture, open_step: int) -> Iterator[str]:
    for merged, at, step in picture.columns:
        title = _("Turn {turn}", turn=step.turn) + f" · {step_name(step)}"
        alarm = ""
        if step.unreadable:
            alarm = "✕"
        elif step.interrupts:
            alarm = "‖"
        yield link(
            TIMELINE,
            Selection(step=at),
            "slice",
            alarm,
            style=f"flex:{len(merged)}",
            title=title,
            aria_label=title,
            aria_pressed=str(open_step in merged).lower(),
        )


def _legend(picture: Picture) -> str:
    words = {
        "added": _("arrived"),
        "edited": _("edited"),
        "summarized": _("summarized"),
        "removed": _("dropped"),
    }
    keys = [
        tag("span", "", text(f"event {kind}", _SIGNS[kind], "b"), text("", word))
        for kind, word in words.items()
    ]
    if picture.has_interrupts:
        keys.append(text("", "‖ " + _("interrupt")))
    hint = _("Click a column to open its step.")
    if not picture.is_labelled:
        hint += " " + _("Narrow the turns to read the rows.")
    return tag("div", "legend", keys, text("dim", hint))
