"""The strip of a traced fact's calls, a page at a time, and the line above an open call."""

from collections.abc import Sequence

from threadglass.agent.analysis.window.bars import Bar
from threadglass.agent.inspection.calls import CallCell

from ..call_marks import CALLS_IN_A_ROW, call_counts, call_lanes, call_mark, no_calls, outcome_text
from ..language import _, number
from ..markup import link, note, tag, text
from ..visitor import Selection
from ..window.words import call_name
from .paging import Pages
from .source import CALL_PAGES, CALLS, TIMELINE


def call_strip(calls: Sequence[CallCell], opened: int | None, open_checkpoint: str) -> str:
    """Return the strip. Of many calls it shows those around the open call, or the open step."""
    if not calls:
        return no_calls()
    pages = Pages(CALL_PAGES, len(calls), CALLS_IN_A_ROW)
    later = (at for at, call in enumerate(calls) if call.checkpoint >= open_checkpoint)
    shown = pages.shown(next(later, len(calls)) if opened is None else opened)
    head = tag(
        "div", "route", call_counts(calls), _all_pages(calls, pages, shown), pages.buttons(shown)
    )
    return tag("div", "calls", head, call_lanes(CALLS, calls, shown, opened))


def _all_pages(calls: Sequence[CallCell], pages: Pages, shown: range) -> str:
    """Return a button for each page, filled as high as the share of its calls that had the fact."""
    if pages.total <= pages.size:
        return ""
    buttons = []
    for start in range(0, pages.total, pages.size):
        page = pages.around(start)
        had = sum(1 for at in page if calls[at].had)
        title = pages.label(page) + " · " + _("{n} had it", n=number(had))
        share = max(had / len(page), 0.15) if had else 0  # Even one call must show.
        buttons.append(
            link(
                CALL_PAGES,
                Selection(step=start),
                "",
                style=f"--had:{share:.0%}",
                title=title,
                aria_label=title,
                aria_pressed=str(page == shown).lower(),
            )
        )
    return tag("div", "call-pages", buttons)


def call_head(bar: Bar, cell: CallCell | None, step_at: int) -> str:
    """Return the line above an open call. `cell` is the call's, if a fact is traced."""
    title = text("", call_name(bar), "b")
    doubt = ""
    if cell:
        mark = call_mark(cell.had)
        title = mark + text("", f"{call_name(bar)} · {outcome_text(cell.had)}", "b")
        if cell.had is None:
            why = _("The provider changed or kept the history, so what the model read is unknown.")
            doubt = note("info", why)
    to_step = link(TIMELINE, Selection(step=step_at), "tab", text("", _("Show its step")))
    return tag("div", "route call-head", title, to_step) + doubt
