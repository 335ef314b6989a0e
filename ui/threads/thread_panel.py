"""The inside of a user's column, as one piece of HTML: one element paints ten times faster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadglass.agent.analysis.remarks import failure_remarks, idle_remarks, remarks
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.policies.spec import Policy, parse_recorded
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns.view import ThreadView
from threadglass.agent.workspace.columns.workbench import Column
from threadglass.agent.workspace.database.ledger import Turn

from ..explanations import STATUS_SIGNS, policy_text, shown_status, status_text, trace_story
from ..language import _, worded
from ..markup import escape, link, note, tag, text
from ..messages import Style
from ..printed import printed_notes
from ..steps import call_panel, node_name, pager, step_panel, strip, telling_step
from ..visitor import Selection, session
from .bars import tokens_per_turn
from .exchange import exchange


def thread_panel(column: Column, view: ThreadView, selection: Selection) -> Iterator[str]:
    yield tag("div", "facts", (_chip(column.key, *watched) for watched in view.traces.items()))
    if view.turn:
        yield from _turn(column, view, view.turn, selection)
    elif view.last_number:
        yield tag("div", "route", pager(column.key, 0, view.last_number, None, Selection(1)))
        yield text("empty", _("Nothing was stored at this moment."), "div")
    else:
        yield text("empty", _emptiness(column), "div")
    yield tag("div", "exchange", exchange(view, column.watch), aria_live="polite")
    if view.turn:
        yield tokens_per_turn(column.key, view.recent, view.turn.number)


def _emptiness(column: Column) -> str:
    said = _("Nothing is stored. Write a message, or press Step.")
    if session().projector:
        said = _("Nothing is stored. Press Step.")
    if column.memory == "memory":
        said += " " + _("InMemorySaver forgets its threads at a restart.")
    return said


def _chip(target: str, fact: str, trace: Trace) -> str:
    place = trace.loss if trace.status in ("lost", "hidden") else trace.summarized or trace.entered
    status = status_text(trace) if place else _("not in this thread")
    if trace.status == "lost" and place and place.node:
        status += f" · {node_name(place.node)}"
    shown = shown_status(trace)
    if trace.status in ("lost", "never_seen") and trace.sent:
        shown, status = "present", _("not stored here, but sent")
    return link(
        target,
        Selection(place.turn, choice=place.checkpoint) if place else None,
        f"fact {shown}",
        escape(STATUS_SIGNS[shown]),
        text("", f"{fact}:", "b"),
        text("", status),
        title=" ".join(trace_story(trace)),
        data_status=trace.status,
    )


def _selects(policy: Policy, steps: Sequence[Step]) -> bool:
    """Whether a middleware worked on the request alone. An old turn's may have had a node."""
    with_nodes = {node.partition(".")[0] for step in steps for node in step.nodes}
    rules = policy.named_rules()
    return any(rule.only_selects and name not in with_nodes for name, rule in rules.items())


def _turn(column: Column, view: ThreadView, turn: Turn, selection: Selection) -> Iterator[str]:
    steps, number = view.steps, turn.number
    # A fact's chip knows its step by checkpoint, not by position.
    at = next(
        (at for at, step in enumerate(steps) if step.checkpoint == selection.choice), selection.step
    )
    if at is None or not 0 <= at < len(steps):
        at = telling_step(steps, (n for n, s in enumerate(steps) if any(printed_notes(turn, s))))
    earlier = Selection(number - 1) if number > view.recent[0].number else None
    later = (
        None
        if view.is_latest
        else Selection(None if number + 1 == view.last_number else number + 1)
    )
    paging = pager(column.key, number, view.last_number, earlier, later)
    selections = [Selection(number, position) for position in range(len(steps))]
    yield tag("div", "route", paging, strip(column.key, steps, selections, at))
    if steps:
        policy = parse_recorded(turn.policy)
        shown = replace(selection, turn=number, step=at)
        yield step_panel(
            column.key, shown, steps[at], column.watch, opens_sent=_selects(policy, steps)
        )
        of_turn = (*idle_remarks(steps, policy), *failure_remarks(steps[-1], policy))
        for tone, remark in (*remarks(steps[at], policy), *of_turn):
            yield note(tone, worded(remark))
        if column.own_agent:
            if turn.revision != column.revision and not column.is_old_run:
                yield note("info", _("This turn ran under another version of the agent."))
        elif policy != parse_recorded(column.policy):
            yield note("info", _("This turn ran under: {policy}.", policy=policy_text(policy)))
        elif turn.revision != column.revision:
            yield note("info", _("This turn ran under other code or another system prompt."))
    yield from printed_notes(turn, steps[at] if steps else None)
    if column.memory == "none":
        yield note("info", _("No checkpointer: nothing is stored, and each call starts blank."))
    for call in view.failed_calls[-1:]:
        sent = call_panel(call, (), Style(column.watch))
        yield tag(
            "details", "failed-call", text("", _("What the failed call was sent"), "summary"), sent
        )
