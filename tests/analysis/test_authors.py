"""Whatever a graph stores for itself, `ever_said` gives what its users, models and tools said."""

from contextlib import suppress

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt

from tests.checkpoints.graphs import Model, chain, on, read_file, reply, say, texts
from threadglass.agent.analysis.timeline import ever_said
from threadglass.agent.checkpoints.reader import History

LINES = ["locker 7731", "two", "three", "two", "five", "six"]
SAID = [text for line in LINES for text in (line, "ok")]
NOTE = "Earlier, a locker was mentioned, and its number is 7731."
CLEAR = RemoveMessage(id=REMOVE_ALL_MESSAGES)
ROLES = pytest.mark.parametrize("kind", [SystemMessage, HumanMessage, AIMessage])


def removing(messages):
    return [RemoveMessage(id=message.id) for message in messages]


def note(kind, messages, **more):
    return kind(f"{NOTE} {len(messages)} {messages[-1].text}", **more)


SUMMARIZERS = {
    "appended": lambda kind, m: [*removing(m[:-1]), note(kind, m)],
    "first": lambda kind, m: [CLEAR, note(kind, m), *m[-2:]],
    "alone": lambda kind, m: [CLEAR, note(kind, m)],
    "before copies": lambda kind, m: [CLEAR, note(kind, m), *(type(x)(x.text) for x in m[-3:])],
    "fixed id": lambda kind, m: [
        *removing(x for x in m[:-1] if x.id != "note"),
        note(kind, m, id="note"),
    ],
    "first id": lambda kind, m: [note(kind, m[:-1], id=m[0].id), *removing(m[1:-1])],
    "with an answer": lambda kind, m: [CLEAR, note(kind, m), AIMessage("Understood."), m[-1]],
}


def summarizer(way, kind):
    def summarize(state):
        messages = state["messages"]
        return {"messages": SUMMARIZERS[way](kind, messages)} if len(messages) > 2 else None

    return summarize


def model(state):
    return {"messages": [Model().invoke([HumanMessage("Hi.")])]}


def said_in(saver):
    return ever_said(History(saver).steps("t"))


def play(lines=LINES, durability="sync", **nodes):
    say(chain(saver := InMemorySaver(), **nodes), *lines, durability=durability)
    return texts(said_in(saver))


@ROLES
@pytest.mark.parametrize("way", SUMMARIZERS)
@pytest.mark.parametrize("answer", [model, reply])
def test_a_summary_before_or_after_the_reply_was_not_said(way, kind, answer):
    assert play(summarize=summarizer(way, kind), answer=answer) == SAID
    assert play(answer=answer, summarize=summarizer(way, kind)) == SAID


@ROLES
@pytest.mark.parametrize("way", ["appended", "first"])
def test_a_summary_is_told_where_a_turn_is_stored_as_one_step(way, kind):
    assert play(durability="exit", summarize=summarizer(way, kind), answer=model) == SAID


@ROLES
@pytest.mark.parametrize("way", ["appended", "first", "before copies"])
@pytest.mark.parametrize("answer", [model, reply])
def test_one_node_may_summarize_and_reply(way, kind, answer):
    def both(state):
        update = summarizer(way, kind)(state) or {"messages": []}
        return {"messages": update["messages"] + answer(state)["messages"]}

    assert play(both=both) == SAID


@ROLES
@pytest.mark.parametrize("note_id", [None, "memory"])
def test_an_injected_memory_was_not_said(kind, note_id):
    def remember(state):
        return {"messages": [note(kind, state["messages"], id=note_id)]}

    assert play(remember=remember, answer=model) == SAID
    assert play(answer=model, remember=remember) == SAID


@ROLES
def test_a_memory_is_told_from_replies_that_bear_no_models_mark(kind):
    def remember(state):
        messages = state["messages"]
        return {"messages": [note(kind, messages)]} if len(messages) > 1 else None

    assert play(remember=remember, answer=reply) == SAID
    assert play(["Hi."], first=reply, second=reply) == ["Hi.", "ok", "ok"]


def test_langmems_summary_in_the_list_was_not_said():
    from langmem.short_term import SummarizationNode

    class State(MessagesState):
        context: dict

    node = SummarizationNode(
        model=FakeListChatModel(responses=[NOTE]),
        max_tokens=60,
        max_tokens_before_summary=20,
        max_summary_tokens=10,
        output_messages_key="messages",
    )
    graph = chain(saver := InMemorySaver(), State, summarize=node, answer=model)
    say(graph, *LINES)
    assert NOTE in graph.get_state(on()).values["messages"][0].text
    assert texts(said_in(saver)) == SAID


