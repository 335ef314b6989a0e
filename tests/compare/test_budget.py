"""Given a context budget, Compare finds settings that fit, and its exported tests check it."""

import json
import re

import pytest

from tests.compare.test_evidence import command
from tests.compare.test_export import python
from tests.compare.test_jobs import finished, local, start  # noqa: F401
from tests.policies.chats import (
    assistant,
    conversation,
    lookup,
    prompts,
    small_talk,
    system,
    user,
)
from tests.workspace.database.backends import provider  # noqa: F401
from tests.workspace.turns.chat import served_by
from threadglass.agent.compare import jobs
from threadglass.agent.compare.budget import settings_within
from threadglass.agent.compare.sources import Dataset
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.policies.spec import parse_policy

CHAT = conversation(
    system("rule " * 300),
    user("I am Anna, and my order is 1042."),
    assistant(),
    *small_talk(25, words=60),
    *lookup("get_order", {"id": 1042}, "shipped " * 100),
)
BUDGET = 900


def rows_of(result):
    return {row["policy"]: row for row in map(json.loads, result.stdout.splitlines())}


def test_each_kind_gets_a_setting_whose_every_call_fits_with_its_prompt(tmp_path):
    chats = [conversation(*small_talk(2)), CHAT]
    rows = rows_of(command(tmp_path / "chats.jsonl", f"--budget {BUDGET} --json", *chats))
    found = list(rows)[7:]
    kinds = [spec.partition(":")[0] for spec in found]
    assert kinds == ["trim", "trim", "summarize", "pin", "recall"]
    assert "keep_tokens" in found[1]
    for spec in found:
        largest = max(map(count_tokens, prompts(CHAT.messages, spec)))
        assert largest == rows[spec]["largest_prompt"] <= BUDGET
        assert (rows[spec]["fits"], rows[spec]["conversations"]) == (True, 2)
    (best,) = (row for row in rows.values() if row["best"])
    assert (best["fits"], best["kept_earlier"], rows["none"]["fits"]) == (True, 1, False)


def test_the_exported_tests_pass_and_fail_once_the_policy_is_loosened(tmp_path):
    kept = tmp_path / "test_kept.py"
    words = f"--policy pin --budget {BUDGET} --export {kept}"
    result = command(tmp_path / "chats.jsonl", words, CHAT)
    assert (result.exit_code, "will fail" in result.stderr) == (0, False)
    assert "Best choice: pin:" in result.stdout
    loosened = re.sub(r"Middleware\(tokens=\d+", "Middleware(tokens=1000", kept.read_text())
    (tmp_path / "test_loosened.py").write_text(loosened)
    report = python(tmp_path, "-m", "pytest", "-q", "--tb=no", "-rfp").stdout
    assert re.findall(r"FAILED (\S+)", report) == [
        "test_loosened.py::test_every_call_fits_the_budget"
    ]
    assert "PASSED test_kept.py::test_every_call_fits_the_budget" in report


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("--budget 200", 1, "any tool definitions alone take"),
        ("--budget 350 --policy trim", 1, "The largest turn alone takes"),
        ("--budget 350 --policy trim --export out.py", 1, "will fail"),
        ("--budget 350 --export out.py", 1, "nothing was exported"),
        ("--budget 99999 --policy trim", 0, "Best choice: keep everything"),
        ("--budget 900 --min-kept 1", 0, "Best choice"),
        ("--budget 900 --policy none --policy pin --min-kept 1", 1, "over --budget 900"),
        ("--budget 0", 2, "not in the range"),
        ("", 2, "--policy, or a --budget"),
    ],
)
def test_the_outcome_is_said_plainly(tmp_path, monkeypatch, words, status, said):
    monkeypatch.chdir(tmp_path)
    result = command(tmp_path / "chats.jsonl", words, CHAT)
    assert (result.exit_code, said in result.output) == (status, True)


@pytest.mark.parametrize(
    ("spec", "first"),
    [
        ("pii+clear-tools+trim", "pii+clear-tools+trim:tokens=500"),
        ("recall:messages=6,budget=90", "recall:tokens=500,budget=90"),
        ("clear-tools", "clear-tools:tokens=500"),
    ],
)
def test_only_the_limit_of_the_rule_that_bounds_the_history_is_varied(spec, first):
    assert next(settings_within(parse_policy(spec), 500)) == parse_policy(first)


def test_a_found_settings_loss_opens_with_the_summaries_that_were_paid_for(provider, local):
    provider.answer = lambda _: "They chatted."
    chats = Dataset([conversation(*small_talk(2)), CHAT], ["short", "long"])
    job = finished(start(chats, "summarize", budget=BUDGET, model=served_by(provider)))
    results = job.result
    _, found = results.scores
    paid = len(provider.requests)
    opened = jobs.open_loss(results, 1, found.losses[0])
    assert opened.steps[opened.cause].calls[0].purpose == "summary"
    assert (found.largest_prompt <= BUDGET, len(provider.requests)) == (True, paid)


def test_a_summarizer_that_fails_only_at_the_budgets_size_is_named(provider, local):
    provider.fail(*["401"] * 50)
    chats = Dataset([CHAT], ["long"])
    job = start(chats, "summarize:tokens=99999", budget=BUDGET, model=served_by(provider))
    given, found = finished(job).result.scores
    assert (given.failed, "rejected the API key" in str(found.failure)) == (0, True)
