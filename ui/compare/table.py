"""The scores as a table, and as a chart of what each policy keeps against its bill.

The chart is plain HTML, because a charting library would take 110 MB of the server's memory.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from threadglass.agent.compare.choice import (
    Recommendation,
    fits,
    frontier,
    least_earlier,
    least_kept,
    least_probes,
)
from threadglass.agent.compare.scores import Score, bill_against_none, bill_for_1000
from threadglass.agent.policies.spec import Policy

from ..language import _, number
from ..markup import link, tag, text
from ..messages import about
from ..visitor import Selection
from .choices import Choices

# The chart's points lie between these percentages, which leaves room for lines to their names.
_LEFT, _RIGHT, _TOP, _BOTTOM = 6, 80, 8, 92


class _Cell(NamedTuple):
    main: str
    detail: str = ""
    is_bad: bool = False


class _Point(NamedTuple):
    """A place in the chart, in per cent from the left and from the top."""

    x: float
    y: float


class _Axes(NamedTuple):
    cheapest: float
    dearest: float
    least_share: float

    def point(self, cost: float, share: float) -> _Point:
        across = 0.0
        if self.dearest > self.cheapest:
            across = (cost - self.cheapest) / (self.dearest - self.cheapest)
        down = (1 - share) / (1 - self.least_share)
        return _Point(_LEFT + across * (_RIGHT - _LEFT), _TOP + down * (_BOTTOM - _TOP))


def policy_name(policy: Policy) -> str:
    """Return HTML that can wrap between a spec's parts."""
    return text("", policy).replace(":", ":<wbr>").replace("+", "<wbr>+").replace(",", ",<wbr>")


def percent(share: float) -> str:
    """Format a share. Only all and nothing read as 100% and 0%."""
    if share in (0, 1):
        return f"{number(100 * share)}%"
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{number(100 * share, 1)}%"


def dollars(amount: float) -> str:
    return "$" + number(amount, 2 if amount >= 0.1 else 4)


def choice_badge(score: Score, recommendation: Recommendation) -> str:
    if score is recommendation.winner:
        return text("badge present", _("Best"))
    if score is recommendation.best and not recommendation.is_enough:
        return text("badge warning", _("Closest"))
    return ""


def scores_table(
    choices: Choices, scores: Sequence[Score], chosen: int, recommendation: Recommendation
) -> str:
    cells = [_cells(choices, score) for score in scores]
    # A column that says nothing of any policy is left out.
    heads = [head for head in cells[0] if any(row[head] for row in cells)]
    rows = [tag("tr", "", (text("", head, "th") for head in (_("Policy"), *heads)))]
    for at, score in enumerate(scores):
        badges = choice_badge(score, recommendation)
        if at >= len(choices.results.setup.policies):
            badges += text("badge found", _("set for the budget"))
        name = _name_cell(score, at, badges, is_chosen=at == chosen)
        figures = [_figure_cell(head, cells[at][head] or _Cell("0")) for head in heads]
        rows.append(tag("tr", "chosen" if at == chosen else "", name, figures))
    return tag("div", "scores", tag("table", "", rows))


def _name_cell(score: Score, at: int, badges: str, *, is_chosen: bool) -> str:
    button = link(
        "scores",
        Selection(step=at),
        "",
        tag("b", "", policy_name(score.policy)),
        data_policy=score.policy,
        aria_pressed=str(is_chosen).lower(),
    )
    if score.is_idle:
        badges = text("badge warning", _("changed nothing"))
    return tag("td", "", button, badges)


def _figure_cell(head: str, cell: _Cell) -> str:
    content = text("", cell.main, "div") + text("dim", cell.detail, "small")
    return tag("td", "lost" if cell.is_bad else "", content, data_head=head)


def _cells(choices: Choices, score: Score) -> dict[str, _Cell | None]:
    """Return a row's cells by their headings. `None` stands for a figure that says nothing."""
    sign = about(score.estimated)
    saving = "" if score.saving is None else _("{share} saved", share=percent(score.saving))
    largest = _Cell(sign + number(score.largest_prompt))
    if not fits(score, choices.budget):
        largest = _Cell(largest.main, _("over budget"), is_bad=True)
    needed = _share_cell(score.kept, score.needed, least_kept(score.needed))
    earlier = _share_cell(score.kept_earlier, score.needed_earlier, least_earlier(score))
    has_prompt = score.baseline and score.baseline.largest_prompt > score.baseline.largest_call
    return {
        _("Needed values"): needed if score.needed_in_turn else earlier,
        _("From earlier turns"): earlier if score.needed_in_turn else None,
        _("Facts kept"): _share_cell(score.watched_kept, score.watched, score.watched),
        _("Probes kept"): _share_cell(score.probes_kept, score.probes, least_probes(score)),
        _("History tokens"): _Cell(sign + number(score.history_tokens), saving),
        _("Largest call with prompt") if has_prompt else _("Largest call"): largest,
        _("Summary calls"): _count_cell(score.summary_calls, is_bad=False),
        _("Invalid"): _count_cell(score.invalid, is_bad=True),
        _("Failed"): _count_cell(score.failed, is_bad=True),
        _("Bill for 1,000"): _bill_cell(choices, score),
    }


