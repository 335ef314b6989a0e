"""Why a built-in middleware did what it did, where the message lists alone do not show it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..problems import Sentence
from ..values import Step

if TYPE_CHECKING:  # The policies import LangChain, which takes seconds.
    from ..policies.rule import Remark, Rule
    from ..policies.spec import Policy


def remarks(step: Step, policy: Policy) -> list[Remark]:
    """Return what the middleware that ran in this step has to say about it."""
    rule = _rule_of(step.nodes[0], policy) if step.nodes else None
    return list(rule.remarks(step)) if rule else []


def idle_remarks(steps: Sequence[Step], policy: Policy) -> Iterator[Remark]:
    """For each middleware that changed nothing in this turn's steps, yield the reason."""
    for name, rule in policy.named_rules().items():
        runs = [step for step in steps if f"{name}.before_model" in step.nodes]
        if any(run.after != run.before for run in runs):
            continue
        if not runs:
            # A middleware with no node edits the request, so it sees what the model's node sees.
            runs = [step for step in steps if any(c.purpose == "reply" for c in step.calls or ())]
        if runs and (reason := rule.why_idle(runs[-1].before)):
            said = Sentence("{policy} did not fire ({reason}).", policy=rule.kind, reason=reason)
            yield "info", said


def failure_remarks(last: Step, policy: Policy) -> Iterator[Remark]:
    """Yield an explanation for each hook that raised after the turn's last step."""
    for node in last.next_nodes:
        rule = _rule_of(node, policy)
        for error in last.errors:
            if rule and (said := rule.why_failed(error)):
                yield "info", said


def _rule_of(node: str, policy: Policy) -> Rule | None:
    """Return the rule behind a node such as `TrimMiddleware.before_model`."""
    return policy.named_rules().get(node.partition(".")[0])
