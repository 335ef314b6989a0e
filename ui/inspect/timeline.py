"""One picture of a thread: a row for each message, a column for each step."""

from collections.abc import Iterator, Sequence
from math import ceil

from threadglass.agent.analysis.matching import mentions
from threadglass.agent.analysis.timeline import Life, Timeline
from threadglass.agent.values import Step

from ..language import _, ngettext, number
from ..markup import link, tag, text
from ..messages import about, speaker, token_count
from ..steps import step_name
from ..threads.bars import bar
from ..visitor import Selection
from .source import TIMELINE

LABELLED_ROWS = 60
MAX_COLUMNS = 150
MAX_ROWS = 300
_TICKS = 12


def picture(steps: Sequence[Step], whole: Timeline, window: range, shown: int, fact: str) -> str:
    """`window` is the steps to draw. In a long one, neighbouring rows and columns merge."""
    lives = [
        life
        for life in whole.lives
        if life.arrived < window.stop and (life.left is None or life.left >= window.start)
    ]
    holds = {id(life) for life in lives if fact and _ever_held(life, fact)}
    idle = {id(life) for life in lives if _is_idle(life, window)} - holds
    lives = [life for life in lives if id(life) not in idle or len(idle) < 4]
    is_labelled = len(lives) <= LABELLED_ROWS
    rows = []
    if len(idle) >= 4:
        older = ngettext("{n} older message, kept", "{n} older messages, kept", len(idle))
        rows.append(_row(text("dim", older), tag("i", "life", style="left:0;right:0"), "labelled"))
    if is_labelled:
        rows += [_labelled(life, window, id(life) in holds) for life in lives]
    else:
        rows.append(_dense(lives, window, holds))
    tokens = whole.tokens[window.start : window.stop]
    peak = _("Stored tokens, at most {n}", n=about() + number(max(tokens)))
    axis = _row(text("dim", _("Turn")), "".join(_ticks(steps, window)), "axis")
    columns = tag("div", "columns", _columns(steps, whole, window, shown))
    lanes = tag("div", "lanes", _row(text("dim", peak), "", "tokens"), rows, columns)
    legend = _legend(is_labelled, any(step.interrupts for step in steps))
    return tag("div", "timeline", axis, tag("div", "scroller", lanes), legend)


def _ever_held(life: Life, fact: str) -> bool:
    return any(mentions(message.full_text, fact) for message in (life.message, *life.earlier))


def _is_idle(life: Life, window: range) -> bool:
    events = (life.arrived, life.left, *life.edited)
    return not any(event in window for event in events if event is not None)


def _row(label: str, lane: str, classes: str) -> str:
    return tag("div", f"lane-row {classes}", tag("div", "label", label), tag("div", "lane", lane))


def _labelled(life: Life, window: range, holds: bool) -> str:
    start = " ".join(life.message.full_text[:90].split())
    label = text("who", speaker(life.message)) + text("", start, "mark" if holds else "span")
    return _row(label, _life(life, window, holds, signs=True), "labelled")


def _dense(lives: Sequence[Life], window: range, holds: set[int]) -> str:
    holders = [at for at, life in enumerate(lives) if id(life) in holds]
    changed = [at for at, life in enumerate(lives) if life.message.summary or life.edited]
    marks = []
    for at in sorted(
        {at for kind in (range(len(lives)), holders, changed) for at in _thinned(kind, MAX_ROWS)}
    ):
        drawn = _life(lives[at], window, id(lives[at]) in holds, signs=False)
        marks.append(tag("div", "thin", drawn, style=f"top:{100 * at / len(lives):.1f}%"))
    label = ngettext("{n} message, oldest on top", "{n} messages, oldest on top", len(lives))
    return _row(text("dim", label), "".join(marks), "dense")


def _thinned(places: Sequence[int], most: int) -> Sequence[int]:
    return places[:: ceil(len(places) / most) or 1]


def _life(life: Life, window: range, holds: bool, *, signs: bool) -> str:
    def place(step: float) -> str:
        return f"{100 * (step - window.start) / len(window):.2f}%"

    left = life.left if life.left is not None and life.left in window else None
    start = max(life.arrived + 0.5, window.start)
    end = window.stop if left is None else left + 0.5
    kind = "holds" if holds else "summary" if life.message.summary else ""
    width = f"{100 * (end - start) / len(window):.2f}%"
    edits = _thinned([at for at in life.edited if at in window], MAX_COLUMNS if signs else 10)
    events = [(life.arrived, "added", "+")] * signs + [(at, "edited", "~") for at in edits]
    if left is not None:
        events.append((left, "summarized", "Σ") if life.summarized else (left, "removed", "−"))
    return tag("i", f"life {kind}", style=f"left:{place(start)};width:{width}") + "".join(
        tag("b", f"event {name}", sign * signs, style=f"left:{place(at + 0.5)}")
        for at, name, sign in events
        if at in window
    )


def _columns(steps: Sequence[Step], whole: Timeline, window: range, shown: int) -> Iterator[str]:
    top = max(whole.tokens[window.start : window.stop]) or 1
    width = ceil(len(window) / MAX_COLUMNS)
    for start in range(window.start, window.stop, width):
        merged = range(start, min(start + width, window.stop))
        # A click on merged columns opens the step that did the most.
        at = max(
            merged, key=lambda n: (steps[n].unreadable, len(steps[n].before) - len(steps[n].after))
        )
        step = steps[at]
        title = f"{_('Turn {turn}', turn=step.turn)} · {step_name(step)[:200]}"
        title += f" · {token_count(whole.tokens[at])}"
        sign = "✕" if step.unreadable else "‖" if step.interrupts else ""
        yield link(
            TIMELINE,
            Selection(step=at),
            "slice",
            tag("span", "track", bar(max(whole.tokens[n] for n in merged) / top)),
            text("alarm", sign),
            style=f"flex:{len(merged)}",
            title=title,
            aria_label=title,
            aria_pressed=str(shown in merged).lower(),
        )


def _ticks(steps: Sequence[Step], window: range) -> Iterator[str]:
    firsts = [at for at in window if at == window.start or steps[at].turn != steps[at - 1].turn]
    every = ceil(len(firsts) / _TICKS)
    for at in firsts[::every]:
        offset = 100 * (at - window.start) / len(window)
        yield tag("span", "tick", str(steps[at].turn), style=f"left:{offset:.2f}%")


def _legend(is_labelled: bool, has_interrupts: bool) -> str:
    events = (
        ("added", "+", _("arrived")),
        ("edited", "~", _("edited")),
        ("summarized", "Σ", _("summarized")),
        ("removed", "−", _("dropped")),
    )
    keys = (
        tag("span", "", text(f"event {k}", sign, "b"), text("", word)) for k, sign, word in events
    )
    hint = _("Click a column to open its step.")
    if not is_labelled:
        hint += " " + _("Narrow the turns to read the rows.")
    paused = text("", "‖ " + _("interrupt")) if has_interrupts else ""
    return tag("div", "legend", keys, paused, text("dim", hint))
