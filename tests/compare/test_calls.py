"""The picture of a comparison: its bars, and the calls behind them."""

import pickle
from functools import partial

import pytest

from tests.compare.test_compare import run
from tests.compare.test_jobs import finished, start, upload
from tests.policies.chats import assistant, conversation, prompts, small_talk, user
from threadglass.agent.analysis.cost import DEFAULT_PRICES
from threadglass.agent.analysis.window.bars import summary_cost
from threadglass.agent.compare import calls, jobs
from threadglass.agent.compare.sources import SAMPLE_SPECS, Dataset, sample_dataset
from threadglass.agent.middleware.tokens import count_tokens, tool_tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem

CHAT = conversation(*(m for n in range(20) for m in (user(f"Line {n}. " * 10), assistant())))


def results_of(dataset, *specs):
    return jobs.results_of(dataset, jobs.Setup(list(map(parse_policy, specs))))


@pytest.fixture(scope="module")
def sample():
    return results_of(sample_dataset("en"), *SAMPLE_SPECS)


@pytest.mark.parametrize("slot", [None, *range(len(SAMPLE_SPECS))])
def test_the_bars_add_up_to_the_bill_and_each_opens_what_it_measured(sample, slot):
    score = sample.score(slot)
    replies = [bar.reuse for bar in score.bars if bar.purpose == "reply"]
    assert DEFAULT_PRICES.cache.usage(*replies) == score.usage[DEFAULT_PRICES.cache]
    assert summary_cost(score.bars) == score.summary_input_tokens + score.summary_output_tokens
    summaries = [at for at, bar in enumerate(score.bars) if bar.purpose == "summary"]
    for at in (0, *summaries[:1], len(score.bars) - 1):
        call = jobs.open_call(sample, slot, at).call
        assert count_tokens(call.sent) + tool_tokens(call.tools) == score.bars[at].total


def test_a_break_names_the_policy_and_opens_both_calls_of_the_longest_conversation():
    spec = "trim:tokens=400,keep_tokens=200"
    results = results_of(Dataset([conversation(*small_talk(2)), CHAT], ["1", "2"]), spec, "trim")
    in_steps, every_turn = ([bar for bar in s.bars if bar.broken] for s in results.scores)
    assert 0 < len(in_steps) < len(every_turn) / 2
    assert not any(bar.broken for bar in results.score(None).bars)
    bar = in_steps[0]
    assert (bar.broken.node, bar.broken.position, bar.place.turn) == ("trim", 0, bar.place.at + 1)
    opened = jobs.open_call(results, 0, bar.place.at)
    sent = prompts(CHAT.messages, spec)
    assert list(opened.previous.sent) == sent[bar.place.at - 1]
    assert list(opened.call.sent) == list(opened.stored) == sent[bar.place.at]


def test_a_policy_that_acts_otherwise_the_second_time_opens_no_call():
    (score,) = run([CHAT], "trim:messages=3")
    with pytest.raises(Problem, match="did not make the same call"):
        calls.call_behind(score.bars[-1], CHAT, parse_policy("trim"), OfflineChatModel())


def test_the_bill_counts_the_calls_that_the_picture_leaves_out(monkeypatch):
    (whole,) = run([CHAT], "trim")
    monkeypatch.setattr(calls, "MOST_BARS", 5)
    (cut,) = run([CHAT], "trim")
    assert (cut.bars, cut.usage) == (whole.bars[:5], whole.usage)


def test_a_worker_keeps_the_bars_in_a_file_and_opens_a_call(tmp_path):
    done = finished(start(upload(tmp_path / "chat.json", *small_talk(200)), "trim"))
    assert len(pickle.dumps(done.result)) < 10_000
    (opened,) = jobs.open_in_worker(tmp_path, partial(jobs.open_call, done.result, 0, 150)).wait()
    assert count_tokens(opened.call.sent) == done.result.scores[0].bars[150].total