def _share_cell(kept: int, total: int, enough: int) -> _Cell | None:
    return _Cell(percent(kept / total), f"{kept}/{total}", kept < enough) if total else None


def _count_cell(count: int, *, is_bad: bool) -> _Cell | None:
    return _Cell(number(count), "", is_bad) if count else None


def _bill_cell(choices: Choices, score: Score) -> _Cell:
    if score.failed:
        return _Cell("—")
    ratio = bill_against_none(score, choices.prices)
    detail = "" if ratio is None else f"×{number(ratio, 2)}"
    return _Cell(dollars(bill_for_1000(score, choices.prices)), detail)


def frontier_chart(choices: Choices, scores: Sequence[Score], chosen: int) -> str:
    bills = {
        at: bill_for_1000(score, choices.prices)
        for at, score in enumerate(scores)
        if score.is_sound and score.has_checks
    }
    if not bills:
        return ""
    least_share = min(0.9, int(10 * min(scores[at].retention for at in bills)) / 10)
    axes = _Axes(min(bills.values()), max(bills.values()), least_share)
    unbeaten = [
        axes.point(bill_for_1000(score, choices.prices), score.retention)
        for score in frontier(scores, choices.prices, choices.budget)
    ]
    marks = [_line("frontier", start, end) for start, end in pairwise(unbeaten)]
    names = []
    # Each name has a row of its own, so that none covers another, however the points crowd.
    for row, at in enumerate(sorted(bills, key=lambda at: (-scores[at].retention, bills[at]))):
        score = scores[at]
        point = axes.point(bills[at], score.retention)
        states = {
            "unbeaten": point in unbeaten,
            "chosen": at == chosen,
            "over": not fits(score, choices.budget),
        }
        classes = "".join(f" {state}" for state, holds in states.items() if holds)
        title = f"{score.policy}: {percent(score.retention)}, {dollars(bills[at])}"
        marks.append(_line(f"leader{classes}", point, _Point(100, 100 * (row + 0.5) / len(bills))))
        style = f"left:{point.x:.1f}%;top:{point.y:.1f}%"
        marks.append(tag("i", f"dot{classes}", style=style, title=title))
        name = policy_name(score.policy)
        names.append(link("scores", Selection(step=at), f"point{classes}", name, title=title))

    legend = [text("key best", "● " + _("unbeaten"))]
    if not all(fits(score, choices.budget) for score in scores):
        legend.append(text("key", "○ " + _("over budget")))
    label = _("What each policy keeps, against its bill. The line joins the unbeaten ones.")
    return tag(
        "div",
        "frontier-chart",
        tag("div", "axis", text("", _("Kept")), legend),
        tag("div", "plot", marks, _scales(axes), role="img", aria_label=label, title=label),
        tag("div", "points", names),
        text("axis x", _("Bill for 1,000 conversations"), "div"),
    )


def _scales(axes: _Axes) -> Iterator[str]:
    for share in (1, axes.least_share):
        style = f"top:{axes.point(0, share).y:.1f}%"
        yield tag("span", "scale y", text("", f"{share:.0%}"), style=style)
    for cost in sorted({axes.cheapest, axes.dearest}):
        style = f"left:{axes.point(cost, 1).x:.1f}%"
        yield tag("span", "scale x", text("", dollars(cost)), style=style)


def _line(classes: str, start: _Point, end: _Point) -> str:
    """Return a box as large as the plot, clipped to a thin band, since `st.html` strips SVG."""
    length = math.dist(start, end) or 1
    across = (start.y - end.y) / length
    down = (end.x - start.x) / length
    corners = ", ".join(
        f"calc({point.x:.1f}% + {side * across:.2f} * var(--half))"
        f" calc({point.y:.1f}% + {side * down:.2f} * var(--half))"
        for point, side in ((start, 1), (end, 1), (end, -1), (start, -1))
    )
    return tag("i", f"line {classes}", style=f"clip-path:polygon({corners})")