def test_the_input_stays_whatever_it_says_and_whatever_a_node_adds_to_it():
    def enrich(state):
        prompt, *_, last = state["messages"]
        return {
            "messages": [
                SystemMessage(f"Be kind. {NOTE}", id=prompt.id),
                HumanMessage(f"{NOTE} {last.text}", id=last.id),
            ]
        }

    graph = chain(saver := InMemorySaver(), enrich=enrich, answer=model)
    given = [("system", "Summary: be brief."), ("user", "Summary: a"), ("ai", "b"), ("user", "c")]
    graph.invoke({"messages": given}, on())
    assert texts(said_in(saver)) == [*(text for _, text in given), "ok"]


@ROLES
def test_a_summary_that_the_program_stores_between_turns_was_not_said(kind):
    say(graph := chain(saver := InMemorySaver(), answer=reply), *LINES[:3])
    graph.update_state(on(), {"messages": [CLEAR, kind(NOTE)]})
    say(graph, *LINES[3:])
    assert texts(said_in(saver)) == SAID


def test_a_summary_before_a_failed_call_is_no_reply():
    def answer(state):
        if len(state["messages"]) > 1:
            raise RuntimeError
        return reply(state)

    graph = chain(saver := InMemorySaver(), summarize=summarizer("appended", AIMessage), a=answer)
    with suppress(RuntimeError):
        say(graph, "one", "two")
    assert texts(said_in(saver)) == ["one", "ok", "two"]


def test_a_node_may_make_the_users_message_from_the_input():
    class State(MessagesState):
        question: str

    def ask(state):
        asked = HumanMessage(state["question"])
        return {"messages": [*removing(state["messages"]), asked, note(HumanMessage, [asked])]}

    graph = chain(saver := InMemorySaver(), State, ask=ask, answer=model)
    for line in LINES:
        graph.invoke({"question": line}, on())
    assert texts(said_in(saver)) == SAID


def test_the_answer_to_a_pause_and_a_simulated_user_were_said():
    graph = chain(
        saver := InMemorySaver(),
        human=lambda _: {"messages": [HumanMessage(interrupt("Which?"))]},
        first=model,
        critic=lambda _: {"messages": [HumanMessage("Shorter.")]},
        second=model,
        third=model,
    )
    say(graph, "Book it.")
    graph.invoke(Command(resume="The second."), on())
    assert texts(said_in(saver)) == ["Book it.", "The second.", "ok", "Shorter.", "ok", "ok"]


def test_all_that_a_tool_returns_was_said():
    call = AIMessage("", tool_calls=[{"name": "shoot", "args": {}, "id": "1"}])
    results = [ToolMessage("taken", tool_call_id="1"), HumanMessage("the picture")]
    nodes = {"call": lambda _: {"messages": [call]}, "tools": lambda _: {"messages": results}}
    assert play(["Look."], **nodes, answer=model) == ["Look.", "", "taken", "the picture", "ok"]


def test_a_redaction_that_comes_with_a_trim_holds():
    def clean(state):
        if len(messages := state["messages"]) == 5:
            hidden = HumanMessage("my card is ####", id=messages[2].id)
            return {"messages": [*removing(messages[:2]), hidden]}
        return None

    said = play(["hi", "my card is 4111", "bye"], clean=clean, answer=model)
    assert said == ["hi", "ok", "my card is ####", "ok", "bye", "ok"]


def test_the_academys_database_gives_its_whole_chat(shared_data):
    said = ever_said(read_file(shared_data / "academy-2024.db", "1"))
    assert [message.role for message in said] == ["user", "assistant"] * (len(said) // 2)
    assert len(said) >= 8


def test_memories_that_pose_as_a_tool_call_were_not_said():
    def remember(state):
        call = {"name": "recall", "args": {}, "id": f"m{len(state['messages'])}"}
        result = ToolMessage(NOTE, tool_call_id=call["id"])
        return {"messages": [AIMessage("", tool_calls=[call]), result]}

    say(graph := chain(InMemorySaver(), remember=remember, model=model), *LINES)
    assert texts(ever_said(History(graph.checkpointer).steps("t"))) == SAID
