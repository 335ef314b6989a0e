"""Traces, policies and providers' rules, put into the page's language."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from threadglass.agent.analysis.audit.doubts import Doubt, describe_doubts
from threadglass.agent.analysis.reasons import Place, Reason
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.analysis.validity import Violation
from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.inspection.calls import subgraph_name
from threadglass.agent.values import INPUT_NODE, Step

from .language import _, counted, worded
from .markup import Tone

if TYPE_CHECKING:
    from threadglass.agent.policies.rule import Rule
    from threadglass.agent.policies.spec import FileRule, Policy

STATUS_SIGNS = {
    "present": "✓",
    "summarized": "Σ",
    "hidden": "◐",
    "lost": "✕",
    "stored": "?",
    "warning": "!",
    "never_seen": "·",
    "unknown": "?",
}
_QUOTED_CHARS = 60
_LISTED_ITEMS = 3
_NAME_CHARS = 200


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
    """Return a key of `STATUS_SIGNS`. It is `present` only if the last call had the fact."""
    if trace.is_recalled or (trace.status == "never_seen" and trace.sent):
        return "present"
    if _is_stored(trace) and trace.sent is None:
        return "stored"
    if (_is_stored(trace) and not trace.sent) or (trace.status == "lost" and trace.sent):
        return "warning"
    return trace.status


def status_text(trace: Trace) -> str:
    turn = trace.loss.turn if trace.loss else 0
    match shown_status(trace):
        case "stored":
            return _("stored; what was sent is unknown")
        case "warning":
            return _("not sent") if _is_stored(trace) else _("no longer stored, but sent")
        case "present" if trace.is_recalled:
            return _("recalled")
        case "present" if trace.status == "never_seen":
            return _("not stored here, but sent")
        case "present" if trace.is_at_provider:
            return _("kept by the provider")
        case "present" if trace.reason == "store_overwritten":
            return _("kept here, but gone from the Store")
        case "present":
            return _("kept by a summary") if trace.summarized and not trace.loss else _("kept")
        case "summarized":
            return _("in field {name}", name=trace.fields[0]) if trace.fields else _("in summary")
        case "hidden" if trace.is_kept_for_recall:
            return _("kept for recall")
        case "hidden":
            return _("hidden since turn {turn}", turn=turn)
        case "lost" if trace.loss and trace.loss.other_thread:
            return _("lost in thread {thread}", thread=trace.loss.other_thread[:_NAME_CHARS])
        case "lost":
            return _("lost in turn {turn}", turn=turn)
        case "never_seen":
            return _("never said")
        case _:
            return _("perhaps kept by the provider") if trace.is_at_provider else _("cannot tell")


def standing(trace: Trace) -> tuple[str, str]:
    """Return a CSS class and a label for a fact's status.

    A fact that is stored now gets a warning if it was missing earlier, when it may have mattered.
    """
    status = shown_status(trace)
    if _is_stored(trace) and not trace.is_recalled and status != "warning":
        if trace.reason == "store_overwritten":
            return "warning", "! " + _("kept here, but gone from the Store")
        if trace.loss:
            return "warning", "! " + _("lost in turn {turn}, now back", turn=trace.loss.turn)
        if trace.inner_loss:
            return "warning", "! " + _("lost in a subgraph")
    return status, f"{STATUS_SIGNS[status]} {status_text(trace)}"


def reason_text(reason: Reason) -> str:
    return {
        "trimmed": _("it was trimmed away"),
        "not_shown_to_summarizer": _("it was never shown to the summarizer"),
        "summarizer_skipped": _("the history was too long, so the summarizer was never called"),
        "summary_failed": _("the summarizer failed, so no summary took its place"),
        "omitted_from_summary": _("it was shown, but left out of the summary"),
        "request_edited": _("it was stored, but edited out of the model's request"),
        "provider_edited": _("the model's provider took it out of the request"),
        "abandoned_branch": _("it is on a branch that the thread abandoned"),
        "not_handed_over": _("a subagent had it, and did not hand it over"),
        "store_overwritten": _("its item in the Store was overwritten or deleted"),
        "unknown": _("the database shows what changed, but not why"),
    }[reason]


def doubt_texts(counts: Counter[Doubt]) -> list[str]:
    """Return a sentence for each thing that an audit could not see in that many threads."""
    return [worded(sentence) for sentence in describe_doubts(counts)]


def branch_warnings(
    last: Step, unreadable_turns: Sequence[int], has_gaps: bool
) -> Iterator[tuple[Tone, str]]:
    """Yield what a branch lacks, and why it has stopped. `last` comes from `heading_of`."""
    if unreadable_turns:
        turns = ", ".join(map(str, unreadable_turns))
        yield "error", _("Unreadable checkpoints are marked ✕, in turns: {turns}.", turns=turns)
    if has_gaps:
        yield (
            "info",
            _("Some steps are not in the database: it was pruned, or stores only each turn's end."),
        )
    if last.next_nodes:
        nodes = ", ".join(last.next_nodes)[:400]
        yield "warning", _("The thread is paused or unfinished before {nodes}.", nodes=nodes)
    for error in last.errors:
        yield "error", _("It stopped on an error: {error}", error=error)
    for asked in last.interrupts:
        yield "warning", _("Pending interrupt: {value}", value=asked)


def trace_story(trace: Trace) -> list[str]:
    """Return sentences on where a fact entered, what happened to it, and what is unknown."""
    story = [_entry(trace), *_losses(trace), *_whereabouts(trace)]
    if trace.has_unrecorded_store:
        story.append(_("The Store's writes were not recorded, so an overwrite would not show."))
    return story


def store_story(items: Sequence[StoreItem]) -> list[str]:
    if not items:
        return []
    names = [str(item)[:_NAME_CHARS] for item in items[:_LISTED_ITEMS]]
    if len(items) > _LISTED_ITEMS:
        names.append("…")
    return [_("It is in the Store: {items}.", items=", ".join(names))]


def _is_stored(trace: Trace) -> bool:
    return trace.status in ("present", "summarized")


def _entry(trace: Trace) -> str:
    if not trace.entered:
        if trace.reason == "store_overwritten":
            return _("The Store had it, but no message or state field of this thread did.")
        if trace.status == "unknown":
            return _(
                "It is in nothing that could be read, but some steps are unreadable or not stored."
            )
        return _("No message or state field of this thread ever held it.")
    turn, node = trace.entered.turn, trace.entered.node
    if trace.subgraph:
        name = subgraph_name(trace.subgraph)
        return _("Entered in turn {turn}, in a subgraph under {node}.", turn=turn, node=name)
    if node == INPUT_NODE:
        return _("Entered in turn {turn}, with the input.", turn=turn)
    if node:
        return _("Entered in turn {turn}, at {node}.", turn=turn, node=node)
    return _("Entered by turn {turn}.", turn=turn)


def _losses(trace: Trace) -> Iterator[str]:
    if trace.summarized and trace.summarized != trace.entered:
        turn, node = trace.summarized.turn, trace.summarized.node or "?"
        if trace.into_field:
            yield _("In turn {turn}, {node} left it in a state field only.", turn=turn, node=node)
        else:
            yield _("Summarized in turn {turn} by {node}.", turn=turn, node=node)
    if trace.loss and trace.is_kept_for_recall and trace.reason == "request_edited":
        yield _("It has been out of the recent messages since turn {turn}.", turn=trace.loss.turn)
    elif trace.loss and trace.reason:
        yield loss_text(trace.loss, trace.reason)
        if _is_stored(trace) and trace.reason == "store_overwritten":
            yield _("This thread still has it, but the user's other threads will not get it.")
        elif _is_stored(trace):
            yield _("It came back later.")
    if trace.inner_loss:
        yield inner_loss_text(trace.inner_loss)


def _whereabouts(trace: Trace) -> Iterator[str]:
    if trace.is_at_provider:
        yield _("The state has dropped it, but the model's provider keeps the history.")
    elif trace.status == "unknown" and trace.entered:
        yield _("Whether it is there now is unknown: part of the state is unreadable.")
    if trace.is_kept_for_recall:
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
    if trace.sent and (trace.status == "lost" or not trace.entered):
        yield _("Yet the last model call was sent it.")
    elif trace.sent is False and _is_stored(trace):
        yield _("It is stored, but no call that answered the last turn was sent it.")
    elif trace.sent is None and trace.entered and trace.status != "lost":
        yield _("Whether the model read it in the last turn is unknown.")


def loss_text(place: Place, reason: Reason) -> str:
    turn, node, why = place.turn, place.node, reason_text(reason)
    if place.other_thread:
        return _(
            "Lost in the same user's thread {thread}, in turn {turn} at {node}: {reason}.",
            thread=place.other_thread[:_NAME_CHARS],
            turn=turn,
            node=node or "?",
            reason=why,
        )
    if node == INPUT_NODE and reason != "abandoned_branch":
        return _(
            "Lost in turn {turn} to the input itself. If the message list has no reducer, each"
            " input replaces it.",
            turn=turn,
        )
    if node and node != INPUT_NODE:
        return _("Lost in turn {turn} at {node}: {reason}.", turn=turn, node=node, reason=why)
    if reason == "unknown":
        return _("Lost by turn {turn}, at an unknown node.", turn=turn)
    return _("Lost in turn {turn}: {reason}.", turn=turn, reason=why)


def inner_loss_text(place: Place) -> str:
    turn, node = place.turn, place.node or "?"
    return _("A subgraph lost its own copy in turn {turn} at {node}.", turn=turn, node=node)


def policy_text(policy: "Policy") -> str:
    """Return a policy in words, such as "trim, 6 messages + pin, 1,000 tokens"."""
    return " + ".join(map(_rule_text, policy.rules)) or _("keep everything")


def mistake_and_policy_text(mistake: str | None, policy: "Policy") -> str:
    """Return a column's policy in words, after the mistake that its agent makes on purpose."""
    if not mistake:
        return policy_text(policy)
    words = {
        "no-thread-id": _("the thread_id is not passed"),
        "resend-history": _("the history is resent"),
        "blind-cut": "blind_cut",
    }[mistake]
    return f"{words} + {policy_text(policy)}" if policy.rules else words


def _rule_text(rule: "Rule | FileRule") -> str:
    # The policies import LangChain, which the report of a thread does without.
    from threadglass.agent.policies.spec import FileRule

    if isinstance(rule, FileRule):
        return rule.name
    words = [value for value in rule.options.values() if isinstance(value, str)]
    sizes = {
        name: counted(unit, value)
        for name, value in sorted(rule.options.items())
        if value and (unit := rule.option(name).unit)
    }
    limits = _(" or ").join(size for name, size in sizes.items() if name in rule.triggers)
    others = [size for name, size in sizes.items() if name not in rule.triggers]
    return ", ".join(filter(None, [rule.kind, *words, limits, *others]))
