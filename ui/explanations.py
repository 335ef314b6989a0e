"""The core's findings, in words."""

from agent.analysis.remarks import Remark
from agent.analysis.trace import Place, Reason, Trace
from agent.analysis.validity import Violation
from agent.policies.spec import FileRule, Policy, Rule
from agent.values import INPUT_NODE

from .language import _, ngettext, number
from .messages import token_count
from .visitor import Tone

STATUS_SIGNS = {
    "present": "✓",
    "summarized": "Σ",
    "hidden": "◐",
    "lost": "✕",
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


def remark_text(remark: Remark) -> tuple[Tone, str]:
    values = {"value": number(remark.value), "limit": number(remark.limit)}
    idle = {
        "idle_on_messages": _("messages: {value}, and its limit is {limit}"),
        "idle_on_tokens": _("tokens: {value}, and its limit is {limit}"),
        "idle_on_finished_turns": _(
            "tokens in finished turns: {value}, and it waits for over {limit}"
        ),
        "idle_on_kept_messages": _("messages: {value}, and it keeps the last {limit}"),
        "idle_on_kept_results": _("tool results: {value}, and it keeps the last {limit}"),
    }
    match remark.kind:
        case "over_messages":
            said = _(
                "Messages kept: {value}, over the limit of {limit}: the current turn stays whole."
            )
        case "over_tokens":
            said = _(
                "Tokens kept: {value}, over the budget of {limit}: the current turn stays whole."
            )
        case "fired_on_messages":
            return "info", _("Fired on the message count: {value} ≥ {limit}.", **values)
        case "fired_on_tokens":
            return "info", _("Fired on counted tokens: {value} ≥ {limit}.", **values)
        case "fired_on_usage":
            return "info", _("Fired on the provider's reported usage: {value} ≥ {limit}.", **values)
        case "summarizes_every_turn":
            return "warning", _(
                "What it keeps reaches the trigger again, so it will summarize at every turn."
                " This summary cost {cost}.",
                cost=token_count(remark.value),
            )
        case kind:
            reason = idle[kind].format(**values)
            return "info", _(
                "{policy} did not fire ({reason}).", policy=remark.policy, reason=reason
            )
    return "warning", said.format(**values)


def status_text(trace: Trace) -> str:
    turn = trace.loss.turn if trace.loss else 0
    match trace.status:
        case "present":
            return _("kept by a summary") if trace.summarized and not trace.loss else _("kept")
        case "summarized":
            return _("in field {name}", name=trace.fields[0]) if trace.fields else _("in summary")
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
    if trace.status in ("present", "summarized") and trace.loss:
        return "warning", "! " + _("lost in turn {turn}, now back", turn=trace.loss.turn)
    if trace.status in ("present", "summarized") and trace.inner_loss:
        return "warning", "! " + _("lost in a subgraph")
    return trace.status, f"{STATUS_SIGNS[trace.status]} {status_text(trace)}"


def reason_text(reason: Reason) -> str:
    return {
        "trimmed": _("it was trimmed away"),
        "not_shown_to_summarizer": _("it was never shown to the summarizer"),
        "summarizer_skipped": _("the history was too long, so the summarizer was never called"),
        "omitted_from_summary": _("it was shown, but left out of the summary"),
        "request_edited": _("it is stored, but was edited out of the model's request"),
        "unknown": _("the database shows what changed, but not why"),
    }[reason]


def trace_story(trace: Trace) -> list[str]:
    """Where it entered, what befell it, and what cannot be told."""
    if not trace.entered and trace.status == "unknown":
        return [
            _("It is in nothing that could be read, but some steps are unreadable or not stored.")
        ]
    if not trace.entered:
        return [_("No message or state field of this thread ever held it.")]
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
    if trace.fields:
        story.append(_("It lives on in the state: {fields}.", fields=", ".join(trace.fields)))
    if place := trace.ignored:
        story.append(
            _(
                "In turn {turn} it was sent and seems to have been asked for, but the answer"
                " ignored it.",
                turn=place.turn,
            )
        )
    if not trace.recorded and trace.status != "lost":
        story.append(_("Whether the model was sent it is unknown: no calls are on record."))
    return story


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
    options, sizes = rule.options, []
    if "messages" in options:
        sizes.append(ngettext("{n} message", "{n} messages", options["messages"]))
    if options.get("tokens"):
        sizes.append(token_count(options["tokens"], estimated=False))
    return ", ".join(filter(None, (rule.kind, _(" or ").join(sizes))))
