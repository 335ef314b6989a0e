import json
from typing import Annotated, Any
from uuid import uuid4

import pytest
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command

from tests.checkpoints.graphs import Model, agent, chain, keep_three, on, reply, say
from threadglass.agent.analysis.trace import follow, trace_thread
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.demo.tools import catalog
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

NAME = "My name is Anna."
SMALL_TALK = [f"It rained on day {day}." for day in range(12)]


def verdict(trace):
    loss = trace.loss
    return trace.status, trace.reason, loss and loss.turn, loss and loss.node


@pytest.fixture
def recorded(tmp_path):
    """Runs turns as the app does, then traces the file as a stranger would."""

    def run(spec, lines, fact="Anna", model=None):
        path = str(tmp_path / "ours.db")
        workspace = Workspace(connect_database(path), model_for=model and (lambda _: model))
        # The offline model is never asked of `model_for`.
        choice = ModelChoice(name="openai:stand-in") if model else ModelChoice()
        for line in lines:
            request = Request("t", line, DemoAgent(parse_policy(spec)), model=choice)
            assert run_turn(workspace, request).status == "answered"
        with open_database(path) as history:
            return trace_thread(history, "t", fact)

    return run


def test_present_and_never_seen(recorded):
    trace = recorded("none", ["Hello.", NAME, "What is my name?"])
    assert verdict(trace) == ("present", None, None, None)
    assert (trace.entered.turn, trace.sent, trace.ignored) == (2, True, None)
    assert verdict(recorded("none", [], "Boris")) == ("never_seen", None, None, None)


def test_trimmed_and_then_said_again(recorded):
    trace = recorded("trim:messages=4", [NAME, *SMALL_TALK[:3]])
    assert verdict(trace) == ("lost", "trimmed", 3, "TrimMiddleware.before_model")
    assert verdict(recorded("trim:messages=4", [NAME]))[:3] == ("present", "trimmed", 3)
    trace = recorded("trim:messages=4", SMALL_TALK[:2])
    assert (trace.status, trace.first_loss.turn, trace.loss.turn) == ("lost", 3, 7)


def test_kept_by_a_summary(recorded):
    spec, lines = "summarize:messages=5,keep=1", [NAME, *SMALL_TALK[:2]]
    assert verdict(recorded(spec, lines)) == ("summarized", None, None, None)


def test_shown_to_the_summarizer_and_left_out(recorded):
    trace = recorded("summarize:messages=5,keep=1", [NAME, *SMALL_TALK[:2]], model=Model())
    assert verdict(trace)[:2] == ("lost", "omitted_from_summary")
    assert trace.loss.node == "SummarizationMiddleware.before_model"


@pytest.mark.parametrize(
    ("option", "expected"),
    [("", ("summarized", None)), (",input=4000", ("lost", "summarizer_skipped"))],
)
def test_a_name_before_a_huge_paste(recorded, option, expected):
    lines = [NAME, "The log says more. " * 1200, *SMALL_TALK]
    assert verdict(recorded(f"summarize:tokens=4000{option}", lines))[:2] == expected


@pytest.mark.parametrize(
    ("option", "expected"),
    [("", ("summarized", None)), (",input=4000", ("lost", "not_shown_to_summarizer"))],
)
def test_a_name_before_sixty_long_turns(recorded, option, expected):
    lines = [NAME, *["The log says more. " * 40] * 60]
    assert verdict(recorded(f"summarize:tokens=8000{option}", lines))[:2] == expected


class Browser(Model):
    """Opens the catalog once a turn, and never repeats what it found."""

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        result = super()._generate(messages)
        if messages[-1].type == "human":
            call = {"name": "catalog", "args": {"section": messages[-1].text}, "id": uuid4().hex}
            result.generations[0].message = AIMessage("", tool_calls=[call])
        return result


