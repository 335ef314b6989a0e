"""Threads with a `recall_archive`. f49f6d8 wrote them, and the file must never be written again."""

import asyncio
import shutil
from pathlib import Path

import pytest
from langchain.agents.middleware import PIIMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.middleware.agents import FILLER, Chat, assert_paired, text
from tests.middleware.test_selecting import EMAIL, covers_old_messages, redact
from threadglass_middleware import RecallMiddleware, TrimMiddleware

RECALL = RecallMiddleware(messages=4)
LONG = {"configurable": {"thread_id": "long"}}


@pytest.fixture
def path(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("recall-archive-1.zip"), tmp_path)
    return str(tmp_path / "archives.db")


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(path) as saver:
        yield saver


def test_the_trimmed_messages_are_recalled_and_return_to_the_list_once(saver):
    chat = Chat(RECALL, saver=saver)
    assert "Rex" not in text(chat.stored("long"))
    assert "Rex" in chat.say("Who is my dog?", thread="long")
    assert "Rex" in chat.say("Thanks.", "Who is my dog?", thread="long")

    stored = chat.stored("long")
    first = ["My dog is Rex.", "tools 2", f"My email is {EMAIL}."]
    asked = ["Who is my dog?", "Thanks.", "Who is my dog?"]
    assert [m.text for m in stored if m.type == "human"] == [*first, *FILLER[:12], *asked]
    assert [m.type for m in stored[2:7]] == ["human", "ai", "tool", "tool", "ai"]
    assert [call["args"] for call in stored[3].tool_calls] == [{"n": 0}, {"n": 1}]
    assert_paired(stored)
    assert not chat.agent.get_state(LONG).values["recall_archive"]


def test_it_is_async_and_streams_only_the_reply(path):
    async def ask():
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            chat = Chat(RECALL, saver=saver)
            run = chat.agent.astream({"messages": "Who is my dog?"}, LONG, stream_mode="messages")
            return [message.text async for message, _ in run], chat.model.calls[-1]

    streamed, sent = asyncio.run(ask())
    assert streamed == ["Noted."]
    assert "Rex" in text(sent)


@pytest.mark.parametrize(
    "thread", ["deleted", "guarded", "cleared", "cleared-by-hook", "own-trimmer"]
)
def test_what_was_deleted_on_purpose_does_not_return(saver, thread):
    chat = Chat(RECALL, saver=saver)
    sent = chat.say("What are my password and my dog?", thread=thread)
    assert "Rex" in sent
    assert "hunter2" not in sent + text(chat.stored(thread))


@pytest.mark.parametrize("redactor", [PIIMiddleware("email"), redact])
def test_a_redactor_that_comes_with_the_upgrade_is_not_bypassed(saver, redactor):
    chat = Chat(redactor, RECALL, saver=saver)
    assert EMAIL not in chat.say("What is my email?", thread="long")
    sent = chat.say("What is my email?", thread="long")
    assert "My email is " in sent
    assert (EMAIL not in sent) == covers_old_messages(redactor)


def test_a_failed_call_loses_nothing(saver):
    chat = Chat(RECALL, saver=saver)
    chat.model.replies = [ConnectionError()]
    with pytest.raises(ConnectionError):
        chat.say("Hello.", thread="long")
    assert "Rex" in chat.say("Who is my dog?", thread="long")


def test_a_trimmer_that_was_left_in_place_is_refused_before_it_removes_the_archive(saver):
    with pytest.raises(ValueError, match="Take that middleware out"):
        Chat(TrimMiddleware(messages=4), RECALL, saver=saver).say("Hello.", thread="long")
    assert "Rex" in Chat(RECALL, saver=saver).say("Who is my dog?", thread="long")


def test_a_newer_archive_is_refused(saver):
    chat = Chat(RECALL, saver=saver)
    chat.agent.update_state(LONG, {"recall_archive": {"version": 2}}, "model")
    with pytest.raises(ValueError, match="newer Threadglass"):
        chat.say("Hello.", thread="long")
