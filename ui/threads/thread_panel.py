"""The inside of a user's column.

It is one piece of HTML, which paints ten times faster than a widget for each message.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadglass.agent.analysis.reasons import Place
from threadglass.agent.analysis.remarks import idle_remarks, remarks
from threadglass.agent.analysis.timeline import telling_step
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.demo.agent import system_prompt
from threadglass.agent.policies.spec import Policy, parse_recorded
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns.view import ThreadView
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.database.ledger import Turn

from ..explanations import STATUS_SIGNS, policy_text, shown_status, status_text, trace_story
from ..language import _, worded
from ..markup import escape, link, note, printed_note, tag, text
from ..messages import Style
from ..steps import call_panel, node_name, pager, step_panel, strip
from ..visitor import Selection, session
from ..window.chart import call_chart
from ..window.panel import call_view
from .exchange import exchange

_CHARTED_CALLS = 40


def thread_panel(
    column: Column, view: ThreadView, selection: Selection, workbench: Workbench
) -> Iterator[str]:
    """Yield the watched facts, the selected turn's steps, and its question and answer."""
    chips = [_fact_chip(workbench, column, fact, trace) for fact, trace in view.traces.items()]
    yield tag("div", "facts", chips)
    if view.turn:
        yield from _turn(column, view, view.turn, selection, workbench.language)
    elif view.last_number:
        yield tag("div", "route", pager(column.key, 0, view.last_number, None, Selection(1)))
        yield text("empty", _("Nothing was stored at this moment."), "div")
    else:
        if session().projector:
            advice = _("Nothing is stored. Press Step.")
        elif column.own_agent and not any(column.lines):
            advice = _(
                "Nothing is stored. Write to your agent below, or load a scenario file under Share."
            )
        else:
            advice = _("Nothing is stored. Write a message, or press Step.")
        if column.memory == "memory":
            advice += " " + _("InMemorySaver forgets its threads at a restart.")
        yield text("empty", advice, "div")
    yield tag("div", "exchange", exchange(view, column), aria_live="polite")


