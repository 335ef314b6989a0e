"""What tells a value that was needed from one that was corrected, or only shares a word."""

from typing import TypedDict

import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, add_messages

from tests.checkpoints.graphs import Model, agent, chain, keep_three, on, say
from tests.checkpoints.other_agents import ASKED, TOLD, play
from tests.cli.commands import fields, rows, run
from threadglass.agent import CallRecorder, RecallMiddleware

CHAT = ["It rains.", "It snows.", "It clears up."]


def lost(path):
    return [value for row in rows("audit", path) for value in row["values"]]


def saying(*replies):
    model = FakeListChatModel(responses=list(replies))
    return lambda state: {"messages": [model.invoke(state["messages"])]}


@pytest.mark.parametrize(
    ("reply", "values"),
    [("What is your locker number?", ["7731"]), ("Shall I ask who cleans each locker?", [])],
)
def test_the_agents_own_question_counts(saver, path, reply, values):
    say(graph := chain(saver, answer=saying("Hi.", "Noted.", reply)), "Hello.")
    kept = graph.get_state(on()).config
    for text in (TOLD, "Please open it."):
        graph.invoke({"messages": text}, kept)
    assert lost(path) == values


@pytest.mark.parametrize(
    ("told", "question"),
    [
        ("My order number is 48213.", "In what order should I read these novels?"),
        ("My locker code is 7731.", "Can you write some code that sorts a list?"),
    ],
)
def test_a_chance_word_does_not_fail_recall(saver, path, told, question):
    play(agent(saver, RecallMiddleware(messages=2)), [told, *CHAT, question], CallRecorder(path))
    assert lost(path) == []


@pytest.mark.parametrize(
    ("later", "values"),
    [
        ("Sorry, a typo: my locker is 7713.", ["7713"]),
        ("My other locker is 7713.", ["7713", "7731"]),
    ],
)
def test_a_value_that_the_user_corrected_is_not_missed(saver, path, later, values):
    say(agent(saver, keep_three), TOLD, later, *CHAT)
    assert sorted(lost(path)) == values


@pytest.mark.parametrize(("text", "values"), [("My locker is 7713.", []), ("Hm.", ["7731"])])
@pytest.mark.parametrize("is_in_place", [True, False])
def test_nor_is_one_that_an_edit_replaced(saver, path, text, values, is_in_place):
    say(graph := agent(saver), "Hello.", TOLD)
    told, reply = graph.get_state(on()).values["messages"][2:]
    if is_in_place:
        graph.update_state(on(), {"messages": [HumanMessage(text, id=told.id)]})
    else:
        graph.invoke({"messages": [RemoveMessage(told.id), RemoveMessage(reply.id), text]}, on())
    assert lost(path) == values


class Notes(MessagesState):
    notes: str


@pytest.mark.parametrize(("last", "values"), [(ASKED, ["7731"]), ("Goodbye.", [])])
def test_a_value_that_only_a_field_has_is_lost_when_it_is_asked_for(saver, path, last, values):
    graph = chain(saver, Notes, note=lambda _: {"notes": "Locker 7731."}, answer=saying("ok"))
    play(graph, ["Hello.", last], CallRecorder(path))
    assert lost(path) == values


def test_an_entrypoints_saved_list_is_its_conversation(saver, path):
    @task
    def answer(messages):
        return Model().invoke(messages)

    @entrypoint(checkpointer=saver)
    def chat(new, *, previous):
        messages = add_messages(previous or [], new)[-3:]
        reply = answer(messages).result()
        return entrypoint.final(value=reply, save=add_messages(messages, reply))

    for text in (TOLD, *CHAT, ASKED):
        chat.invoke([HumanMessage(text)], on() | {"callbacks": [CallRecorder(path)]})
    (row,) = rows("trace", path, "7731")
    assert fields(row, "status entered turn sent") == ("lost", 1, 3, False)
    assert lost(path) == ["7731"]


class Lines(TypedDict):
    question: str


def test_a_graph_without_messages_cannot_pass(saver, path):
    chain(saver, Lines, answer=lambda _: None).invoke({"question": TOLD}, on())
    result = run("audit", path, "--fail-on-loss")
    assert result.exit_code == 1
    assert "no list of messages" in result.stderr


def test_a_call_that_only_rewords_a_reply_did_not_answer(saver, path):
    def answer(state):
        draft = FakeListChatModel(responses=["We will send someone."]).invoke(state["messages"])
        polish = FakeListChatModel(responses=["We will gladly send someone."])
        return {"messages": [polish.invoke(f"Make it friendlier: {draft.text}")]}

    play(chain(saver, answer=answer), [TOLD, ASKED], CallRecorder(path))
    assert fields(rows("trace", path, "7731")[0], "status sent") == ("present", True)
    assert lost(path) == []
