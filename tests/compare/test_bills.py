from dataclasses import replace

import pytest

from tests.compare.test_compare import run
from tests.policies.chats import assistant, conversation, lookup, system, user
from threadglass.agent.analysis.cost import DEFAULT_PRICES, PRESETS
from threadglass.agent.compare.choice import break_even, recommend
from threadglass.agent.compare.scores import bill
from threadglass.agent.compare.verdict import headline


def chat(turns, prompt=0):
    messages = [system("rule " * prompt)] if prompt else []
    for n in range(turns):
        messages += [user(f"My note {n} is about topic{n}."), assistant("word " * 300)]
    return conversation(*messages)


@pytest.mark.parametrize("spec", ["trim:tokens=900", "summarize:tokens=2500,keep=2"])
def test_the_estimate_of_break_even_agrees_with_a_longer_replay(spec, vocabulary):
    prices = replace(DEFAULT_PRICES, output=5)
    short, long = (run([chat(turns, prompt=200)], spec)[0] for turns in (22, 200))
    estimated, measured = break_even(short, prices), break_even(long, prices)
    assert bill(short, prices) > bill(short.baseline, prices)
    assert (estimated.is_measured, measured.is_measured) == (False, True)
    assert estimated.tokens == pytest.approx(measured.tokens, rel=0.35)


def test_there_is_no_estimate_for_a_policy_that_never_fired_or_that_keeps_growing():
    turns = [m for n in range(12) for m in lookup("find", {}, f"row {n} " * 100)]
    for score in run([conversation(*turns)], "trim:tokens=99999", "clear-tools"):
        assert bill(score, DEFAULT_PRICES) >= bill(score.baseline, DEFAULT_PRICES)
        assert break_even(score, DEFAULT_PRICES) is None


def test_there_is_no_estimate_from_a_conversation_that_has_barely_been_cut():
    (score,) = run([chat(8)], "trim:tokens=1500")
    assert score.changed
    assert break_even(score, DEFAULT_PRICES) is None


def test_each_preset_has_its_own_rule_and_least_size():
    (score,) = run([chat(8)], "none")
    read = {name.split()[0]: score.usage[prices.cache].read for name, prices in PRESETS.items()}
    assert read["OpenAI"] > read["Anthropic"] == read["Google"] == 0


def test_no_policy_is_called_best_while_keeping_everything_fits_and_bills_less():
    (score,) = scores = run([chat(12)], "pin:tokens=1200", watch=["topic0"])
    assert bill(score, DEFAULT_PRICES) > bill(score.baseline, DEFAULT_PRICES)
    found = recommend(scores)
    assert (found.best, found.winner) == (score, score.baseline)
    assert str(headline(found)) == "Best choice: keep everything"
    assert recommend(scores, budget=score.largest_prompt).winner is score