def test_a_cleared_tool_result_is_hidden_until_it_is_sent_again(recorded):
    sku = json.loads(catalog.invoke("lamps"))["items"][0]["sku"]
    trace = recorded("clear-tools:keep=1", ["lamps", "chairs", "vases"], sku, Browser())
    assert verdict(trace) == ("hidden", "request_edited", 2, "model")
    assert (trace.entered.turn, trace.entered.node) == (1, "tools")
    assert recorded("none", ["trays"], sku, Browser()).status == "present"


def test_pin_keeps_a_value_in_its_note(recorded):
    trace = recorded(
        "pin:tokens=100", ["My order is 1042.", *["The log says more. " * 40] * 12], "1042"
    )
    assert verdict(trace) == ("present", None, None, None)
    assert trace.sent


def test_what_pin_leaves_out_of_its_note_is_hidden(recorded):
    lines = ["What about 1042 and all of the rest of it, would you say?", NAME, "My cat is Tom."]
    trace = recorded("pin:tokens=1,budget=40", [*lines, "Bye."], "1042")
    assert (trace.status, trace.reason, trace.sent) == ("hidden", "omitted_from_summary", False)


def test_an_answer_that_ignores_what_it_was_sent(recorded):
    assert not recorded("none", [NAME, "Is it raining?"], model=Model()).ignored
    trace = recorded("none", ["What is my name?"], model=Model())
    assert (trace.status, trace.ignored.turn) == ("present", 3)


def foreign(graph, fact="1042"):
    say(graph, "My order is 1042.", "two", "three")
    return trace_thread(History(graph.checkpointer), "t", fact)


def test_a_stranger_s_trimmer_is_named():
    trace = foreign(agent(InMemorySaver(), keep_three))
    assert verdict(trace) == ("lost", "trimmed", 3, "keep_three.before_model")
    assert trace.sent is None


def test_what_a_stranger_s_summarizer_was_shown_is_unknown():
    summarize = SummarizationMiddleware(Model(), trigger=("messages", 5), keep=("messages", 1))
    trace = foreign(agent(InMemorySaver(), summarize))
    assert verdict(trace) == ("lost", "unknown", 3, "SummarizationMiddleware.before_model")


def test_a_stranger_s_summarizer_that_was_never_called_is_known_by_its_notice():
    summarize = SummarizationMiddleware(Model(), trigger=("messages", 5), keep=("messages", 1))
    say(graph := agent(InMemorySaver(), summarize), NAME, "The log says more. " * 1200, "three")
    trace = trace_thread(History(graph.checkpointer), "t", "Anna")
    assert verdict(trace)[:3] == ("lost", "summarizer_skipped", 3)


class State(MessagesState):
    summary: Any


def shrinking(write):
    def shrink(state):
        old = state["messages"][:-1]
        if len(old) < 4:
            return None
        update = write(old)
        return update | {"messages": [RemoveMessage(id=m.id) for m in old] + update["messages"]}

    return shrink


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda old: {"messages": [SystemMessage("They talked.")]}, "unknown"),
        (lambda old: {"messages": [HumanMessage("They talked.")]}, "unknown"),
        (lambda old: {"messages": [AIMessage("They talked.", id=old[0].id)]}, "unknown"),
        (lambda old: {"messages": [], "summary": "They talked."}, "unknown"),
        (lambda old: {"messages": [], "summary": "他们谈了订单"}, "unknown"),
        (lambda old: {"messages": [], "summary": len(old)}, "trimmed"),
        (lambda old: {"messages": [AIMessage("A reply.")]}, "trimmed"),
    ],
)
def test_a_hand_rolled_summarizer_is_not_called_a_trimmer(write, reason):
    graph = chain(InMemorySaver(), State, shrink=shrinking(write), reply=reply)
    assert verdict(foreign(graph)) == ("lost", reason, 3, "shrink")


@pytest.mark.parametrize("kept", ["About order 1042.", {"1042": "shipped"}, [{"order": 1042}]])
def test_it_lives_on_in_another_field(kept):
    shrink = shrinking(lambda _: {"messages": [], "summary": kept})
    trace = foreign(chain(InMemorySaver(), State, shrink=shrink, reply=reply))
    assert (trace.status, trace.fields, trace.loss) == ("summarized", ("summary",), None)


