from typing import Annotated

import pytest
from pydantic import Field

from threadglass.agent.middleware.pin.middleware import PinFactsMiddleware
from threadglass.agent.policies.pii import Pii
from threadglass.agent.policies.rule import Option
from threadglass.agent.policies.spec import FileRule, kinds, parse_policy, upgraded
from threadglass.agent.problems import Problem, Sentence


@pytest.mark.parametrize(
    ("spec", "full"),
    [
        ("none", "none"),
        ("trim", "trim:messages=6"),
        (" Trim : Tokens = 50 ", "trim:tokens=50"),
        ("summarize:messages=8", "summarize:messages=8,keep=10"),
        ("summarize:input=4000", "summarize:tokens=4000,keep=10,input=4000"),
        ("PII:Strategy=Mask", "pii:type=email,strategy=mask"),
        ("approve+call-limit", "approve+call-limit:calls=3"),
        ("none+clear-tools:keep=0+naive-trim", "clear-tools:keep=0,tokens=0+naive-trim:messages=6"),
    ],
)
def test_a_spec_is_filled_in_and_reads_back(spec, full):
    assert str(parse_policy(spec)) == full
    assert parse_policy(full) == parse_policy(spec)


@pytest.mark.parametrize("spec", ["recall", "trim+recall", "trim:tokens=500+recall:budget=400"])
def test_recall_with_no_limit_is_refused_with_the_upgrade_step(spec):
    with pytest.raises(Problem, match=r"Remove the trimmer.*recall:tokens=2000"):
        parse_policy(spec)


@pytest.mark.parametrize(
    ("stored", "spec"),
    [
        ("trim+recall", "recall:messages=6"),
        ("trim:tokens=500+recall:budget=1500", "recall:tokens=2000"),
        ("pii+Recall:budget=400+naive-trim:messages=3", "pii+recall:messages=3,budget=400"),
        ("summarize:tokens=1000,keep=2+recall", "recall:tokens=2500"),
        ("pin+clear-tools+recall+approve", "approve+recall:tokens=4000"),
        ("code+recall", "code+recall:tokens=4000"),
        ("trim:tokens=9000+recall:tokens=500", "trim:tokens=9000+recall:tokens=500"),
        ("pin", "pin:tokens=1000,budget=1000"),
    ],
)
def test_a_stored_spec_is_upgraded(stored, spec):
    assert upgraded(stored) == str(parse_policy(spec))


def test_a_bare_pin_has_the_defaults_of_the_class():
    for spec, middleware in {
        "pin": PinFactsMiddleware(),
        "pin:budget=9": PinFactsMiddleware(budget=9),
        "pin:tokens=9": PinFactsMiddleware(tokens=9),
    }.items():
        options = {"tokens": None, "budget": 1000} | parse_policy(spec).rules[0].options
        assert options == vars(middleware)
    assert str(parse_policy("pin:budget=9")) == "pin:tokens=100,budget=9"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("", "Unknown policy"),
        ("trim+", "Unknown policy"),
        ("forget", "Choose from: none, trim"),
        ("none:messages=1", "takes no options"),
        ("approve:tools=1", "takes no options"),
        ("pii:type=5", "one of these: email, credit_card"),
        ("trim:messages=", "whole number from 1"),
        ("clear-tools:keep=-1", "whole number from 0"),
        ("trim:turns=3", "no option “turns”"),
        ("trim:messages=0", "whole number from 1"),
        ("trim:messages=²", "whole number"),
        ("pin:budget=5,budget=6", "given twice"),
        ("+".join(["trim"] * 9), "at most 8"),
        ("mine.py:policy", "local mode"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, cause):
    with pytest.raises(Problem) as raised:
        parse_policy(spec)
    assert cause in str(raised.value)


def test_an_option_can_be_a_word_that_matches_a_pattern(monkeypatch):
    class Tagged(Pii):
        kind = "tagged"
        tag: Annotated[str, Field(pattern="^[a-z0-9]+$"), Option(Sentence("Tag"))] = "a"

    monkeypatch.setitem(kinds(), "tagged", Tagged)
    assert parse_policy("tagged:tag=12").rules[0].tag == "12"
    with pytest.raises(Problem, match="a word that matches"):
        parse_policy("tagged:tag=a-b")


def test_a_file_rule_keeps_its_letter_case_and_needs_a_name():
    assert parse_policy("A/b.py:C", allow_files=True).rules == (FileRule("A/b.py", "C"),)
    with pytest.raises(Problem, match="Name the middleware"):
        parse_policy("b.py", allow_files=True)
