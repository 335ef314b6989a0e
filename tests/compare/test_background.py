import threading
import time

import pytest

from tests.compare.shop import shop_conversations
from tests.policies.chats import assistant, calls, conversation, small_talk, user
from tests.workspace.database.backends import provider, sqlite_location, sqlite_workspace  # noqa: F401
from tests.workspace.turns.chat import NAME, PATIENCE, holding, request_for, served_by, submit
from threadglass.agent.compare import background, size
from threadglass.agent.compare.background import Comparison, Opening
from threadglass.agent.compare.compare import compare
from threadglass.agent.compare.shelf import Shelf
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.providers import ModelChoice, build_model
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.turns import sending

CONVERSATIONS = shop_conversations()[:1]


def comparison(spec="trim", choice=None, read=lambda _: (CONVERSATIONS, ()), watch=()):
    choice = choice or ModelChoice()
    policies = [parse_policy(spec, allow_files=True)]
    return Comparison(read, policies, watch, build_model(choice, local=True), choice=choice)


def finish():
    for running in threading.enumerate():
        if running.name == "compare":
            running.join(PATIENCE)


def test_it_gives_the_scores_of_a_direct_comparison():
    started = comparison()
    started.start()
    finish()
    assert started.scores == compare(CONVERSATIONS, started.policies, summarizer=OfflineChatModel())
    assert (started.progress, started.is_running, started.problem) == (1, False, None)


def test_a_running_one_takes_a_place_and_is_cancelled(provider, sqlite_workspace, monkeypatch):
    monkeypatch.setenv("THREADGLASS_MAX_RUNNING_REPLAYS", "1")
    slow, second = comparison("summarize:messages=3,keep=1", served_by(provider)), comparison()
    with holding(provider) as asked:
        slow.start()
        assert asked.wait(PATIENCE)
        with pytest.raises(Problem, match="limit of 1 comparisons"):
            second.start()
        assert submit(sqlite_workspace, NAME).turn.status == "answered"
        assert slow.is_running
        slow.cancel()
        assert not slow.is_running
        second.start()
        assert second.finished.wait(PATIENCE)
        assert second.scores
    finish()
    assert (slow.scores, slow.problem, len(provider.requests)) == (None, None, 1)


def test_a_busy_one_lets_turns_run(sqlite_workspace, monkeypatch):
    nappers, sleep, is_busy = set(), time.sleep, threading.Event()

    def nap(seconds):
        nappers.add(threading.current_thread().name)
        sleep(seconds)

    def endless(pause):
        while True:
            pause()
            if time.thread_time() > 0.2:
                is_busy.set()

    sleep(0.1)
    monkeypatch.setattr(time, "sleep", nap)
    (busy := comparison(read=endless)).start()
    assert is_busy.wait(PATIENCE)
    assert "compare" not in nappers
    assert submit(sqlite_workspace, NAME).turn.status == "answered"
    busy.cancel()
    assert busy.finished.wait(PATIENCE)
    assert "compare" in nappers


def test_reading_takes_a_place_and_is_cancelled(monkeypatch):
    monkeypatch.setenv("THREADGLASS_MAX_RUNNING_REPLAYS", "1")

    def endless(pause):
        while True:
            pause()

    reading = comparison(read=endless)
    reading.start()
    with pytest.raises(Problem, match="limit of 1"):
        Opening(reading, 0, None, choice=ModelChoice()).start()
    reading.cancel()
    assert reading.finished.wait(PATIENCE)
    assert (reading.ended_by, reading.read, reading.conversations) == ("cancel", None, None)


def test_a_turn_that_waits_for_its_model_does_not_hold_it_up(
    provider,
    sqlite_workspace,
    monkeypatch,
):
    naps, sleep = [], time.sleep
    with holding(provider) as asked:
        sending.send(sqlite_workspace, request_for(NAME, model=served_by(provider)))
        assert asked.wait(PATIENCE)
        sleep(0.1)
        monkeypatch.setattr(time, "sleep", naps.append)
        (beside := comparison()).run()
        monkeypatch.undo()
    assert sqlite_workspace.queue.wait(PATIENCE)
    assert (bool(beside.scores), naps) == (True, [])


def test_a_loss_shows_the_summaries_that_were_paid_for_and_the_key_is_dropped(provider):
    provider.answer = lambda _: f"Summary number {len(provider.requests)}."
    chats = [conversation(user("The code word is zebra."), assistant(), *small_talk(4))]
    done = comparison(
        "summarize:messages=4,keep=1", served_by(provider), lambda _: (chats, ()), ["zebra"]
    )
    done.run()
    paid = len(provider.requests)
    opening = Opening(done, 0, done.scores[0].losses[0], choice=done.choice)
    opening.run()
    (call,) = opening.scene.steps[opening.scene.cause].calls
    assert (call.purpose, call.model, len(provider.requests)) == ("summary", done.choice.name, paid)
    assert call.reply.text in opening.scene.steps[opening.scene.cause].after[0].text
    assert (done.summarizer, done.choice.api_key) == (None, "")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([user("x" * (size.MAX_MESSAGE_CHARS + 1))], "characters"),
        (calls(*[("f", {}, "")] * (size.MAX_PARALLEL_CALLS + 1)), "tool calls."),
        (calls(("f", {"a": [0] * size.MAX_ARGUMENT_VALUES}, "")), "values"),
    ],
)
def test_a_public_server_refuses_what_takes_many_times_its_size(messages, cause):
    refused = comparison(read=lambda _: ([conversation(*messages, name="big")], ()))
    refused.run()
    assert "“big” is too large" in str(refused.problem)
    assert cause in str(refused.problem)


def test_a_shelf_gives_back_what_it_was_given():
    chats = [*CONVERSATIONS, conversation(name="empty"), conversation(*small_talk(600))]
    shelf = Shelf(iter(chats))
    assert (list(shelf), shelf[1].name) == (chats, "empty")


@pytest.mark.parametrize("local", [False, True])
def test_one_that_nobody_looks_at_ends_only_on_a_public_server(monkeypatch, local):
    monkeypatch.setenv("THREADGLASS_LOCAL", str(local))
    left = comparison()
    left.looked_at -= background.ABANDONED_SECONDS + 1
    left.run()
    assert (left.ended_by, bool(left.scores)) == (None if local else "absence", local)


def test_a_failure_is_explained_and_frees_its_place():
    broken = comparison("missing.py:trim")
    broken.start()
    finish()
    assert (str(broken.problem), broken.is_running) == ("There is no file missing.py.", False)
