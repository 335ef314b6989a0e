"""What a user's Store loses is found across that user's threads."""

import json

import pytest

from tests.cli.commands import fields, rows, run
from tests.user_agent.projects import write

AGENT = """
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph


def remember(state, config, runtime):
    place, text = ("profiles", config["configurable"]["user_id"]), state["messages"][-1].text
    if text in ("Start over.", "Forget my locker."):
        runtime.store.delete(place, "profile")
    elif text.startswith("My "):
        runtime.store.put(place, "profile", {"note": text})


def answer(state, config, runtime):
    item = runtime.store.get(("profiles", config["configurable"]["user_id"]), "profile")
    prompt = ("system", str(item.value) if item else "")
    return {"messages": [FakeListChatModel(responses=["ok"]).invoke([prompt, *state["messages"]])]}


agent = StateGraph(MessagesState).add_sequence([remember, answer]).add_edge(START, "remember")
"""
TOLD, OTHER, ASKED = "My locker is 7731.", "My dog is Rex.", "Which locker is mine?"


@pytest.fixture
def say(project):
    write(project, {"app.py": AGENT})

    def say(thread, *texts, user="anna"):
        options = ("--agent", "app.py:agent", "--context", json.dumps({"user_id": user}))
        rows("say", "--db", "t.db", "--thread", thread, *options, *texts)

    return say


def audited():
    return [fields(row, "thread turn node reason values asked") for row in rows("audit", "t.db")]


def test_an_overwrite_is_laid_to_the_step_that_wrote_it(say):
    say("one", TOLD)
    say("two", "Hello.", OTHER)
    say("three", ASKED)
    say("four", ASKED, user="boris")
    traced = [
        fields(row, "thread status reason lost_in_thread turn node sent store_unrecorded")
        for row in rows("trace", "t.db", "7731")
    ]
    loss = ("lost", "store_overwritten", "two", 2, "remember", False, False)
    assert traced == [
        ("one", "present", None, None, None, None, True, False),
        ("two", *loss),
        ("three", *loss),
        ("four", "never_seen", None, None, None, None, False, False),
    ]
    assert audited() == [("two", 2, "remember", "store_overwritten", ["7731"], True)]
    assert "that step is in thread two" in run("trace", "t.db", "7731", "--thread", "three").stdout
    assert run("audit", "t.db", "--thread", "three", "--fail-on-loss").exit_code == 1
    assert run("audit", "t.db", "--thread", "four", "--fail-on-loss").exit_code == 0


def test_another_users_question_does_not_count(say):
    say("one", TOLD, OTHER)
    say("two", ASKED, user="boris")
    assert audited() == [("one", 2, "remember", "store_overwritten", ["7731"], False)]


@pytest.mark.parametrize(
    "later",
    [
        "My locker is 7732.",
        "My locker is 7731, and my dog is Rex.",
        "My things have moved to box 7732.",
        "Forget my locker.",
    ],
)
def test_an_update_loses_nothing(say, later):
    say("one", TOLD, later)
    say("two", ASKED)
    assert run("audit", "t.db", "--fail-on-loss").exit_code == 0


def test_a_loss_stands_though_the_user_then_says_it_again(say):
    say("one", TOLD, OTHER)
    say("two", ASKED, "My locker is 7731, and my dog is Rex.")
    assert audited() == [("one", 2, "remember", "store_overwritten", ["7731"], True)]


def test_one_item_for_everybody_loses_what_the_first_user_said(project, say):
    write(project, {"app.py": AGENT.replace('config["configurable"]["user_id"]', '"all"')})
    say("one", TOLD)
    say("two", "My locker is 7732.", user="boris")
    say("three", ASKED)
    (row,) = rows("trace", "t.db", "7731", "--thread", "three")
    assert fields(row, "status reason lost_in_thread") == ("lost", "store_overwritten", "two")
    assert audited() == [("two", 1, "remember", "store_overwritten", ["7731"], True)]


@pytest.mark.parametrize(("line", "values"), [(ASKED, [["7731"]]), ("Is it raining?", [])])
def test_an_item_that_is_not_fetched_is_lost_when_it_is_asked_for(project, say, line, values):
    write(project, {"app.py": AGENT.replace("str(item.value) if item else", "")})
    say("zero", ASKED)
    say("one", TOLD)
    say("two", line)
    assert audited() == [("two", 1, "answer", "request_edited", each, True) for each in values]


def test_a_deletion_is_a_loss_only_if_it_is_asked_for(say):
    say("one", TOLD, "Start over.")
    assert audited() == []
    say("two", ASKED)
    assert audited() == [("one", 2, "remember", "store_overwritten", ["7731"], True)]
