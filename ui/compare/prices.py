"""The menu of prices and cache rules."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from threadglass.agent.analysis.cost import PRESETS
from threadglass.agent.prompt_cache import CACHE_RULES, CacheRule

from .. import visitor
from ..guard import guarded
from ..language import _, number
from ..visitor import bound, bound_menu
from .choices import Choices


def prices_menu(choices: Choices) -> None:
    def change(name: str, value: Any) -> None:
        choices.prices = replace(choices.prices, **{name: value})

    def choose(preset: str) -> None:
        choices.preset, choices.prices = preset, PRESETS[preset]

    prices, language = choices.prices, visitor.session().language
    with st.popover(_("Prices"), icon=":material/sell:"):
        st.selectbox(_("Provider"), **bound_menu("preset", PRESETS, choices.preset, choose))
        names = {rule: rule_name(rule) for rule in CACHE_RULES}
        names[PRESETS[choices.preset].rule] += " · " + _("with no set-up")
        rule = f"rule-{language}-{choices.preset}"
        st.selectbox(
            _("Prompt cache"),
            format_func=names.__getitem__,
            **bound_menu(rule, CACHE_RULES, prices.rule, partial(change, "rule")),
        )
        least = number(prices.least_cached)
        st.caption(_("It caches from {n} tokens. Prices are US dollars for a million.", n=least))
        labels = {
            "input": _("Input"),
            "output": _("Output"),
            "cached_input": _("Cache read"),
            "cache_write": _("Cache write"),
        }
        places = [*st.columns(2), *st.columns(2)]
        for place, (name, label) in zip(places, labels.items(), strict=True):
            key = visitor.renewed(f"price-{name}", price := getattr(prices, name))
            edit = bound(key, price, guarded(partial(change, name)))
            place.number_input(label, step=0.01, format="%g", **edit)
        date = bound(visitor.renewed("date", prices.date), prices.date, partial(change, "date"))
        st.text_input(_("As of"), max_chars=40, **date)


def rule_name(rule: CacheRule) -> str:
    return {
        "off": _("no cache"),
        "prefix": _("cache of any shared prefix"),
        "last-message": _("cache up to the last message"),
        "breakpoints": _("cache up to the system prompt and the last message"),
    }[rule]
