"""Stored specs in which `recall` has no limit, because it followed a trimmer."""

from ..problems import Problem
from .recall import Recall
from .rule import Rule
from .spec import Policy, parse_recorded

_REMOVING = ("trim", "naive-trim", "summarize", "pin", "clear-tools")


def upgraded(spec: str) -> str:
    """Return the spec with `recall` in the trimmer's place, and with the trimmer's limit.

    A bare `pin` gets its options. Any other spec is returned as it is, also a faulty one.
    """
    if "recall" not in spec.lower() and "pin" not in spec.lower():
        return spec
    try:
        rules = parse_recorded(spec).rules
    except Problem:
        return spec
    old = [rule for rule in rules if isinstance(rule, Recall) and not rule.threshold]
    if not old:
        return str(Policy(rules))
    removing = [rule for rule in rules if isinstance(rule, Rule) and rule.kind in _REMOVING]
    others = [rule for rule in rules if rule not in (*old, *removing)]
    return str(Policy((*others, _in_place_of(removing, old[0].budget))))


def _in_place_of(removing: list[Rule], budget: int) -> Recall:
    for rule in removing:
        if rule.kind in ("trim", "naive-trim", "summarize"):
            tokens = rule.options.get("tokens")
            messages = rule.options.get("messages")
            # The quotation used to come on top of the trimmer's tokens.
            return Recall(tokens=tokens and tokens + budget, messages=messages, budget=budget)
    return Recall(budget=budget)
