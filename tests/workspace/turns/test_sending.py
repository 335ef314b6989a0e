import threading

import pytest

from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    KEY,
    NAME,
    PATIENCE,
    THREAD,
    files_holding,
    holding,
    reply,
    request_for,
    roles,
    rows_holding,
    said,
    say,
    served_by,
    statuses,
    submit,
    unsent,
    view,
)
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns import sending
from threadglass.agent.workspace.turns.documents import load_model, save_model
from threadglass.agent.workspace.turns.sending import discard, send
from threadglass.agent.workspace.turns.workspace import Workspace

BAD_URL = ModelChoice("openai:gpt-6-luna", KEY, "not a url")


def wait_for_stopped_graphs():
    for running in threading.enumerate():
        if running.name == "graph":
            running.join(PATIENCE)


def test_each_refused_message_stays_over_a_restart_and_a_failed_retry(workspace, location):
    submit(workspace, NAME, model=BAD_URL, speaker="Anna")
    submit(workspace, ASK_NAME, model=BAD_URL)
    reopened = Workspace(connect_database(location))
    for shown in (view(reopened), *(submit(reopened, None, model=BAD_URL) for _ in range(2))):
        assert [text for text, _ in unsent(shown)] == [NAME, ASK_NAME]
        assert all("base URL must look like" in cause for _, cause in unsent(shown))

    shown = submit(reopened, None)
    assert (shown.unsent, said(reopened), reply(reopened)) == ([], [NAME, ASK_NAME], ANSWER)
    assert shown.recent[0].speaker == "Anna"


def test_a_waiting_message_is_stored_before_its_turn_starts(workspace, location, provider):
    elsewhere = Workspace(connect_database(location))
    with holding(provider) as asked:
        send(workspace, request_for(NAME, model=served_by(provider)), request_for(ASK_NAME))
        assert asked.wait(PATIENCE)
        shown = view(elsewhere)
    assert workspace.queue.wait(PATIENCE)
    assert ([turn.text for turn in shown.waiting], shown.can_retry) == ([ASK_NAME], False)
    assert (view(elsewhere).unsent, said(elsewhere)) == ([], [NAME, ASK_NAME])


def test_a_message_that_two_processes_retry_is_said_once(workspace, location, provider):
    submit(workspace, NAME, model=BAD_URL)
    submit(workspace, ASK_NAME, model=BAD_URL)
    elsewhere = Workspace(connect_database(location))
    with holding(provider) as asked:
        sending.resend(workspace, request_for(None, model=served_by(provider)))
        assert asked.wait(PATIENCE)
        sending.resend(elsewhere, request_for(None))
    assert workspace.queue.wait(PATIENCE)
    assert elsewhere.queue.wait(PATIENCE)
    assert said(workspace) == [NAME, ASK_NAME]


def test_a_retry_that_cannot_start_says_why(sqlite_workspace, provider):
    provider.fail("401")
    submit(sqlite_workspace, NAME, model=served_by(provider))
    assert "base URL must look" in str(submit(sqlite_workspace, None, model=BAD_URL).unsent_cause)
    assert submit(sqlite_workspace, None).unsent_cause is None


def test_messages_behind_a_failed_turn_wait_for_its_retry(sqlite_workspace, provider):
    model = served_by(provider)
    provider.fail("401")
    send(sqlite_workspace, request_for(NAME, model=model), request_for(ASK_NAME, model=model))
    assert sqlite_workspace.queue.wait(PATIENCE)
    assert unsent(view(sqlite_workspace)) == [(ASK_NAME, "The turn before it did not finish.")]
    assert len(provider.requests) == 1

    submit(sqlite_workspace, None, model=model)
    assert statuses(sqlite_workspace) == [(1, "answered"), (2, "answered")]
    assert reply(sqlite_workspace) == ANSWER


def test_a_message_whose_turn_left_no_checkpoint_is_not_replaced_by_the_next(sqlite_workspace):
    submit(sqlite_workspace, NAME, mistake="no-thread-id")
    shown = submit(sqlite_workspace, ASK_NAME, mistake="no-thread-id")
    assert (shown.turn.text, unsent(shown)[0][0]) == (ASK_NAME, NAME)


@pytest.mark.parametrize("policy", ["none", "summarize:messages=3,keep=1"])
def test_a_hanging_turn_stops_at_once_and_its_late_answer_is_dropped(workspace, provider, policy):
    options = {"model": served_by(provider), "policy": policy}
    say(workspace, NAME, **options)
    with holding(provider) as asked:
        send(workspace, request_for(ASK_NAME, **options), request_for("Later.", **options))
        assert asked.wait(PATIENCE)
        workspace.stop("sqlite", THREAD)
        shown = view(workspace)
    wait_for_stopped_graphs()

    assert (str(shown.problem), shown.running) == ("The turn was stopped.", False)
    assert (roles(workspace), len(provider.requests)) == (["user", "assistant", "user"], 2)
    submit(workspace, None, **options)
    assert reply(workspace, turn=2) == ANSWER
    assert view(workspace).turn.text == "Later."


def test_erasing_a_thread_stops_its_turn_and_takes_its_unsent_messages(
    workspace, provider, tmp_path
):
    submit(workspace, "I live in Zanzibar.", model=BAD_URL)
    with holding(provider) as asked:
        send(workspace, request_for("Zanzibar again.", model=served_by(provider)))
        assert asked.wait(PATIENCE)
        workspace.erase("sqlite", THREAD)
    wait_for_stopped_graphs()
    assert rows_holding("Zanzibar", workspace.database) == files_holding("Zanzibar", tmp_path) == []


def test_unsent_messages_are_limited_until_they_are_discarded(sqlite_workspace, monkeypatch):
    monkeypatch.setattr(sending, "MAX_UNSENT", 2)
    for thread in (THREAD, "other"):
        submit(sqlite_workspace, NAME, thread=thread, model=BAD_URL)
    with pytest.raises(Problem, match="2 messages are still unsent"):
        submit(sqlite_workspace, NAME)
    discard(sqlite_workspace, "sqlite", THREAD)
    assert (submit(sqlite_workspace, ASK_NAME).unsent, said(sqlite_workspace)) == ([], [ASK_NAME])


def test_the_model_is_remembered_and_its_key_is_asked_for(workspace, provider, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    url = provider.url.replace("//", "//me:hunter2@") + "?key=hunter2"
    save_model(workspace, ModelChoice("openai:gpt-6-luna", KEY, url))
    assert (
        rows_holding(KEY, workspace.database) == rows_holding("hunter2", workspace.database) == []
    )

    remembered = load_model(workspace)
    assert (remembered.name, remembered.base_url) == ("openai:gpt-6-luna", provider.url)
    assert "Enter it again" in unsent(submit(workspace, NAME, model=remembered))[0][1]
    assert provider.requests == []
