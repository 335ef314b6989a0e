"""A policy's middlewares, in order, each with its options; or the same as a typed spec."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from agent import settings
from agent.policies.spec import KINDS, MAX_RULES, FileRule, Policy, Rule, parse_policy

from ..language import _
from ..markup import draw, text
from ..visitor import bound, bound_choice, renewed

Apply = Callable[[str], object]


def policy_form(key: str, spec: str, apply: Apply) -> None:
    """`apply` gets the new spec, and says whether it took it."""
    rules = list(parse_policy(spec, allow_files=True).rules)

    def put(start: int, end: int, *new: Rule | FileRule) -> None:
        changed = [*rules[:start], *new, *rules[end:]]
        if apply(str(Policy(tuple(changed)))):
            rules[:] = changed  # Two edits can arrive together.

    def set_option(at: int, option: str, value: int | None) -> None:
        for rule in rules[at : at + 1]:
            if isinstance(rule, Rule):
                options = {
                    k: v for k, v in {**rule.options, option: value}.items() if v is not None
                }
                put(at, at + 1, Rule(rule.kind, options))

    def add(kind: str | None) -> None:
        if kind:
            put(len(rules), len(rules), *parse_policy(kind).rules)

    for at, rule in enumerate(rules):
        with st.container(border=True, gap="xsmall"):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                name = rule.kind if isinstance(rule, Rule) else str(rule)
                draw(text("", f"{at + 1}. {name}", "b"))
                st.button(
                    _("Up"),
                    key=f"{key}-up-{at}",
                    type="tertiary",
                    icon=":material/arrow_upward:",
                    disabled=at == 0,
                    on_click=partial(put, at - 1, at + 1, rule, rules[at - 1]),
                )
                st.button(
                    _("Remove"),
                    key=f"{key}-remove-{at}",
                    type="tertiary",
                    icon=":material/close:",
                    on_click=partial(put, at, at + 1),
                )
            if isinstance(rule, Rule):
                st.caption(_descriptions()[rule.kind])
                _options(f"{key}-{at}-{rule.kind}", rule, partial(set_option, at))
    st.pills(
        _("Add a middleware"),
        list(KINDS),
        disabled=len(rules) >= MAX_RULES,
        **bound_choice(renewed(f"{key}-add", None), None, add),
    )
    hint = _("Join middlewares with +. Write none to keep everything.")
    if settings.is_local():
        hint += " " + _("Your own middleware: path/to/file.py:name.")
    st.text_input(_("Policy spec"), help=hint, **bound(renewed(f"{key}-spec", spec), spec, apply))


def _options(key: str, rule: Rule, change: Callable[[str, int | None], None]) -> None:
    labels = {
        "messages": _("Messages"),
        "tokens": _("Tokens"),
        "keep": _("Keep"),
        "input": _("Input limit"),
        "budget": _("Budget"),
    }

    kind = KINDS[rule.kind]
    for column, option in zip(st.columns(len(kind.options)), kind.options, strict=True):
        value = rule.options.get(option)
        edit = bound(renewed(f"{key}-{option}", value), value, partial(change, option))
        edit["value"] = None  # Only a field without a default can be emptied.
        # With bounds, the browser would drop a value outside them and tell nobody.
        column.number_input(labels[option], step=1, placeholder="—", **edit)


def _descriptions() -> dict[str, str]:
    return {
        "trim": _("Keeps the newest whole turns that fit. The history stays valid."),
        "naive-trim": _("The last N messages, from a user message on. Crashes on long tool turns."),
        "summarize": _(
            "At either size, a summary replaces all but the kept messages. The summarizer's input"
            " has no limit unless you set one; LangChain's default is 4000 tokens."
        ),
        "clear-tools": _(
            "Past that many tokens, hides all but the kept tool results from the model. It edits"
            " the request, so it runs after the others."
        ),
        "pin": _("Past that many tokens, old turns become a note of their facts. No model call."),
    }
