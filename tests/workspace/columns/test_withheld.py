import pytest
from langchain.agents import create_agent

from tests.workspace.turns.chat import ASK_NAME, ASK_ORDER, NAME, THREAD, say, served_by, view
from threadglass.agent.models.offline.model import OfflineChatModel

UNMATCHED = ("My budget is 500 dollars.", "How much can I spend?")
DOG, ASK_DOG = "My dog's name is Biscuit.", "What is my dog's name?"
FORGETFUL = [
    {"policy": "trim:messages=1"},
    {"policy": "summarize:messages=2,keep=1,input=1"},
    {"policy": "pin:tokens=1,budget=1"},
    {"policy": "recall:messages=1,budget=1"},
    {"memory": "none"},
]


def after(workspace, *texts, **options):
    say(workspace, *texts, **options)
    return view(workspace, memory=options.get("memory", "sqlite")).withheld


@pytest.mark.parametrize("options", FORGETFUL)
@pytest.mark.parametrize(
    ("texts", "needed"),
    [
        (("I work nights.", DOG, "Hi.", "I like tea.", ASK_DOG), [DOG]),
        (("Привет.", "Меня зовут Анна.", "Я живу в Уфе.", "Как меня зовут?"), ["Меня зовут Анна."]),
        ((NAME, "Hi.", DOG, "Hi.", f"{ASK_NAME} {ASK_DOG}"), [NAME, DOG]),
        ((NAME, "Hi.", f"{ASK_NAME} How tall am I?"), [NAME]),
        (("My order is 1042.", "Hi.", "When will it arrive?"), ["My order is 1042."]),
        ((NAME, "Hi.", *UNMATCHED), []),
        (("Я работаю по ночам.", "Привет.", "Какая столица Франции?"), []),
    ],
)
def test_only_the_messages_that_the_rules_need_are_blamed(sqlite_workspace, texts, needed, options):
    withheld = after(sqlite_workspace, *texts, **options)
    assert (withheld.needed, withheld.lacked_any, withheld.is_complete) == (needed, True, True)


def test_a_miss_on_a_line_that_was_sent_is_not_blamed_on_trimming(sqlite_workspace):
    withheld = after(sqlite_workspace, NAME, "Hi.", "Hi.", *UNMATCHED, policy="trim")
    assert (withheld.needed, withheld.lacked_any) == ([], True)


@pytest.mark.parametrize(
    ("line", "question", "is_guess"),
    [
        ("hi, i'm vegetarian", ASK_NAME, True),
        ("привет, я вегетарианка", "Как меня зовут?", True),
        (NAME, ASK_NAME, False),
        (f"hi, i'm anna. {DOG}", ASK_DOG, False),
    ],
)
def test_a_line_that_gives_only_a_guess_is_told_apart(sqlite_workspace, line, question, is_guess):
    withheld = after(sqlite_workspace, line, question, policy="trim:messages=1")
    assert (withheld.needed, withheld.is_guess) == ([line], is_guess)


def test_a_whole_thread_lacks_nothing(sqlite_workspace):
    withheld = after(sqlite_workspace, NAME, *UNMATCHED)
    assert (withheld.needed, withheld.lacked_any) == ([], False)


def test_the_statement_is_blamed_and_not_the_answer_that_repeated_it(sqlite_workspace):
    texts = (NAME, ASK_NAME, "Hi.", "Hi.", ASK_NAME)
    assert after(sqlite_workspace, *texts, policy="trim:messages=3").needed == [NAME]


@pytest.mark.parametrize("options", [{"policy": "clear-tools:keep=0"}, *FORGETFUL])
def test_a_tool_result_can_be_what_was_needed(sqlite_workspace, options):
    (result,) = after(sqlite_workspace, ASK_ORDER, "Hi.", "Which carrier?", **options).needed
    assert "DPD" in result


def test_so_can_a_result_that_was_cleared_in_its_own_turn(sqlite_workspace):
    (result,) = after(sqlite_workspace, ASK_ORDER, policy="clear-tools:keep=0").needed
    assert "DPD" in result


def test_a_later_turn_explains_no_earlier_one(sqlite_workspace):
    say(sqlite_workspace, "Hi.", ASK_NAME, NAME, policy="trim:messages=1")
    assert view(sqlite_workspace, turn=2).withheld.needed == []


def test_another_programs_turns_leave_it_unknown(sqlite_workspace):
    theirs = create_agent(OfflineChatModel(), checkpointer=sqlite_workspace.database.saver)
    theirs.invoke({"messages": "Hello."}, {"configurable": {"thread_id": THREAD}})
    say(sqlite_workspace, ASK_NAME)
    assert not view(sqlite_workspace).withheld.is_complete


def test_an_answer_or_a_real_models_reply_gets_no_explanation(sqlite_workspace, provider):
    say(sqlite_workspace, NAME, ASK_NAME)
    say(sqlite_workspace, ASK_NAME, thread="real", model=served_by(provider))
    assert view(sqlite_workspace).withheld is view(sqlite_workspace, "real").withheld is None


@pytest.mark.parametrize("memory", ["memory", "none"])
def test_a_restart_is_blamed_only_for_what_the_rules_need(sqlite_workspace, memory):
    for text in (NAME, UNMATCHED[0]):
        say(sqlite_workspace, text, memory=memory)
        sqlite_workspace.restart()
    assert not after(sqlite_workspace, UNMATCHED[1], memory=memory).was_emptied
    withheld = after(sqlite_workspace, ASK_NAME, memory=memory)
    assert (withheld.needed, withheld.was_emptied) == ([NAME], True)

    sqlite_workspace.restart()
    sqlite_workspace.erase_everywhere(THREAD)
    assert not after(sqlite_workspace, ASK_NAME, memory=memory).lacked_any
