from dataclasses import replace

import pytest

from tests.policies.chats import assistant, system, user
from threadglass.agent.analysis.cost import (
    Prices,
    PromptCache,
    Reuse,
    Usage,
    shared_start,
)
from threadglass.agent.analysis.window.meter import Meter
from threadglass.agent.problems import Problem
from threadglass.agent.values import ModelCall


@pytest.mark.parametrize(
    ("rule", "call", "billed"),
    [
        ("off", Reuse(3000, 2000, 2000, 1500), 3000),
        ("prefix", Reuse(3000, 1024), 102.4 + 1976),
        ("prefix", Reuse(3000, 1023), 3000),
        ("last-message", Reuse(3000, 2500, 2000, 1500), 200 + 1250),
        ("last-message", Reuse(3000, 2500, 1023, 1500), 3750),
        ("last-message", Reuse(1023, 900, 900), 1023),
        ("breakpoints", Reuse(3000, 2500, 0, 1500), 150 + 1875),
        ("breakpoints", Reuse(3000, 2500, 2000, 1500), 200 + 1250),
        ("breakpoints", Reuse(3000, 2500, 0, 1023), 3750),
    ],
)
def test_each_rule_by_hand(rule, call, billed):
    assert PromptCache(rule).usage(call).billed == pytest.approx(billed)


def test_a_prompt_is_resent_if_any_earlier_call_sent_it_whole():
    prompt, one, two, three = system("p"), user("1"), user("2"), user("3")
    calls = [[prompt, one], [prompt, two], [prompt, one, three], [system("q"), one]]
    meter = Meter(count={"p": 96, "q": 96, "1": 6, "2": 6, "3": 1}.__getitem__)
    assert [meter.add_call(ModelCall("reply", "", tuple(s), assistant())).reuse for s in calls] == [
        Reuse(110),
        Reuse(110, shared=100, system=100),
        Reuse(115, shared=100, resent=110, system=100),
        Reuse(110),
    ]


def test_the_prefix_ends_at_the_first_change_and_ignores_ids():
    previous = [user("a"), assistant("old"), user("b")]
    sent = [replace(previous[0], id="other"), assistant("new"), user("b")]
    assert shared_start(sent, previous) == 1
    assert shared_start(sent, []) == 0
    assert shared_start([*previous, assistant()], previous) == 3


def test_prices_are_for_a_million_tokens():
    prices = Prices(2, 0.5, 3, 10, "2026-01-01", "off")
    assert prices.dollars(Usage(500_000, 4_000_000, 1_000_000), output=100_000) == 7


@pytest.mark.parametrize("price", [-1, float("nan"), float("inf")])
def test_an_impossible_price_is_refused(price):
    with pytest.raises(Problem):
        Prices(1, price, 1, 1, "", "off")
