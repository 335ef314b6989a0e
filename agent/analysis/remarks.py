"""Why a built-in middleware did what it did, where the lists alone do not show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..policies.spec import Policy, Rule
from ..tokens import count_tokens
from ..values import Message, Step

RemarkKind = Literal[
    "over_messages",
    "over_tokens",
    "fired_on_messages",
    "fired_on_tokens",
    "fired_on_usage",
    "summarizes_every_turn",
    "idle_on_messages",
    "idle_on_tokens",
    "idle_on_finished_turns",
    "idle_on_kept_messages",
    "idle_on_kept_results",
]


@dataclass(frozen=True, slots=True)
class Remark:
    kind: RemarkKind
    value: int
    limit: int
    policy: str = ""
    """The kind of policy that stayed idle."""


def remarks(step: Step, policy: Policy) -> list[Remark]:
    rule = policy.named_rules().get(step.nodes[0].partition(".")[0]) if step.nodes else None
    if rule is None:
        return []
    messages, tokens = rule.options.get("messages"), rule.options.get("tokens")
    found = []
    if rule.kind == "trim":
        if messages and len(step.after) > messages:
            found.append(Remark("over_messages", len(step.after), messages))
        if tokens and (kept := count_tokens(step.after)) > tokens:
            found.append(Remark("over_tokens", kept, tokens))
    elif rule.kind == "summarize" and step.after != step.before:
        found.append(_trigger(step, messages, tokens))
        # The summary counts too, and the next turn adds at least an answer and a question.
        is_over = tokens and count_tokens(step.after) >= tokens
        if is_over or (messages and len(step.after) + 2 >= messages):
            found.append(Remark("summarizes_every_turn", summary_cost(step), 0))
    return found


def idle_remarks(steps: Sequence[Step], policy: Policy) -> list[Remark]:
    """Why each middleware that changed nothing in this turn did not."""
    found = []
    for name, rule in policy.named_rules().items():
        if rule.kind == "clear-tools":
            runs = [step for step in steps if "model" in step.nodes and step.calls]
        else:
            runs = [step for step in steps if f"{name}.before_model" in step.nodes]
        has_fired = rule.kind != "clear-tools" and any(run.after != run.before for run in runs)
        if runs and not has_fired and (reason := _why_idle(rule, runs[-1].before)):
            found.append(Remark(*reason, rule.kind))
    return found


def _why_idle(rule: Rule, seen: Sequence[Message]) -> tuple[RemarkKind, int, int] | None:
    options = rule.options
    if rule.kind == "pin":
        starts = [at for at, m in enumerate(seen) if m.role == "user" and not m.summary]
        finished = (m for m in seen[: max(starts, default=0)] if m.role != "system")
        size = count_tokens(m for m in finished if not m.summary or m.role == "assistant")
        return "idle_on_finished_turns", size, options["tokens"]
    if rule.kind == "clear-tools":
        results = sum(message.role == "tool" for message in seen)
        if results <= options["keep"]:
            return "idle_on_kept_results", results, options["keep"]
    sizes: dict[str, tuple[RemarkKind, int]] = {
        "messages": ("idle_on_messages", len(seen)),
        "tokens": ("idle_on_tokens", count_tokens(seen)),
    }
    # A summary fires at its threshold, and the others past it.
    slack = rule.kind != "summarize"
    measured = [(*sizes[name], options[name]) for name in sizes if name in options]
    if all(size < limit + slack for _, size, limit in measured):
        return max(measured, key=lambda entry: entry[1] / max(entry[2], 1))
    if rule.kind == "summarize" and len(seen) <= options["keep"]:
        return "idle_on_kept_messages", len(seen), options["keep"]
    return None


def summary_cost(step: Step) -> int:
    calls = [call for call in step.calls or () if call.purpose == "summary"]
    return sum(count_tokens([*call.sent, call.reply]) for call in calls if call.reply)


def _trigger(step: Step, messages: int | None, tokens: int | None) -> Remark:
    counted = count_tokens(step.before)
    if messages and (len(step.before) >= messages or not tokens):
        return Remark("fired_on_messages", len(step.before), messages)
    answer = next((m for m in reversed(step.before) if m.role == "assistant"), None)
    reported = (answer.reported_input or 0) + (answer.reported_output or 0) if answer else 0
    if tokens and counted < tokens <= reported:
        return Remark("fired_on_usage", reported, tokens)
    return Remark("fired_on_tokens", counted, tokens or 0)