def thread_chart(column: Column, view: ThreadView, selection: Selection) -> str:
    """Return the chart of the calls around the shown turn. Its totals are the whole thread's."""
    bars, turn = view.bars, view.turn
    if turn is None:
        return ""
    if view.open_call and selection.call is not None:
        marked = selection.call
    else:
        marked = bisect_right(bars, turn.number, key=lambda bar: bar.place.turn) - 1
    end = min(max(marked + _CHARTED_CALLS // 2, _CHARTED_CALLS), len(bars))
    return call_chart(column.key, bars, range(max(end - _CHARTED_CALLS, 0), end), marked)


def printed_notes(turn: Turn, step: Step | None) -> Iterator[str]:
    """Yield what the visitor's hooks printed at that step, or in the whole turn for `None`."""
    for parent, hook, output in turn.printed:
        if step is None or _was_printed_at(step, turn, parent):
            yield printed_note(hook, output)


def _was_printed_at(step: Step, turn: Turn, parent: str | None) -> bool:
    """Return whether `step` shows the output of a hook that started from checkpoint `parent`."""
    if step.checkpoint == f"{turn.number}.0":
        return True  # Without a checkpointer no step has a parent, so the first shows everything.
    # A hook that failed has no step of its own, so the turn's last step shows its output.
    return parent == step.parent or parent == turn.head == step.checkpoint


def column_with(workbench: Workbench, column: Column, place: Place) -> Column | None:
    """Return the column that can show a step which `column`'s trace names."""
    if not place.other_thread:
        return column
    others = workbench.columns_on(place.other_thread)
    return next((other for other in others if other.memory == column.memory), None)


def _fact_chip(workbench: Workbench, column: Column, fact: str, trace: Trace) -> str:
    """Return a watched fact's status, as a link to the step that decided it."""
    is_missed = trace.status in ("lost", "hidden") or trace.reason == "store_overwritten"
    place = trace.loss if is_missed else trace.summarized or trace.entered
    status = shown_status(trace)
    label = _("not in this thread") if status == "never_seen" else status_text(trace)
    if status == "lost" and place and place.node:
        label += f" · {node_name(place.node)}"
    target = column_with(workbench, column, place) if place else None
    return link(
        (target or column).key,
        Selection(place.turn, choice=place.checkpoint) if place and target else None,
        f"fact {status}",
        escape(STATUS_SIGNS[status]),
        text("", f"{fact}:", "b"),
        text("", label),
        title=" ".join(trace_story(trace)),
        data_status=trace.status,
    )


def _turn(
    column: Column, view: ThreadView, turn: Turn, selection: Selection, language: str
) -> Iterator[str]:
    steps = view.steps
    position = selected_step(steps, selection)
    if view.open_call and selection.call is not None:
        checkpoint = view.bars[selection.call].place.checkpoint
        position = [step.checkpoint for step in steps].index(checkpoint)
    if position is None or not 0 <= position < len(steps):
        with_output = (index for index, step in enumerate(steps) if any(printed_notes(turn, step)))
        position = telling_step(steps, with_output)
    selections = [Selection(turn.number, index) for index in range(len(steps))]
    step_strip = strip(column.key, steps, selections, position)
    yield tag("div", "route", _turn_pager(column, view, turn), step_strip)
    if view.open_call:
        yield call_view(column.key, selection, view.bars, view.open_call, column.watch)
    elif steps:
        policy = parse_recorded(turn.policy)
        step = steps[position]
        here = replace(selection, turn=turn.number, step=position, call=None)
        opens_sent = _changes_only_the_request(policy, steps)
        if policy.has_code and not opens_sent:
            opens_sent = _has_other_prompt(step, system_prompt(column.system, language))
        yield step_panel(column.key, here, step, column.watch, opens_sent=opens_sent)
        for tone, remark in [*remarks(step, policy), *idle_remarks(steps, policy)]:
            yield note(tone, worded(remark))
        if difference := _changed_since(column, turn, policy):
            yield note("info", difference)
    yield from printed_notes(turn, steps[position] if steps else None)
    if column.memory == "none":
        yield note("info", _("No checkpointer: nothing is stored, and each call starts blank."))
    if view.failed_calls:
        heading = text("", _("What the failed call was sent"), "summary")
        sent = call_panel(view.failed_calls[-1], (), Style(column.watch))
        yield tag("details", "failed-call", heading, sent)


def selected_step(steps: Sequence[Step], selection: Selection) -> int | None:
    """Return the selected step's position. A fact's chip selects a step by its checkpoint.

    A subgraph's checkpoint selects the step that ran the subgraph, which is the next one stored.
    """
    if selection.step is not None or selection.call is not None or not selection.choice:
        return selection.step
    later = [step.checkpoint for step in steps if step.checkpoint >= selection.choice]
    return [step.checkpoint for step in steps].index(min(later)) if later else None


def _turn_pager(column: Column, view: ThreadView, turn: Turn) -> str:
    earlier = Selection(turn.number - 1) if turn.number > view.recent[0].number else None
    if view.is_latest:
        later = None
    elif turn.number + 1 == view.last_number:
        later = Selection()  # The column then follows new turns again.
    else:
        later = Selection(turn.number + 1)
    return pager(column.key, turn.number, view.last_number, earlier, later)


def _changes_only_the_request(policy: Policy, steps: Sequence[Step]) -> bool:
    """Return whether one of the policy's middlewares left its only trace in the model's request.

    In turns that an older release stored, such a middleware may have a node of its own.
    """
    with_nodes = {node.partition(".")[0] for step in steps for node in step.nodes}
    rules = policy.named_rules()
    return any(rule.only_selects and name not in with_nodes for name, rule in rules.items())


def _has_other_prompt(step: Step, prompt: str) -> bool:
    """Return whether a hook changed the system prompt, which leaves no trace in the state."""
    sent = (message for call in step.calls or () for message in call.sent[:1])
    return any(message.role == "system" and message.text != prompt for message in sent)


def _changed_since(column: Column, turn: Turn, policy: Policy) -> str | None:
    """Return a sentence if the turn ran under other settings than the column has now."""
    if column.own_agent:
        if turn.revision != column.revision and not column.is_old_run:
            return _("This turn ran under another version of the agent.")
    elif policy != parse_recorded(column.policy):
        return _("This turn ran under: {policy}.", policy=policy_text(policy))
    elif turn.revision != column.revision:
        return _("This turn ran under other code or another system prompt.")
    return None
