"""Opening stored specs in which `recall` has no limit, because it once followed a trimmer."""

from ..problems import Problem
from .recall import Recall
from .rule import Rule
from .spec import Policy, parse_recorded

_TRIMMERS = ("trim", "naive-trim", "summarize")
_REPLACED_BY_RECALL = (*_TRIMMERS, "pin", "clear-tools")


def upgraded(spec: str) -> str:
    """Return the spec with `recall` in the trimmer's place, and with the trimmer's limit.

    A bare `pin` gets its options. Any other spec is returned as it is, even a faulty one.
    """
    if "recall" not in spec.lower() and "pin" not in spec.lower():
        return spec
    try:
        rules = parse_recorded(spec).rules
    except Problem:
        return spec
    old_recalls = [rule for rule in rules if isinstance(rule, Recall) and not rule.threshold]
    if not old_recalls:
        return str(Policy(rules))
    replaced = [r for r in rules if isinstance(r, Rule) and r.kind in _REPLACED_BY_RECALL]
    others = [rule for rule in rules if rule not in old_recalls and rule not in replaced]
    return str(Policy((*others, _recall_in_place_of(replaced, old_recalls[0].budget))))


def _recall_in_place_of(replaced: list[Rule], budget: int) -> Recall:
    for rule in replaced:
        if rule.kind in _TRIMMERS:
            tokens = rule.options.get("tokens")
            if tokens is not None:
                tokens += budget  # The quotation used to come on top of the trimmer's tokens.
            return Recall(tokens=tokens, messages=rule.options.get("messages"), budget=budget)
    return Recall(budget=budget)
