"""A policy's middlewares, in order, each with its options; or the same as a typed spec."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.policies.registry import kinds
from threadglass.agent.policies.rule import Rule, spec_of
from threadglass.agent.policies.spec import MAX_RULES, parse_policy

from ..language import _, worded
from ..markup import draw, text
from ..visitor import bound, bound_choice, bound_menu, renewed


def policy_form(key: str, spec: str, apply: Callable[[str], object]) -> None:
    """`apply` gets the new spec, and says whether it took it."""
    rules = list(parse_policy(spec, allow_files=True).rules)

    def put(start: int, end: int, *new: object) -> None:
        changed = "+".join(map(str, [*rules[:start], *new, *rules[end:]])) or "none"
        if apply(changed):
            rules[:] = parse_policy(changed, allow_files=True).rules  # Two edits can come together.

    def set_option(at: int, option: str, value: object) -> None:
        for rule in rules[at : at + 1]:
            if isinstance(rule, Rule):
                put(at, at + 1, spec_of(rule.kind, rule.options | {option: value}))

    def add(kind: str | None) -> None:
        if kind:
            put(len(rules), len(rules), kinds()[kind]())

    for at, rule in enumerate(rules):
        with st.container(border=True, gap="xsmall"):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                name = rule.kind if isinstance(rule, Rule) else str(rule)
                draw(text("", f"{at + 1}. {name}", "b"))
                button = partial(st.button, type="tertiary", on_click=put)
                swap, up = (at - 1, at + 1, rule, rules[at - 1]), ":material/arrow_upward:"
                button(_("Up"), f"{key}-up-{at}", icon=up, disabled=at == 0, args=swap)
                button(
                    _("Remove"), f"{key}-remove-{at}", icon=":material/close:", args=(at, at + 1)
                )
            if isinstance(rule, Rule):
                st.caption(worded(rule.description))
                _options(f"{key}-{at}-{rule.kind}", rule, partial(set_option, at))
    st.pills(
        _("Add a middleware"),
        [kind for kind in kinds() if kind != "code" or settings.may_run_code()],
        disabled=len(rules) >= MAX_RULES,
        **bound_choice(renewed(f"{key}-add", None), None, add),
    )
    hint = _("Join middlewares with +. Write none to keep everything.")
    if settings.is_local():
        hint += " " + _("Your own middleware: path/to/file.py:name.")
    st.text_input(_("Policy spec"), help=hint, **bound(renewed(f"{key}-spec", spec), spec, apply))


def _options(key: str, rule: Rule, change: Callable[[str, object], None]) -> None:
    values = rule.model_dump()
    for cell, name in zip(st.columns(len(values)) if values else (), values, strict=True):
        label, value, edit = worded(rule.option(name).label), values[name], partial(change, name)
        if words := rule.words(name):
            cell.selectbox(label, **bound_menu(f"{key}-{name}", words, value, edit))
            continue
        field = bound(renewed(f"{key}-{name}", value), value, edit)
        field["value"] = None  # Only a field without a default can be emptied.
        if words is None:
            # With bounds, the browser would drop a value outside them and tell nobody.
            cell.number_input(label, step=1, placeholder="—", **field)
        else:
            cell.text_input(label, **field)
