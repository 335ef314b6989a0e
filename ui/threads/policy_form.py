"""The form for a policy: its middlewares in order, with their options, and the same as a spec."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.policies.rule import Rule, spec_of
from threadglass.agent.policies.spec import MAX_RULES, kinds, parse_policy

from ..language import _, worded
from ..markup import draw, text
from ..visitor import bound, bound_choice, bound_menu, renewed


class _EditedPolicy:
    """The rules that the form's callbacks edit.

    Two edits can arrive in one request. The second must then start from the result of the first.
    """

    def __init__(self, spec: str, apply: Callable[[str], object]) -> None:
        self.rules = parse_policy(spec, allow_files=True).rules
        self._apply = apply

    def add(self, kind: str | None) -> None:
        if kind:
            self.splice(len(self.rules), 0, [kinds()[kind]()])

    def move_up(self, position: int) -> None:
        pair = self.rules[position - 1 : position + 1]
        self.splice(position - 1, 2, list(reversed(pair)))

    def set_option(self, position: int, name: str, value: object) -> None:
        rule = self.rules[position] if position < len(self.rules) else None
        if isinstance(rule, Rule):
            self.splice(position, 1, [spec_of(rule.kind, rule.options | {name: value})])

    def splice(self, start: int, count: int, new: Sequence[object]) -> None:
        rules = [*self.rules[:start], *new, *self.rules[start + count :]]
        spec = "+".join(map(str, rules)) or "none"
        if self._apply(spec):
            self.rules = parse_policy(spec, allow_files=True).rules


def policy_form(key: str, spec: str, apply: Callable[[str], object]) -> None:
    """Draw the form. `apply` gets each new spec, and returns whether it accepted that spec."""
    policy = _EditedPolicy(spec, apply)
    for position, rule in enumerate(policy.rules):
        with st.container(border=True, gap="xsmall"):
            _rule_heading(key, policy, position)
            if isinstance(rule, Rule):
                st.caption(worded(rule.description))
                set_option = partial(policy.set_option, position)
                _options(f"{key}-{position}-{rule.kind}", rule, set_option)
    st.pills(
        _("Add a middleware"),
        [kind for kind in kinds() if kind != "code" or settings.may_run_code()],
        disabled=len(policy.rules) >= MAX_RULES,
        **bound_choice(renewed(f"{key}-add", None), None, policy.add),
    )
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


def _options(key: str, rule: Rule, set_option: Callable[[str, object], None]) -> None:
    values = rule.model_dump()
    if not values:
        return
    for cell, (name, value) in zip(st.columns(len(values)), values.items(), strict=True):
        label = worded(rule.option(name).label)
        on_change = partial(set_option, name)
        words = rule.words(name)
        if words:
            cell.selectbox(label, **bound_menu(f"{key}-{name}", words, value, on_change))
            continue
        field = bound(renewed(f"{key}-{name}", value), value, on_change)
        field["value"] = None  # Only a field without a default can be emptied.
        if words is None:
            # The field has no bounds, since the browser would silently drop a value outside them.
            cell.number_input(label, step=1, placeholder="—", **field)
        else:
            cell.text_input(label, **field)
