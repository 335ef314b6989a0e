"""Why a built-in middleware did what it did, where the lists alone do not show it."""

from collections.abc import Iterator, Sequence
from itertools import product

from ..policies.rule import Remark
from ..policies.spec import Policy
from ..problems import Sentence
from ..values import Step


def remarks(step: Step, policy: Policy) -> list[Remark]:
    rule = policy.named_rules().get(step.nodes[0].partition(".")[0]) if step.nodes else None
    return list(rule.remarks(step)) if rule else []


def idle_remarks(steps: Sequence[Step], policy: Policy) -> Iterator[Remark]:
    """Why each middleware that changed nothing in this turn did not."""
    for name, rule in policy.named_rules().items():
        runs = [step for step in steps if f"{name}.before_model" in step.nodes]
        if any(run.after != run.before for run in runs):
            continue
        # One that has no node edits the request, and so sees what the model's node does.
        runs = runs or [s for s in steps if any(c.purpose == "reply" for c in s.calls or ())]
        if runs and (reason := rule.why_idle(runs[-1].before)):
            said = Sentence("{policy} did not fire ({reason}).", policy=rule.kind, reason=reason)
            yield "info", said


def failure_remarks(last: Step, policy: Policy) -> Iterator[Remark]:
    """About a hook that raised after a turn's last step."""
    for node, error in product(last.next_nodes, last.errors):
        rule = policy.named_rules().get(node.partition(".")[0])
        if rule and (said := rule.why_failed(error)):
            yield "info", said
