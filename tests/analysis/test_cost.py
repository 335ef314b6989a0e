from dataclasses import replace

import pytest

from agent.analysis.cost import Prices, cacheable, shared_start
from agent.problems import Problem
from tests.policies.chats import assistant, user


def test_a_shared_prefix_counts_from_1024_tokens():
    assert [cacheable(1023), cacheable(1024)] == [0, 1024]


def test_the_prefix_ends_at_the_first_change_and_ignores_ids():
    previous = [user("a"), assistant("old"), user("b")]
    sent = [replace(previous[0], id="other"), assistant("new"), user("b")]
    assert shared_start(sent, previous) == 1
    assert shared_start(sent, []) == 0
    assert shared_start([*previous, assistant()], previous) == 3


def test_prices_are_for_a_million_tokens():
    prices = Prices(2, 0.5, 10, "2026-01-01")
    assert prices.dollars(uncached=500_000, cached=4_000_000, output=100_000) == 4


@pytest.mark.parametrize("price", [-1, float("nan"), float("inf")])
def test_an_impossible_price_is_refused(price):
    with pytest.raises(Problem):
        Prices(1, price, 1, "")
