"""Traces, policies and providers' rules, put into the page's language."""

from collections.abc import Iterator, Sequence

from threadglass.agent.analysis.reasons import Place, Reason
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.analysis.validity import Violation
from threadglass.agent.checkpoints.backends import StoreItem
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
_QUOTED_CHARS = 60
_LISTED_ITEMS = 3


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
    sentence = _("A provider would reject this history: {rule}.", rule=rules[violation.rule])
    quoted = violation.message.full_text if violation.message else ""
    if not quoted:
        return sentence
    if len(quoted) > _QUOTED_CHARS:
        quoted = quoted[:_QUOTED_CHARS] + "…"
    return sentence + " " + _("Message: “{text}”", text=quoted)


def shown_status(trace: Trace) -> str:
    """Return a key of `STATUS_SIGNS`.

    A fact that the state holds is only `stored` if nothing shows that the model was sent it.
    """
    if trace.is_recalled:
        return "present"
    if _is_stored(trace) and trace.sent is None:
        return "stored"
    return trace.status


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
        case "hidden" if trace.is_kept_for_recall:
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
    """Return a CSS class and a label for a fact's status.

    A fact that is stored now gets a warning if it was missing earlier, when it may have mattered.
    """
    if trace.is_recalled:
        return "present", f"✓ {status_text(trace)}"
    if _is_stored(trace) and trace.loss:
        return "warning", "! " + _("lost in turn {turn}, now back", turn=trace.loss.turn)
    if _is_stored(trace) and trace.inner_loss:
        return "warning", "! " + _("lost in a subgraph")
    if trace.status == "lost" and trace.sent:
        return "warning", "! " + _("no longer stored, but sent")
    status = shown_status(trace)
    return status, f"{STATUS_SIGNS[status]} {status_text(trace)}"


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
    """Return sentences on where a fact entered, what happened to it, and what is unknown."""
    if trace.entered:
        story = list(_story(trace, trace.entered))
    elif trace.status == "unknown":
        return [
            _("It is in nothing that could be read, but some steps are unreadable or not stored.")
        ]
    else:
        story = [_("No message or state field of this thread ever held it.")]
    if trace.sent and (trace.status == "lost" or not trace.entered):
        story.append(_("Yet the last model call was sent it, from elsewhere."))
    return story


def store_story(items: Sequence[StoreItem]) -> list[str]:
    if not items:
        return []
    names = [str(item)[:200] for item in items[:_LISTED_ITEMS]]
    if len(items) > _LISTED_ITEMS:
        names.append("…")
    return [_("It is in the Store: {items}.", items=", ".join(names))]


def _is_stored(trace: Trace) -> bool:
    return trace.status in ("present", "summarized")


def _story(trace: Trace, entered: Place) -> Iterator[str]:
    if entered.node == INPUT_NODE:
        yield _("Entered in turn {turn}, with the input.", turn=entered.turn)
    elif entered.node:
        yield _("Entered in turn {turn}, at {node}.", turn=entered.turn, node=entered.node)
    else:
        yield _("Entered by turn {turn}.", turn=entered.turn)
    if trace.summarized and trace.summarized != entered:
        turn, node = trace.summarized.turn, trace.summarized.node or "?"
        if trace.into_field:
            yield _("In turn {turn}, {node} left it in a state field only.", turn=turn, node=node)
        else:
            yield _("Summarized in turn {turn} by {node}.", turn=turn, node=node)
    if trace.loss and trace.reason:
        yield _loss(trace.loss.turn, trace.loss.node, reason_text(trace.reason))
        if _is_stored(trace):
            yield _("It came back later.")
    if trace.status == "unknown":
        yield _("Whether it is there now is unknown: part of the state is unreadable.")
    if trace.inner_loss:
        turn, node = trace.inner_loss.turn, trace.inner_loss.node or "?"
        yield _("A subgraph lost its own copy in turn {turn} at {node}.", turn=turn, node=node)
    if trace.is_kept_for_recall and trace.loss:
        yield _("Recall retains it, and adds it to a call whose turn seems to need it.")
        if trace.is_recalled:
            yield _("The last call was sent it that way.")
    elif trace.fields:
        yield _("It lives on in the state: {fields}.", fields=", ".join(trace.fields))
    if trace.ignored:
        yield _(
            "In turn {turn} it was sent and seems to have been asked for, but the answer"
            " ignored it.",
            turn=trace.ignored.turn,
        )
    if trace.sent is None and trace.status != "lost":
        yield _("Whether the model was sent it is unknown: no calls are on record.")


def _loss(turn: int, node: str | None, reason: str) -> str:
    if node == INPUT_NODE:
        return _(
            "Lost in turn {turn} to the input itself. If the message list has no reducer, each"
            " input replaces it.",
            turn=turn,
        )
    if not node:
        return _("Lost by turn {turn}, at an unknown node.", turn=turn)
    return _("Lost in turn {turn} at {node}: {reason}.", turn=turn, node=node, reason=reason)


def policy_text(policy: Policy) -> str:
    """Return a policy in words, such as "trim, 6 messages + pin, 1,000 tokens"."""
    return " + ".join(map(_rule_text, policy.rules)) or _("keep everything")


def _rule_text(rule: Rule | FileRule) -> str:
    if isinstance(rule, FileRule):
        return rule.name
    words = [value for value in rule.options.values() if isinstance(value, str)]
    sizes = [
        counted(unit, value)
        for name, value in sorted(rule.options.items())
        if value and (unit := rule.option(name).unit)
    ]
    return ", ".join(filter(None, [rule.kind, *words, _(" or ").join(sizes)]))
