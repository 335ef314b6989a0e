"""One thread in a report: its findings, its calls, its picture, the deciding step and its turns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from threadglass.agent.analysis.audit.doubts import DOUBTS
from threadglass.agent.analysis.audit.losses import Audit, Loss
from threadglass.agent.inspection.redaction import HIDDEN
from threadglass.agent.inspection.report import FactFinding, ReportedTurn, ThreadReport
from threadglass.agent.values import Step

from ..call_marks import CALLS_IN_A_ROW, call_counts, call_lanes, no_calls
from ..explanations import branch_warnings, loss_text, store_story, trace_story
from ..findings import (
    VALUES_IN_A_ROW,
    VALUES_OF_A_STEP,
    fact_verdict,
    finding,
    jump_link,
    jump_places,
    loss_row,
    step_loss,
)
from ..language import _, ngettext, number, worded
from ..markup import note, tag, text
from ..messages import Allowance, Style, exchange_line, left_out
from ..selection import Selection
from ..steps import flat_step, step_label
from ..window.chart import call_chart

# A thread's turns share this many bytes, and a thread of more turns gets more in proportion.
# A turn that has used up its share shows only the start of each text and of each list. While the
# turns are too far over even so, their steps are only named.
_BYTES = 3_600_000
_TURNS = 500
_MOST_BYTES_OVER = 400_000
_BYTES_OF_A_ROW = 600
_FEWEST_ROWS = 12
_LOSSES_IN_VIEW = 8
_DECIDING_STEP = Allowance(rows=300, chars=100_000)


def enclosed(start: str, pieces: Iterable[str], end: str) -> Iterator[str]:
    """Yield an element in pieces. `tag` would copy all of them, for which a worker has no room."""
    yield start
    yield from pieces
    yield end


class ThreadSections:
    """Draws a thread. `prefix` starts the ids of its elements, and is not another thread's."""

    def __init__(self, report: ThreadReport, prefix: str) -> None:
        self._report = report
        self._ids = {name: f"{prefix}{at}" for at, name in enumerate(report.checkpoints)}
        self._deciding_id = f"{prefix}-deciding"
        self._drawn: set[int] = set()
        self._losses: dict[str, list[Loss]] = {}
        for loss in report.audit.losses if report.audit else ():
            self._losses.setdefault(loss.place.checkpoint, []).append(loss)

    def draw(self, scale: int = 0, turn_notes: Mapping[int, str] | None = None) -> Iterator[str]:
        """Yield five sections, in pieces. An empty one keeps its place, so that columns line up.

        `scale` is the picture's, and `turn_notes` has a sentence to put under some turns.
        """
        report = self._report
        yield tag("section", "", self._findings(), self._warnings())
        yield tag("section", "", map(self._calls, report.findings))
        yield tag("section", "", self._picture(scale))
        yield tag("section", "", self._deciding_step())
        turns = chain(self._turns(turn_notes or {}), self._steps_aside())
        yield from enclosed("<section>", turns, "</section>")

    def _step_id(self, selection: Selection) -> str | None:
        """Return the id of the step whose checkpoint is the selection's `choice`."""
        deciding = self._report.deciding_step
        if deciding and deciding.checkpoint == selection.choice:
            return self._deciding_id
        return self._ids.get(selection.choice or "")

    def _findings(self) -> Iterator[str]:
        for fact, trace, _calls, in_store in self._report.findings:
            if trace is None:
                yield finding("unknown", f"· {fact}: " + _("not stored"), [])
                continue
            jumps = [
                jump_link(self._step_id, Selection(choice=place.checkpoint), name)
                for name, place in jump_places(trace).items()
                if place.checkpoint in self._ids
            ]
            yield fact_verdict(fact, trace, [*trace_story(trace), *store_story(in_store)], jumps)
        if self._report.audit and self._report.last:
            yield from self._audit(self._report.audit)

    def _audit(self, audit: Audit) -> Iterator[str]:
        causes = "; ".join(worded(DOUBTS[doubt]) for doubt in DOUBTS if doubt in audit.doubts)
        doubts = (
            [_("The audit could not see everything: {causes}.", causes=causes)] if causes else []
        )
        if not audit.losses:
            if audit.is_unchecked:
                yield finding("warning", "? " + _("Whether anything was lost is unknown"), doubts)
            else:
                yield finding("unknown", _("No loss found"), doubts)
            return
        worst = audit.losses[0]
        values = ", ".join(worst.values[:VALUES_IN_A_ROW])
        if len(worst.values) > VALUES_IN_A_ROW:
            values += f" +{number(len(worst.values) - VALUES_IN_A_ROW)}"
        headline = f"✕ {values}: " + _("lost in turn {turn}", turn=worst.place.turn)
        story = [loss_text(worst.place, worst.reason), *doubts]
        to_worst = Selection(choice=worst.place.checkpoint)
        jumps = [jump_link(self._step_id, to_worst, "loss")] if self._step_id(to_worst) else []
        yield finding("lost", headline, story, jumps)

        rows = [
            loss_row(self._step_id, Selection(choice=e.place.checkpoint), e, e.place.other_thread)
            for e in audit.losses
        ]
        listed = rows[:_LOSSES_IN_VIEW]
        if rest := rows[_LOSSES_IN_VIEW:]:
            more = ngettext("and {n} more", "and {n} more", len(rest))
            listed.append(tag("details", "", text("dim", more, "summary"), rest))
        title = text("", _("Losses, worst first: {n}", n=number(len(rows))), "b")
        yield tag("div", "audit", title, listed)

    def _warnings(self) -> Iterator[str]:
        report = self._report
        if report.last:
            for tone, said in branch_warnings(
                report.last, report.unreadable_turns, report.has_gaps
            ):
                yield note(tone, said)
        elif not report.turn_count:
            yield note("info", _("This thread has no steps yet."))
        if report.is_offline:
            offline = _(
                "The offline model is a set of rules, not an LLM. It has no memory of its own:"
                " it answers only from the prompt that it is sent."
            )
            yield note("info", offline)

    def _calls(self, found: FactFinding) -> str:
        calls, deciding = found.calls, self._report.deciding_step
        if not calls:
            return no_calls() if found is self._report.findings[0] and self._report.last else ""

        def step_of_call(selection: Selection) -> str | None:
            return self._step_id(Selection(choice=calls[selection.step or 0].checkpoint))

        def lanes(start: int) -> str:
            shown = range(start, min(start + CALLS_IN_A_ROW, len(calls)))
            return call_lanes(step_of_call, calls, shown, None)

        entered = found.trace.entered if found.trace else None
        since = ""
        if entered and entered.turn > calls[0].turn:
            since = text("dim", _("It was not there before turn {turn}.", turn=entered.turn))
        head = tag("div", "route", text("", found.fact, "mark"), call_counts(calls), since)
        if len(calls) <= CALLS_IN_A_ROW:
            return tag("div", "calls", head, lanes(0))
        earlier = sum(1 for call in calls if deciding and call.checkpoint < deciding.checkpoint)
        start = min(max(earlier - CALLS_IN_A_ROW // 2, 0), len(calls) - CALLS_IN_A_ROW)
        every_row = map(lanes, range(0, len(calls), CALLS_IN_A_ROW))
        every_call = tag("details", "", text("dim", _("All calls"), "summary"), every_row)
        return tag("div", "calls", head, lanes(start), every_call)

    def _picture(self, scale: int) -> Iterator[str]:
        bars = self._report.bars

        def step_of_bar(selection: Selection) -> str | None:
            return self._step_id(Selection(choice=bars[selection.call or 0].place.checkpoint))

        if bars:
            yield text("", _("What filled each call"), "h2")
            yield tag("div", "thread-calls", call_chart(step_of_bar, bars, scale=scale))
            key = _(
                "A bar is a model call, with its tokens, and leads to its step. Σ is a summarizer's"
                " call. A red line marks a call that changed what the one before it had sent."
            )
            yield text("dim", key, "p")

    def _deciding_step(self) -> Iterator[str]:
        step = self._report.deciding_step
        if step is None:
            return
        yield text("", _("The deciding step"), "h2", id=self._deciding_id)
        style = Style(self._marked(step), folds_in_place=True, allowance=replace(_DECIDING_STEP))
        turn = text("", _("Turn {turn}", turn=step.turn), "b")
        head = tag("div", "route", turn, tag("span", "step-name", step_label(step)))
        yield tag(
            "div", "deciding", head, self._lost_at(step), flat_step(step, style, is_whole=True)
        )

    def _turns(self, notes: Mapping[int, str]) -> Iterator[str]:
        count = self._report.turn_count
        if count:
            yield text("", _("The conversation, step by step"), "h2")
        named, bytes_left = self._report.named_checkpoints, 0
        for turn in self._report.turns:
            bytes_left += _BYTES // min(count, _TURNS)
            rows = max(bytes_left // _BYTES_OF_A_ROW, _FEWEST_ROWS)
            # A Russian letter takes two bytes.
            allowance = Allowance(rows, chars=max(bytes_left // 2, 0))
            is_named = any(step.checkpoint in named for step in turn.steps)
            has_room = is_named or bytes_left > -_MOST_BYTES_OVER
            parts = self._turn(turn, allowance, notes.get(turn.number), has_room=has_room)
            drawn = tag("div", "turn-steps", parts)
            bytes_left -= len(drawn.encode())
            yield drawn

    def _turn(
        self, turn: ReportedTurn, allowance: Allowance, said: str | None, *, has_room: bool
    ) -> Iterator[str]:
        yield text("", _("Turn {turn}", turn=turn.number), "h3")
        style = Style(self._marked(), allowance=allowance, drawn=self._drawn)
        lines = []
        if turn.question is not None:
            lines.append(exchange_line("question", turn.speaker or _("user"), turn.question, style))
        if turn.reply is not None:
            agent = _("Agent") if turn.speaker else _("agent")
            lines.append(exchange_line("reply", agent, turn.reply, style))
        if turn.problem:
            lines.append(note("error", turn.problem))
        if said:
            lines.append(note("info", said))
        yield tag("div", "exchange", lines)
        if has_room:
            yield tag("div", "strip", (self._step(step, style) for step in turn.steps))
        else:
            left = text("dim", _("These steps are only named, to keep the file small."))
            yield tag("div", "strip", (self._chip(step, "") for step in turn.steps), left)

    def _steps_aside(self) -> Iterator[str]:
        if not self._report.has_others:
            return
        yield text("", _("Subgraphs and other branches"), "h2")
        yield text("dim", _("Of their steps, only those that a finding names are here."), "p")
        style = Style(allowance=replace(_DECIDING_STEP), drawn=self._drawn)
        for step in self._report.steps_aside:
            turn = text("", _("Turn {turn}", turn=step.turn), "h3")
            yield tag("div", "turn-steps", turn, tag("div", "strip", self._step(step, style)))

    def _step(self, step: Step, style: Style) -> str:
        style = replace(style, facts=self._marked(step))
        if step.follows_pruning:
            style = replace(style, drawn=None)  # No earlier step has drawn the messages it kept.
        return self._chip(step, self._lost_at(step) + flat_step(step, style, is_whole=False))

    def _chip(self, step: Step, body: str) -> str:
        """Return a step's name, which opens its `body` if it has one."""
        label, element = step_label(step), self._ids[step.checkpoint]
        if step.unreadable or step.errors:
            label += text("error", "✕")
        if not body:
            return tag("span", "step-name dim", label, id=element)
        # A browser opens the `details` around the element that a link leads to.
        return tag("details", "", tag("summary", "chip", label), tag("div", "", body, id=element))

    def _lost_at(self, step: Step) -> str:
        return "".join(
            step_loss(e, e.values[:VALUES_OF_A_STEP], left_out(len(e.values[VALUES_OF_A_STEP:])))
            for e in self._losses.get(step.checkpoint, ())
        )

    def _marked(self, step: Step | None = None) -> Sequence[str]:
        """Return the facts, or else the values that the step lost."""
        marked = [found.fact for found in self._report.findings]
        for loss in self._losses.get(step.checkpoint, ()) if step else ():
            marked += loss.values[:VALUES_OF_A_STEP]
        return [fact for fact in marked if HIDDEN not in fact]
