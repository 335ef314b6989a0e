"""Runs of real graphs in which a node has a model write something that nobody is told."""

import json

import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from threadglass.agent.compare.transcripts.read import read_transcript

QUESTIONS = ["I am Vera.", "Where is my parcel?", "Send it back.", "How long?", "Thanks."]
REPLIES = ["Hello.", "In Ghent.", "It is on its way back.", "Two days.", "You are welcome."]
SAID = [text for turn in zip(QUESTIONS, REPLIES, strict=True) for text in turn]
FIELDS = ("id", "trace_id", "parent_run_id", "name", "run_type", "start_time", "extra")


def reply_to(messages, question):
    return FakeListChatModel(responses=[REPLIES[QUESTIONS.index(question.text)]]).invoke(messages)


def note_on(messages, instruction="Sum up the above."):
    model = FakeListChatModel(responses=[f"Note {len(messages)} on {messages[-1].text[:3]}"])
    return model.invoke([*messages, HumanMessage(instruction)])


def removing(messages):
    return [RemoveMessage(message.id) for message in messages]


def chat(messages):
    return [reply_to(messages, messages[-1])]


def chat_in_a_template(messages):
    prompt = HumanMessage(f"Use the depot's notes. Question: {messages[-1].text}")
    return [reply_to([*messages[:-1], prompt], messages[-1])]


def chat_after_a_draft(messages):
    draft = FakeListChatModel(responses=[f"Draft {len(messages)}."]).invoke(messages)
    return [reply_to([*messages, draft, HumanMessage("Improve that.")], messages[-1])]


def chat_from_a_summary_alone(messages):
    if len(messages) < 3:
        return chat(messages)
    summary = SystemMessage(f"So far: {note_on(messages).text}")
    return [*removing(messages), summary, reply_to([summary], messages[-1])]


def chat_from_a_summary_and_the_question(messages):
    if len(messages) < 5:
        return chat(messages)
    kept = [note_on(messages[:-1]), HumanMessage(messages[-1].text)]
    return [*removing(messages), *kept, reply_to(kept, messages[-1])]


def summarizer(limit):
    def summarize(messages):
        return [*removing(messages[:-2]), note_on(messages)] if len(messages) >= limit else []

    return summarize


def title(messages):
    note_on(messages, "Give this chat a title.")
    return []


def note(messages):
    return [note_on(messages, "What should be remembered?")]


def exports(*nodes):
    """Return a graph's whole traces, its root runs and its model calls."""
    builder = StateGraph(MessagesState)
    builder.add_sequence(
        [(n.__name__, lambda state, node=n: {"messages": node(state["messages"])}) for n in nodes]
    )
    graph = builder.add_edge(START, nodes[0].__name__).compile(InMemorySaver())
    collector = RunCollectorCallbackHandler(_schema_format="original+chat")
    thread = {"thread_id": "t"}
    for question in QUESTIONS:
        config = {"configurable": thread, "metadata": thread, "callbacks": [collector]}
        graph.invoke({"messages": [("user", question)]}, config)
    runs = list(collector.traced_runs)
    for run in runs:
        runs += run.child_runs
    whole = [{name: getattr(run, name) for name in (*FIELDS, "inputs", "outputs")} for run in runs]
    return {
        "whole": whole,
        "roots": [run for run in whole if not run["parent_run_id"]],
        "calls": [run for run in whole if run["run_type"] == "chat_model"],
    }


def read(runs):
    text = json.dumps(runs, default=lambda v: v.model_dump() if hasattr(v, "text") else str(v))
    transcript = read_transcript(text)
    [conversation] = transcript.conversations
    return [m.text for m in conversation.messages], " ".join(map(str, transcript.notes))


GRAPHS = {
    "a summary after every reply": (chat, summarizer(4)),
    "a summary now and then": (chat, summarizer(6)),
    "a summary at the very end": (chat, summarizer(10)),
    "a title and a summary": (chat, title, summarizer(4)),
    "a template and a title": (chat_in_a_template, title),
    "a draft": (chat_after_a_draft,),
    "a summary alone": (chat_from_a_summary_alone,),
    "a summary and the question": (chat_from_a_summary_and_the_question,),
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("export", ["whole", "roots", "calls"])
def test_what_a_node_has_a_model_write_was_not_said(graph, export):
    said, notes = read(exports(*GRAPHS[graph])[export])
    if (graph, export) == ("a template and a title", "calls"):
        said = [text.rpartition("Question: ")[2] for text in said]
    assert said == SAID
    assert export != "calls" or "no part of the chat" in notes


def test_a_stored_note_is_told_by_its_model_call_or_else_is_doubted():
    runs = exports(chat, note)
    assert read(runs["calls"])[0] == SAID
    said, notes = read(runs["whole"])
    assert said == SAID
    assert "taken for a summary or a note" in notes
    said, notes = read(runs["roots"])
    assert len(said) == len(SAID) + len(QUESTIONS)
    assert "one may be a summary or a note" in notes


def test_a_second_agents_answer_to_the_question_is_kept():
    def check(messages):
        prompt = HumanMessage(f"Check the answer to: {messages[-2].text}")
        return [FakeListChatModel(responses=["Checked."]).invoke([prompt])]

    assert read(exports(chat, check)["whole"])[0][:4] == [*SAID[:2], "Checked.", SAID[2]]


def test_a_second_reply_is_kept_where_nothing_was_dropped():
    def sign(messages):
        return [AIMessage("Your depot.")] if len(messages) == 4 else []

    assert read(exports(chat, sign)["roots"])[0] == [*SAID[:4], "Your depot.", *SAID[4:]]
