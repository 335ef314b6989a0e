"""The core's findings, in words."""

from collections.abc import Sequence

from threadglass.agent.analysis.trace import Place, Reason, Trace
from threadglass.agent.analysis.validity import Violation
from threadglass.agent.checkpoints.store_items import StoreItem
from threadglass.agent.policies.rule import Rule
from threadglass.agent.policies.spec import FileRule, Policy
from threadglass.agent.values import INPUT_NODE

from .language import _, counted

STATUS_SIGNS = {
    "present": "✓",
    "summarized": "Σ",
    "hidden": "◐",
    "lost": "✕",
    "stored": "?",
    "never_seen": "·",
    "unknown": "?",
}


def violation_text(violation: Violation) -> str:
    rules = {
        "result_without_call": _("a tool result has no call before it"),
        "call_without_result": _("a tool call has no result"),
        "message_between": _("a message stands between a tool call and its result"),
        "duplicate_result": _("a tool call has two results"),
        "empty_content": _("a message is empty (Anthropic, Gemini)"),
        "ends_with_assistant": _("it ends with the agent's message (Anthropic, Gemini)"),
        "stale_thinking": _(
            "a thinking block follows messages that have changed since it was written (Anthropic)"
        ),
        "no_messages": _("it has no messages"),
    }
    said = _("A provider would reject this history: {rule}.", rule=rules[violation.rule])
    whole = violation.message.full_text if violation.message else ""
    start = whole[:60] + "…" * (len(whole) > 60)
    return f"{said} {_('Message: “{text}”', text=start)}" if start else said


def shown_status(trace: Trace) -> str:
    """`stored` is for a fact that the state holds, with no evidence that the model got it."""
    is_stored = trace.status in ("present", "summarized")
    if trace.is_recalled:
        return "present"
    return "stored" if is_stored and trace.sent is None else trace.status


def status_text(trace: Trace) -> str:
    turn = trace.loss.turn if trace.loss else 0
    match shown_status(trace):
        case "stored":
            return _("stored; what was sent is unknown")
        case "present" if trace.is_recalled:
            return _("recalled")
        case "present":
            return _("kept by a summary") if trace.summarized and not trace.loss else _("kept")
        case "summarized":
            return _("in field {name}", name=trace.fields[0]) if trace.fields else _("in summary")
        case "hidden" if trace.archived:
            return _("kept for recall")
        case "hidden":
            return _("hidden since turn {turn}", turn=turn)
        case "lost":
            return _("lost in turn {turn}", turn=turn)
        case "never_seen":
            return _("never said")
        case _:
            return _("cannot tell")


def standing(trace: Trace) -> tuple[str, str]:
    """A class and a label. What is stored now may still have been missing when it mattered."""
    if trace.is_recalled:
        return "present", f"✓ {status_text(trace)}"
    if trace.status in ("present", "summarized") and trace.loss:
        return "warning", "! " + _("lost in turn {turn}, now back", turn=trace.loss.turn)
    if trace.status in ("present", "summarized") and trace.inner_loss:
        return "warning", "! " + _("lost in a subgraph")
    if trace.status == "lost" and trace.sent:
        return "warning", "! " + _("no longer stored, but sent")
    return shown_status(trace), f"{STATUS_SIGNS[shown_status(trace)]} {status_text(trace)}"


def reason_text(reason: Reason) -> str:
    return {
        "trimmed": _("it was trimmed away"),
        "not_shown_to_summarizer": _("it was never shown to the summarizer"),
        "summarizer_skipped": _("the history was too long, so the summarizer was never called"),
        "omitted_from_summary": _("it was shown, but left out of the summary"),
        "request_edited": _("it was stored, but edited out of the model's request"),
        "unknown": _("the database shows what changed, but not why"),
    }[reason]


def trace_story(trace: Trace) -> list[str]:
    """Where it entered, what befell it, and what cannot be told."""
    if not trace.entered and trace.status == "unknown":
        return [
            _("It is in nothing that could be read, but some steps are unreadable or not stored.")
        ]
    if not trace.entered:
        return [_("No message or state field of this thread ever held it."), *_sent_anyway(trace)]
    entered, loss = trace.entered, trace.loss
    story = [_entry(entered)]
    if (place := trace.summarized) and place != entered:
        moved = _("Summarized in turn {turn} by {node}.")
        if trace.into_field:
            moved = _("In turn {turn}, {node} left it in a state field only.")
        story.append(moved.format(turn=place.turn, node=place.node or "?"))
    if loss and trace.reason:
        story.append(_loss(loss, trace.reason))
        if trace.status in ("present", "summarized"):
            story.append(_("It came back later."))
    if trace.status == "unknown":
        story.append(_("Whether it is there now is unknown: part of the state is unreadable."))
    if place := trace.inner_loss:
        story.append(
            _(
                "A subgraph lost its own copy in turn {turn} at {node}.",
                turn=place.turn,
                node=place.node or "?",
            )
        )
    if trace.archived and loss:
        story.append(_("Recall retains it, and adds it to a call whose turn seems to need it."))
        story += [_("The last call was sent it that way.")] * trace.is_recalled
    elif trace.fields:
        story.append(_("It lives on in the state: {fields}.", fields=", ".join(trace.fields)))
    if place := trace.ignored:
        story.append(
            _(
                "In turn {turn} it was sent and seems to have been asked for, but the answer"
                " ignored it.",
                turn=place.turn,
            )
        )
    if trace.sent is None and trace.status != "lost":
        story.append(_("Whether the model was sent it is unknown: no calls are on record."))
    return story + (_sent_anyway(trace) if trace.status == "lost" else [])


def store_story(items: Sequence[StoreItem]) -> list[str]:
    names = ", ".join(str(item)[:200] for item in items[:3]) + ", …" * (len(items) > 3)
    return [_("It is in the Store: {items}.", items=names)] if items else []


def _sent_anyway(trace: Trace) -> list[str]:
    return [_("Yet the last model call was sent it, from elsewhere.")] if trace.sent else []


def _entry(place: Place) -> str:
    if place.node == INPUT_NODE:
        return _("Entered in turn {turn}, with the input.", turn=place.turn)
    if place.node:
        return _("Entered in turn {turn}, at {node}.", turn=place.turn, node=place.node)
    return _("Entered by turn {turn}.", turn=place.turn)


def _loss(place: Place, reason: Reason) -> str:
    if place.node == INPUT_NODE:
        return _(
            "Lost in turn {turn} to the input itself. If the message list has no reducer, each"
            " input replaces it.",
            turn=place.turn,
        )
    if not place.node:
        return _("Lost by turn {turn}, at an unknown node.", turn=place.turn)
    return _(
        "Lost in turn {turn} at {node}: {reason}.",
        turn=place.turn,
        node=place.node,
        reason=reason_text(reason),
    )


def policy_text(policy: Policy) -> str:
    return " + ".join(map(_rule_text, policy.rules)) or _("keep everything")


def _rule_text(rule: Rule | FileRule) -> str:
    if isinstance(rule, FileRule):
        return rule.name
    words = [value for value in rule.options.values() if isinstance(value, str)]
    units = {name: rule.option(name).unit for name in sorted(rule.options)}
    sizes = [counted(unit, n) for name, unit in units.items() if unit and (n := rule.options[name])]
    return ", ".join(filter(None, (rule.kind, *words, _(" or ").join(sizes))))
