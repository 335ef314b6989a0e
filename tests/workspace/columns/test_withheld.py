import pytest
from langchain.agents import create_agent

from tests.workspace.turns.chat import ASK_NAME, ASK_ORDER, NAME, THREAD, say, served_by, view
from threadglass.agent.models.offline.model import OfflineChatModel

UNMATCHED = ("My budget is 500 dollars.", "How much can I spend?")


@pytest.mark.parametrize(
    ("texts", "options", "not_sent"),
    [
        (UNMATCHED, {}, []),
        (("Hi.", "Hi.", ASK_NAME), {"policy": "trim:messages=3"}, ["Hi."]),
        ((NAME, ASK_NAME), {"policy": "trim:messages=1"}, [NAME]),
        ((NAME, ASK_NAME), {"memory": "none"}, [NAME]),
    ],
)
def test_an_offline_miss_lists_what_was_not_sent(sqlite_workspace, texts, options, not_sent):
    say(sqlite_workspace, *texts, **options)
    withheld = view(sqlite_workspace, memory=options.get("memory", "sqlite")).withheld
    assert (withheld.texts, withheld.is_complete, withheld.has_summary) == (not_sent, True, False)


def test_a_cleared_tool_result_counts_as_not_sent(sqlite_workspace):
    say(sqlite_workspace, ASK_ORDER, ASK_NAME, policy="clear-tools:keep=0")
    (result,) = view(sqlite_workspace).withheld.texts
    assert "DPD" in result


def test_another_programs_turns_leave_it_unknown(sqlite_workspace):
    theirs = create_agent(OfflineChatModel(), checkpointer=sqlite_workspace.database.saver)
    theirs.invoke({"messages": "Hello."}, {"configurable": {"thread_id": THREAD}})
    say(sqlite_workspace, ASK_NAME)
    assert not view(sqlite_workspace).withheld.is_complete


def test_an_answer_or_a_real_models_reply_gets_no_explanation(sqlite_workspace, provider):
    say(sqlite_workspace, NAME, ASK_NAME)
    say(sqlite_workspace, ASK_NAME, thread="real", model=served_by(provider))
    assert view(sqlite_workspace).withheld is view(sqlite_workspace, "real").withheld is None


def test_what_a_restart_took_is_not_blamed_on_the_rules(sqlite_workspace):
    say(sqlite_workspace, NAME, memory="memory")
    sqlite_workspace.restart()
    say(sqlite_workspace, ASK_NAME, memory="memory")
    assert view(sqlite_workspace, memory="memory").withheld.was_emptied

    sqlite_workspace.erase("memory", THREAD)
    say(sqlite_workspace, ASK_NAME, memory="memory")
    assert not view(sqlite_workspace, memory="memory").withheld.was_emptied
