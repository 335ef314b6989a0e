"""The form's two menus: typed probes, and prices with their cache rule."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from threadglass.agent.analysis.cost import CACHE_RULES, PRESETS, CacheRule
from threadglass.agent.compare.transcripts.conversation import Probe
from threadglass.agent.compare.transcripts.probes import checked_probe
from threadglass.agent.problems import Problem

from .. import visitor
from ..guard import guarded
from ..language import _, number
from ..markup import draw, draw_notices, text
from ..visitor import bound, bound_menu
from .choices import MAX_PROBES, Choices

_PROBE_NOTICES = "probes"
_LONGEST_QUESTION = 2_000


def probes_menu(choices: Choices) -> None:
    with st.popover(_("Probes"), icon=":material/quiz:"):
        st.caption(
            _(
                "A probe is asked after the end of each conversation that holds its answer. It is"
                " kept if the model is sent that answer."
            )
        )
        for at, probe in enumerate(choices.probes):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                draw(text("name", probe.ask), text("", probe.expect[0], "b"), classes="kept-file")
                st.button(
                    _("Remove"),
                    key=f"remove-probe-{at}",
                    type="tertiary",
                    icon=":material/close:",
                    on_click=partial(_remove_probe, choices, probe),
                )
        with st.form("probe", border=False):
            st.text_input(_("Question"), key="probe-ask", max_chars=_LONGEST_QUESTION)
            st.text_input(_("Expected text"), key="probe-expect")
            add = guarded(partial(_add_probe, choices), _PROBE_NOTICES)
            st.form_submit_button(_("Add probe"), on_click=add)
        draw_notices(_PROBE_NOTICES)


def _add_probe(choices: Choices) -> None:
    ask = visitor.widget_value("probe-ask").strip()
    expect = visitor.widget_value("probe-expect").strip()
    if not (ask and expect):
        raise Problem("A probe needs a question and the text that answers it.")
    if len(choices.probes) >= MAX_PROBES:
        raise Problem(
            "At most {limit} probes can be typed. Put more in the file.", limit=MAX_PROBES
        )
    probe = checked_probe(ask, expect)
    if probe.gives_itself_away:
        raise Problem("The question holds the expected text, so no policy could lose it.")
    if probe not in choices.probes:
        choices.probes = (*choices.probes, probe)
    visitor.put_back("probe-ask", "")
    visitor.put_back("probe-expect", "")


def _remove_probe(choices: Choices, probe: Probe) -> None:
    choices.probes = tuple(other for other in choices.probes if other != probe)


def prices_menu(choices: Choices) -> None:
    def change(name: str, value: Any) -> None:
        choices.prices = replace(choices.prices, **{name: value})

    def choose_preset(preset: str) -> None:
        choices.preset = preset
        choices.prices = PRESETS[preset]

    prices = choices.prices
    with st.popover(_("Prices"), icon=":material/sell:"):
        st.selectbox(_("Provider"), **bound_menu("preset", PRESETS, choices.preset, choose_preset))
        names = {rule: rule_name(rule) for rule in CACHE_RULES}
        names[PRESETS[choices.preset].rule] += " · " + _("with no set-up")
        # The names depend on the language and the preset, so each pair has a widget of its own.
        key = f"rule-{visitor.session().language}-{choices.preset}"
        st.selectbox(
            _("Prompt cache"),
            format_func=names.__getitem__,
            **bound_menu(key, CACHE_RULES, prices.rule, partial(change, "rule")),
        )
        least = number(prices.least_cached)
        st.caption(_("It caches from {n} tokens. Prices are US dollars for a million.", n=least))
        labels = {
            "input": _("Input"),
            "output": _("Output"),
            "cached_input": _("Cache read"),
            "cache_write": _("Cache write"),
        }
        cells = [*st.columns(2), *st.columns(2)]
        for cell, (name, label) in zip(cells, labels.items(), strict=True):
            price = getattr(prices, name)
            key = visitor.renewed(f"price-{name}", price)
            binding = bound(key, price, guarded(partial(change, name)))
            cell.number_input(label, step=0.01, format="%g", **binding)
        binding = bound(visitor.renewed("date", prices.date), prices.date, partial(change, "date"))
        st.text_input(_("As of"), max_chars=40, **binding)


def rule_name(rule: CacheRule) -> str:
    return {
        "off": _("no cache"),
        "prefix": _("cache of any shared prefix"),
        "last-message": _("cache up to the last message"),
        "breakpoints": _("cache up to the system prompt and the last message"),
    }[rule]
