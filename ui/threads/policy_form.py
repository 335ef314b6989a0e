"""The form for a policy: its middlewares in order, with their options, and the same as a spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.policies.rule import Rule, spec_of
from threadglass.agent.policies.spec import MAX_RULES, kinds, parse_policy
from threadglass.agent.problems import Problem

from .. import visitor
from ..drawing import draw
from ..language import _, worded
from ..markup import note, text
from ..visitor import bound, bound_choice, bound_menu, renewed

_Values = dict[str, object]


@dataclass
class _Drafts:
    """The options of rules that lack a number or are in conflict, and so have not been applied."""

    by_form: dict[str, dict[int, tuple[Rule, _Values]]] = field(default_factory=dict)
    """By the form's key and the rule's position: the rule that is in force, and its draft."""


class _EditedPolicy:
    """The rules that the form's callbacks edit.

    Two edits can arrive in one request. The second must then start from the result of the first.
    """

    def __init__(self, key: str, spec: str, apply: Callable[[str], object]) -> None:
        self.rules = parse_policy(spec, allow_files=True).rules
        self._apply = apply
        self._drafts = visitor.page_state(_Drafts).by_form.setdefault(key, {})
        for position, (rule, _values) in list(self._drafts.items()):
            if self.rules[position : position + 1] != (rule,):
                del self._drafts[position]

    def values(self, position: int, rule: Rule) -> _Values:
        return self._drafts[position][1] if position in self._drafts else rule.model_dump()

    def choose(self, kind: str | None) -> None:
        if kind:
            self.splice(0, len(self.rules), [] if kind == "none" else [kinds()[kind]()])

    def add(self, kind: str | None) -> None:
        if kind:
            self.splice(len(self.rules), 0, [kinds()[kind]()])

    def move_up(self, position: int) -> None:
        pair = self.rules[position - 1 : position + 1]
        self.splice(position - 1, 2, list(reversed(pair)))

    def set_option(self, position: int, name: str, value: object) -> None:
        rule = self.rules[position] if position < len(self.rules) else None
        if not isinstance(rule, Rule):
            return
        values = self.values(position, rule) | {name: value}
        if _why_unfinished(rule, values):
            # The next edit may finish it. A spec without a number would get the default back.
            self._drafts[position] = rule, values
        else:
            self.splice(position, 1, [spec_of(rule.kind, values)])

    def splice(self, start: int, count: int, new: Sequence[object]) -> None:
        rules = [*self.rules[:start], *new, *self.rules[start + count :]]
        spec = "+".join(map(str, rules)) or "none"
        if self._apply(spec):
            self.rules = parse_policy(spec, allow_files=True).rules
            for position in range(start, start + count):
                self._drafts.pop(position, None)


def unfinished_edit(key: str) -> Problem | None:
    """Return why the form shows something other than its policy, if it does."""
    drafts = visitor.page_state(_Drafts).by_form.get(key, {})
    return next((_why_unfinished(rule, values) for rule, values in drafts.values()), None)


def _why_unfinished(rule: Rule, values: _Values) -> Problem | None:
    if conflict := rule.model_copy(update=values).conflict():
        return Problem("{conflict} For now it stays {spec}.", conflict=conflict, spec=str(rule))
    return _lacking_number(rule, values)


def _lacking_number(rule: Rule, values: _Values) -> Problem | None:
    """Return a problem if a required option is empty, or if all the rule's limits are."""
    empty = [name for name, value in values.items() if value is None]
    names = [name for name in empty if not rule.is_optional(name)][:1]
    if not names and set(rule.triggers) <= set(empty):
        names = [name for name in empty if name in rule.triggers]
    if not names:
        return None
    labels = (_("“{text}”", text=worded(rule.option(name).label)) for name in names)
    return Problem(
        "{policy} needs a number in {fields}. Until then it stays {spec}.",
        policy=rule.kind,
        fields=_(" or ").join(labels),
        spec=str(rule),
    )


def policy_form(
    key: str, spec: str, apply: Callable[[str], object], *, chooses_one: bool = False
) -> None:
    """Draw the form. `apply` gets each new spec, and returns whether it accepted that spec.

    A click on a kind adds it to the chain, or with `chooses_one` takes the whole chain's place.
    """
    policy = _EditedPolicy(key, spec, apply)
    offered = [kind for kind in kinds() if kind != "code" or settings.may_run_code()]
    is_full = len(policy.rules) >= MAX_RULES
    if chooses_one:
        options = [*offered, "none"]
        name = spec.partition(":")[0]
        chosen = name if len(policy.rules) <= 1 and name in options else None
        binding = bound_choice(renewed(f"{key}-one", chosen), chosen, policy.choose)
        st.pills(_("Try this policy"), options, **binding)
    for position, rule in enumerate(policy.rules):
        with st.container(border=True, gap="xsmall"):
            _rule_heading(key, policy, position)
            if isinstance(rule, Rule):
                st.caption(worded(rule.description))
                values = policy.values(position, rule)
                set_option = partial(policy.set_option, position)
                _options(f"{key}-{position}-{rule.kind}", rule, values, set_option)
                if problem := _why_unfinished(rule, values):
                    draw(note("warning", problem))
    if chooses_one:
        binding = bound_menu(f"{key}-add", offered, None, policy.add)
        prompt = _("Choose a middleware")
        st.selectbox(_("Add to the chain"), placeholder=prompt, disabled=is_full, **binding)
    else:
        binding = bound_choice(renewed(f"{key}-add", None), None, policy.add)
        st.pills(_("Add a middleware"), offered, disabled=is_full, **binding)
    hint = _("Join middlewares with +. Write none to keep everything.")
    if settings.is_local():
        hint += " " + _("Your own middleware: path/to/file.py:name.")
    st.text_input(_("Policy spec"), help=hint, **bound(renewed(f"{key}-spec", spec), spec, apply))


def _rule_heading(key: str, policy: _EditedPolicy, position: int) -> None:
    rule = policy.rules[position]
    name = rule.kind if isinstance(rule, Rule) else str(rule)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        draw(text("", f"{position + 1}. {name}", "b"))
        st.button(
            _("Up"),
            key=f"{key}-up-{position}",
            type="tertiary",
            icon=":material/arrow_upward:",
            disabled=position == 0,
            on_click=partial(policy.move_up, position),
        )
        st.button(
            _("Remove"),
            key=f"{key}-remove-{position}",
            type="tertiary",
            icon=":material/close:",
            on_click=partial(policy.splice, position, 1, []),
        )


def _options(
    key: str, rule: Rule, values: _Values, set_option: Callable[[str, object], None]
) -> None:
    if not values:
        return
    for cell, (name, value) in zip(st.columns(len(values)), values.items(), strict=True):
        label = worded(rule.option(name).label)
        on_change = partial(set_option, name)
        words = rule.words(name)
        if words:
            cell.selectbox(label, **bound_menu(f"{key}-{name}", words, value, on_change))
            continue
        binding = bound(renewed(f"{key}-{name}", value), value, on_change)
        binding["value"] = None  # Only a field without a default can be emptied.
        if words is None:
            # The field has no bounds, since the browser would silently drop a value outside them.
            cell.number_input(label, step=1, placeholder="—", **binding)
        else:
            cell.text_input(label, **binding)
