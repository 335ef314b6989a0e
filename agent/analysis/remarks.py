"""Why a built-in middleware did what it did, where the message lists alone do not show it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..problems import Sentence
from ..values import Step

if TYPE_CHECKING:  # The policies import LangChain, which takes seconds.
    from ..policies.rule import Remark
    from ..policies.spec import Policy


def remarks(step: Step, policy: Policy) -> list[Remark]:
    """Return what the middleware that ran in this step has to say about it."""
    # A node is named after its middleware, as in `TrimMiddleware.before_model`.
    rule = policy.named_rules().get(step.nodes[0].partition(".")[0]) if step.nodes else None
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
