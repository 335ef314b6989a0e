"""What each policy keeps against its bill, in plain HTML. A charting library takes 110 MB."""

from collections.abc import Sequence
from itertools import pairwise

from threadglass.agent.compare.choice import fits, frontier, retention
from threadglass.agent.compare.scores import Score, bill_for_1000

from ..language import _
from ..markup import link, tag, text
from ..visitor import Selection
from .choices import Choices
from .results import dollars, percent, policy_name

Point = tuple[float, float]
"""Per cent from the left and from the top."""

# The points lie between these, which leaves room for their lines to reach the names on the right.
_LEFT, _RIGHT, _TOP, _BOTTOM = 6, 80, 8, 92


def frontier_chart(choices: Choices, scores: Sequence[Score], shown: int) -> str:
    places = {
        at: (bill_for_1000(score, choices.prices), retention(score))
        for at, score in enumerate(scores)
        if score.is_sound and score.has_checks
    }
    if not places:
        return ""
    bills, shares = zip(*places.values(), strict=True)
    cheapest, dearest, least = min(bills), max(bills), min(0.9, int(min(shares) * 10) / 10)

    def point(cost: float, share: float) -> Point:
        across = (cost - cheapest) / (dearest - cheapest) if dearest > cheapest else 0
        down = (1 - share) / (1 - least)
        return _LEFT + across * (_RIGHT - _LEFT), _TOP + down * (_BOTTOM - _TOP)

    unbeaten = [
        point(bill_for_1000(score, choices.prices), retention(score))
        for score in frontier(scores, choices.prices, choices.budget)
    ]
    marks = [_line("frontier", *ends) for ends in pairwise(unbeaten)]
    names = []
    # Each name has a row of its own, so that none covers another, however the points crowd.
    for row, at in enumerate(sorted(places, key=lambda at: (-places[at][1], places[at][0]))):
        cost, share = places[at]
        x, y = point(cost, share)
        kinds = " unbeaten" * ((x, y) in unbeaten) + " chosen" * (at == shown)
        kinds += " over" * (not fits(scores[at], choices.budget))
        title = f"{scores[at].policy}: {percent(share)}, {dollars(cost)}"
        marks.append(_line(f"leader{kinds}", (x, y), (100, 100 * (row + 0.5) / len(places))))
        marks.append(tag("i", f"dot{kinds}", style=f"left:{x:.1f}%;top:{y:.1f}%", title=title))
        name = policy_name(scores[at].policy)
        names.append(link("scores", Selection(step=at), f"point{kinds}", name, title=title))
    marks += [
        tag("span", "scale y", text("", f"{share:.0%}"), style=f"top:{point(0, share)[1]:.1f}%")
        for share in (1, least)
    ]
    marks += [
        tag("span", "scale x", text("", dollars(cost)), style=f"left:{point(cost, 1)[0]:.1f}%")
        for cost in sorted({cheapest, dearest})
    ]
    key = [text("key best", "● " + _("unbeaten"))]
    if not all(fits(score, choices.budget) for score in scores):
        key.append(text("key", "○ " + _("over budget")))
    about = _("What each policy keeps, against its bill. The line joins the unbeaten ones.")
    return tag(
        "div",
        "frontier-chart",
        tag("div", "axis", text("", _("Kept")), key),
        tag("div", "plot", marks, role="img", aria_label=about, title=about),
        tag("div", "points", names),
        text("axis x", _("Bill for 1,000 conversations"), "div"),
    )


def _line(classes: str, start: Point, end: Point) -> str:
    """A box as large as the plot, clipped to a thin band. `st.html` takes no SVG."""
    (x0, y0), (x1, y1) = start, end
    length = ((x1 - x0) ** 2 + (y1 - y0) ** 2) ** 0.5 or 1
    across, down = (y0 - y1) / length, (x1 - x0) / length
    corners = ", ".join(
        f"calc({x:.1f}% + {side * across:.2f} * var(--half))"
        f" calc({y:.1f}% + {side * down:.2f} * var(--half))"
        for x, y, side in ((x0, y0, 1), (x1, y1, 1), (x1, y1, -1), (x0, y0, -1))
    )
    return tag("i", f"line {classes}", style=f"clip-path:polygon({corners})")