def test_of_parallel_removers_the_one_that_took_it_is_named():
    def remover(at):
        return lambda s: {"messages": [RemoveMessage(id=m.id) for m in s["messages"][:-1][at:][:1]]}

    builder = StateGraph(MessagesState).add_node("a", remover(1)).add_node("b", remover(0))
    graph = builder.add_edge(START, "a").add_edge(START, "b").compile(InMemorySaver())
    graph.invoke({"messages": ["order 1042", "two", "three"]}, on())
    trace = trace_thread(History(graph.checkpointer), "t", "1042")
    assert verdict(trace) == ("lost", "trimmed", 1, "b")


def test_a_removal_that_came_with_a_resume_is_not_the_resumed_node_s():
    say(graph := agent(InMemorySaver(), interrupt_before=["model"]), "order 1042", "two")
    first = graph.get_state(on()).values["messages"][0]
    graph.invoke(Command(update={"messages": [RemoveMessage(id=first.id)]}), on())
    trace = trace_thread(History(graph.checkpointer), "t", "1042")
    assert verdict(trace) == ("lost", "trimmed", 2, "update_state")


def test_a_fact_that_only_a_subgraph_held():
    inner = chain(None, State, note=lambda _: {"summary": "code 77-B"})
    trace = foreign(chain(InMemorySaver(), inner=inner), "77-b")
    assert verdict(trace) == ("lost", "not_handed_over", 3, "inner")
    assert (trace.entered.turn, trace.subgraph.partition(":")[0]) == (3, "inner")


def test_a_subgraph_s_loss_is_named_though_the_thread_keeps_the_fact():
    graph = chain(InMemorySaver(), inner=agent(None, keep_three))
    trace = foreign(graph)
    assert verdict(trace) == ("present", None, None, None)
    assert (trace.inner_loss.turn, trace.inner_loss.node) == (3, "keep_three.before_model")
    assert trace_thread(History(graph.checkpointer), "t", "three").inner_loss is None


def test_following_turn_by_turn_gives_the_same_trace():
    graph = agent(InMemorySaver(), keep_three)
    whole = foreign(graph)
    steps = History(graph.checkpointer).steps("t")
    for cut in range(len(steps)):
        assert follow("1042", steps[cut:], follow("1042", steps[:cut])) == whole


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_the_input_that_a_pre_model_hook_stores_counts_as_a_record_of_the_call():
    def last_three(state):
        return {"llm_input_messages": state["messages"][-3:]}

    saver = InMemorySaver()
    graph = create_react_agent(Model(), [], pre_model_hook=last_three, checkpointer=saver)
    say(graph, NAME, SMALL_TALK[0])
    early = trace_thread(History(saver), "t", "Anna")
    assert (early.status, early.fields, early.sent) == ("present", (), True)
    say(graph, *SMALL_TALK[1:3])
    late = trace_thread(History(saver), "t", "Anna")
    assert verdict(late) == ("hidden", "request_edited", 3, "pre_model_hook")


def test_a_field_whose_reducer_cannot_be_rebuilt_gives_no_verdict():
    def last_two(items, writes):
        return [*items, *(item for write in writes for item in write)][-2:]

    class Notes(MessagesState):
        notes: Annotated[list, DeltaChannel(last_two, snapshot_frequency=4)]

    numbers = iter(range(7001, 7100))
    graph = chain(InMemorySaver(), Notes, note=lambda _: {"notes": [f"code {next(numbers)}"]})
    say(graph, *SMALL_TALK[:7])
    assert graph.get_state(on()).values["notes"] == ["code 7006", "code 7007"]
    history = History(graph.checkpointer)
    assert verdict(trace_thread(history, "t", "7001")) == ("lost", "unknown", 4, None)
    assert trace_thread(history, "t", "7005").status == "unknown"
