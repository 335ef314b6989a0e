"""What fills each call and who broke its prefix, as `steps --json` tells of strangers' graphs."""

import json
import random
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelFallbackMiddleware,
    SummarizationMiddleware,
    before_model,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import MessagesState
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.checkpoints.graphs import Hooks, Model, chain, keep_three, look, on, read_file
from tests.checkpoints.other_agents import clearing, deep, langmem, play
from tests.cli.commands import rows
from threadglass.agent import (
    CallRecorder,
    PinFactsMiddleware,
    RecallMiddleware,
    TrimMiddleware,
    count_tokens,
)
from threadglass.agent.analysis.window.contents import (
    call_of,
    called_tools,
    defined_tools,
)
from threadglass.agent.analysis.window.meter import Meter
from threadglass.agent.middleware.tokens import text_tokens

LINES = [f"Line number {number} of the chat." for number in range(1, 6)]
PROMPT = "You are the clerk of a small shop."
SUMMARY = "They have talked about several lines."
TRIMMER = "keep_three.before_model"


class WithTools(Model):
    details: dict | None = None

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        result = super()._generate(messages)
        if self.details is not None:
            usage = {"input_tokens": 900, "output_tokens": 1, "total_tokens": 901}
            usage["input_token_details"] = self.details
            result.generations[0].message.usage_metadata = usage
        return result


def agent(saver, *middleware, tools=(look,), model=None):
    options = {"system_prompt": PROMPT, "middleware": middleware, "checkpointer": saver}
    return create_agent(model or WithTools(), tools, **options)


@pytest.fixture
def calls(path):
    """Play the lines, and return the calls as the command prints them."""

    def run(graph, lines=LINES, purpose="reply", **options):
        play(graph, lines, CallRecorder(path), **options)
        found = [call for row in rows("steps", path) for call in row["calls"] or ()]
        return [call for call in found if call["purpose"] == purpose]

    return run


def breakers(calls):
    return [call["prefix_broken_by"] for call in calls]


def total(call):
    return sum(call["tokens"].values())


def on_wire(message):
    return message.role, message.text, message.tool_calls, message.tool_call_id


def breaks_in(path):
    return [bar.broken for bar in Meter().add_steps(read_file(path)) if bar.broken]


def test_the_parts_add_up_to_the_request_with_its_tools(saver, calls):
    tools = [
        StructuredTool.from_function(look, name=f"tool_{n}", description="Find a thing. " * 50)
        for n in range(9)
    ]
    last = calls(agent(saver, tools=[look, *tools]), ["tools 2"])[-1]
    compact = (json.dumps(tool, separators=(",", ":")) for tool in last["tools"])
    assert last["tokens"] == {
        "system": count_tokens([("system", PROMPT)]),
        "tools": sum(map(text_tokens, compact)),
        "added": 0,
        "tool_results": count_tokens([("user", "found 0"), ("user", "found 1")]),
        "messages": count_tokens(saver.get(on())["channel_values"]["messages"][:2]),
    }
    assert last["tokens"]["tools"] > 9 * 200


def test_a_growing_history_repeats_the_whole_previous_call(saver, calls):
    found = calls(agent(saver, Hooks()), ["tools 1 1", *LINES])
    assert breakers(found) == [None] * 8
    assert [call["repeated_tokens"] for call in found] == [0, *map(total, found[:-1])]


def test_the_trimmer_is_named_and_not_its_neighbours(saver, calls):
    found = calls(agent(saver, Hooks(), keep_three, RecallMiddleware(tokens=5000)))
    assert breakers(found) == [None, None, TRIMMER, TRIMMER, TRIMMER]
    parts = found[-1]["tokens"]
    assert found[-1]["repeated_tokens"] == parts["tools"] + parts["system"]


def test_trimming_in_steps_breaks_only_where_it_cuts(saver, calls):
    found = calls(agent(saver, TrimMiddleware(tokens=70, keep_tokens=20)), LINES * 2)
    cuts = [total(call) < total(previous) for previous, call in pairwise(found)]
    assert 1 < sum(cuts) < 4
    assert breakers(found[1:]) == ["TrimMiddleware.before_model" if cut else None for cut in cuts]


def test_a_summary_is_added_text_and_its_own_call_breaks_nothing(saver, calls):
    model = FakeListChatModel(responses=[SUMMARY])
    summarizer = SummarizationMiddleware(model, trigger=("messages", 7), keep=("messages", 1))
    found = calls(agent(saver, summarizer))
    assert breakers(found) == [None, None, None, "SummarizationMiddleware.before_model", None]
    assert [call["tokens"]["added"] > 0 for call in found] == [False] * 3 + [True] * 2
    (summary,) = calls(None, [], "summary")
    assert (summary["prefix_broken_by"], summary["tokens"]["added"]) == (None, 0)


def test_an_unmarked_note_in_the_place_of_messages_is_added_text(saver, calls):
    @before_model
    def condense(state, runtime):
        if len(state["messages"]) != 5:
            return None
        kept = [HumanMessage(SUMMARY), state["messages"][-1]]
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]}

    found = calls(agent(saver, condense), LINES[:4])
    assert breakers(found) == [None, None, "condense.before_model", None]
    size = count_tokens([HumanMessage(SUMMARY)])
    assert [call["tokens"]["added"] for call in found] == [0, 0, size, size]


def test_a_summary_in_the_system_prompt_is_laid_to_the_node_that_wrote_it(saver, calls):
    class State(MessagesState):
        summary: str

    def talk(state):
        prompt = SystemMessage(f"{PROMPT} So far: {state.get('summary', '')}")
        return {"messages": [Model().invoke([prompt, *state["messages"]])]}

    def remember(state):
        return {"summary": SUMMARY} if len(state["messages"]) == 4 else {}

    found = calls(chain(saver, State, talk=talk, remember=remember), LINES[:4])
    assert breakers(found) == [None, None, "remember", None]
    assert [call["tokens"]["added"] for call in found] == [0, 0, *[text_tokens(SUMMARY)] * 2]


@pytest.mark.parametrize("keeps_id", [True, False])
def test_text_around_the_users_message_is_added_text(saver, calls, keeps_id):
    @wrap_model_call
    def retrieve(request, handler):
        *earlier, last = request.messages
        grounded = HumanMessage(f"{SUMMARY}\n{last.text}", id=last.id if keeps_id else None)
        return handler(request.override(messages=[*earlier, grounded]))

    first, second = calls(agent(saver, retrieve), LINES[:2])
    assert first["tokens"]["messages"] == count_tokens([("user", LINES[0])])
    assert first["tokens"]["added"] == second["tokens"]["added"] > 0
    assert second["prefix_broken_by"] == "model"


def test_a_changing_system_prompt_is_not_laid_to_a_trimmer(saver, calls, path):
    @dynamic_prompt
    def dated(request):
        return f"{PROMPT} The last line: {request.messages[-1].text}"

    assert breakers(calls(agent(saver, keep_three, dated))) == [None, *["model"] * 4]
    assert {(found.position, found.middleware) for found in breaks_in(path)} == {(0, None)}


def test_a_trimmer_is_not_blamed_for_removing_what_was_not_being_sent(saver, calls):
    def cut(state):
        return {"messages": [RemoveMessage(id=old.id) for old in state["messages"][:-5]]}

    def talk(state):
        return {"messages": [Model().invoke(state["messages"][-3:])]}

    assert breakers(calls(chain(saver, cut=cut, talk=talk))) == [None, None, "talk", "talk", "talk"]


def test_a_node_that_inserts_a_message_is_named(saver, calls):
    def insert(state):
        first, *others = state["messages"]
        if len(others) != 4:
            return {}
        everything = RemoveMessage(id=REMOVE_ALL_MESSAGES)
        return {"messages": [everything, first, HumanMessage("By the way."), *others]}

    def talk(state):
        return {"messages": [Model().invoke(state["messages"])]}

    found = calls(chain(saver, insert=insert, talk=talk), LINES[:4])
    assert breakers(found) == [None, None, "insert", None]


def test_a_change_of_tools_leaves_nothing_repeated(saver, calls, path):
    @wrap_model_call
    def withdraw(request, handler):
        return handler(request.override(tools=[]) if len(request.messages) > 1 else request)

    found = calls(agent(saver, withdraw), LINES[:3])
    assert breakers(found) == [None, "model", None]
    assert (found[1]["repeated_tokens"], breaks_in(path)[0].position) == (0, None)


@pytest.mark.parametrize(
    "middleware",
    [
        RecallMiddleware(messages=2),
        PinFactsMiddleware(tokens=20),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)]),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1, placeholder="gone")]),
        ContextEditingMiddleware(
            edits=[ClearToolUsesEdit(trigger=1, keep=1, clear_tool_inputs=True)]
        ),
    ],
)
def test_a_middleware_without_a_node_is_named_by_its_mark(saver, calls, path, middleware):
    assert set(breakers(calls(agent(saver, middleware), ["tools 1 1", *LINES]))) == {None, "model"}
    assert {found.middleware for found in breaks_in(path)} == {type(middleware).__name__}


@wrap_model_call
def remind(request, handler):
    return handler(request.override(messages=[*request.messages, HumanMessage("Be brief.")]))


@wrap_model_call
def send_three(request, handler):
    return handler(request.override(messages=request.messages[-3:]))


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
@pytest.mark.parametrize("hook", [remind, send_three])
@pytest.mark.parametrize("selector", [RecallMiddleware, PinFactsMiddleware])
def test_a_selector_is_not_blamed_for_another_hook(saver, calls, path, selector, hook, order):
    calls(agent(saver, *[hook, selector(tokens=50_000)][::order]))
    assert {(cut.node, cut.middleware) for cut in breaks_in(path)} == {("model", None)}


@pytest.mark.parametrize("is_inner", [False, True], ids=["one stored step", "a subgraph"])
def test_a_selector_is_not_blamed_for_a_trimmer_that_is_out_of_sight(saver, calls, path, is_inner):
    middleware = [keep_three, RecallMiddleware(tokens=50_000)]
    if is_inner:
        calls(chain(saver, desk=agent(None, *middleware)))
    else:
        calls(agent(saver, *middleware), durability="exit")
    assert {cut.middleware for cut in breaks_in(path)} == {None}


def test_a_result_that_recall_cleared_is_laid_to_recall(saver, calls, path):
    def look(n: int) -> str:
        """Look something up."""
        return f"found {n} " * 60

    found = calls(agent(saver, RecallMiddleware(tokens=450), tools=[look]), ["tools 1 1 1 1 1"])
    assert "[cleared]" in [message["text"] for message in found[-1]["sent"]]
    assert {cut.middleware for cut in breaks_in(path)} == {"RecallMiddleware"}


def test_a_failed_try_is_marked(saver, calls):
    class Down(WithTools):
        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            raise ConnectionError

    graph = agent(saver, ModelFallbackMiddleware(WithTools()), model=Down())
    calls(graph, LINES[:1])
    found = calls(None, []) + calls(None, [], "other")
    assert sorted(call["failed"] for call in found) == [False, True]


def test_a_tool_that_only_a_subagent_called_is_not_called_by_the_main_agent(saver, calls, path):
    def ask(state):
        agent(None).invoke({"messages": [("user", "tools 1")]})
        return {}

    def talk(state):
        return {"messages": [WithTools().bind_tools([look]).invoke(state["messages"])]}

    calls(chain(saver, ask=ask, talk=talk), LINES[:2])
    bars = Meter().add_steps(read_file(path))
    assert called_tools(bars, "") == set()
    assert called_tools(bars, bars[-2].subgraph) == {"look"}


@pytest.mark.parametrize(
    ("make", "node", "middleware"),
    [
        (deep, "model", "SummarizationMiddleware"),
        (langmem, "condense", None),
        (clearing, "model", "ContextEditingMiddleware"),
    ],
)
def test_other_libraries(saver, calls, path, make, node, middleware):
    graph, lines = make(saver)
    found = calls(graph, ["tools 1 1"] if make is clearing else lines)
    assert {(cut.node, cut.middleware) for cut in breaks_in(path)} == {(node, middleware)}
    assert (found[-1]["tokens"]["added"] > 0) == (make is not clearing)


def test_a_router_and_a_subagent_in_between_break_nothing(saver, calls):
    def route(state):
        Model().invoke([SystemMessage("Pick a desk."), state["messages"][-1]])
        return {}

    def look(n: int) -> str:
        """Ask a subagent."""
        return agent(None).invoke({"messages": [("user", f"tools 1 {n}")]})["messages"][-1].text

    graph = chain(saver, route=route, desk=agent(None, tools=[look]))
    assert set(breakers(calls(graph, ["tools 2", "tools 1", "Bye."]))) == {None}
    others = calls(None, [], "other")
    assert len(others) > 9
    assert set(breakers(others)) == {None}


def test_a_trimmer_inside_a_subgraph_is_laid_to_the_subgraphs_node(saver, calls, path):
    found = calls(chain(saver, desk=agent(None, keep_three)))
    assert breakers(found) == [None, None, "desk", "desk", "desk"]
    assert all(cut.is_inside_subgraph for cut in breaks_in(path))


def test_where_only_a_turns_end_is_stored_the_breaker_is_unknown(saver, calls):
    found = calls(agent(saver, keep_three), durability="exit")
    assert breakers(found) == [None, None, "unknown", "unknown", "unknown"]


def test_an_edit_by_hand_is_named(saver, calls):
    graph = agent(saver)
    calls(graph, LINES[:2])
    first = graph.get_state(on()).values["messages"][0]
    graph.update_state(on(), {"messages": [HumanMessage("Redacted.", id=first.id)]})
    assert breakers(calls(graph, LINES[2:4])) == [None, None, "update_state", None]


def test_a_fork_is_compared_with_its_own_branch(saver, calls, path):
    graph = agent(saver)
    calls(graph, LINES[:1])
    fork = graph.get_state(on()).config
    calls(graph, LINES[1:3])
    graph.invoke({"messages": [("user", "Again.")]}, fork | {"callbacks": [CallRecorder(path)]})
    found = calls(None, [])
    assert breakers(found) == [None] * 4
    assert found[3]["repeated_tokens"] == total(found[0])


@pytest.mark.parametrize(
    ("details", "cache_read"),
    [
        (None, None),
        ({}, None),
        ({"cache_read": 0}, 0),
        ({"cache_creation": 5, "cache_read": 768}, 768),
        ({"flex": 132, "flex_cache_read": 768}, 768),
    ],
)
def test_the_providers_cache_reads(saver, calls, details, cache_read):
    (call,) = calls(agent(saver, model=WithTools(details=details)), ["Hello."])
    assert call["cache_read"] == cache_read


def test_without_a_record_a_bar_has_the_stored_messages_and_no_verdict(saver, path):
    play(agent(saver, keep_three), LINES)
    steps = {step.checkpoint: step for step in read_file(path)}
    bars = Meter().add_steps(steps.values())
    assert len(bars) == len(LINES)
    for bar in bars:
        step = steps[bar.place.checkpoint]
        assert (bar.is_recorded, bar.broken, bar.reuse.shared) == (False, None, 0)
        assert (call_of(bar, step).sent, bar.total) == (step.before, count_tokens(step.before))


def test_a_calls_contents(saver, calls, path):
    idle = StructuredTool.from_function(look, name="idle", description="Never used. " * 20)
    calls(agent(saver, keep_three, tools=[look, idle]), ["word " * 50, "tools 1", *LINES])
    steps = read_file(path)
    bars = Meter().add_steps(steps)
    call = call_of(bars[0], next(step for step in steps if step.calls))
    tools = defined_tools(call, called_tools(bars, ""))
    assert [(t.name, t.kind) for t in tools] == [("idle", "never_called"), ("look", "called")]
    assert sum(tool.tokens for tool in tools) == bars[0].parts.tools


@pytest.mark.parametrize("seed", range(12))
def test_any_chain_agrees_with_a_plain_comparison_of_its_requests(saver, calls, path, seed):
    choices = random.Random(seed)
    middleware = choices.sample(
        [
            Hooks(),
            TrimMiddleware(tokens=90, keep_tokens=40),
            RecallMiddleware(messages=4),
            ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)]),
            SummarizationMiddleware(
                FakeListChatModel(responses=[SUMMARY]),
                trigger=("messages", 9),
                keep=("messages", 4),
            ),
        ],
        2,
    )
    calls(agent(saver, *middleware), choices.choices([*LINES, "tools 1", "tools 2 1"], k=8))
    steps = read_file(path)
    bars = Meter().add_steps(steps)
    answers = [bar for bar in bars if bar.purpose == "reply"]
    requests = [call.sent for step in steps for call in step.all_calls if call.purpose == "reply"]
    for bar, sent, previous in zip(answers[1:], requests[1:], requests, strict=False):
        same = 0
        while sent[same:] and previous[same:] and on_wire(sent[same]) == on_wire(previous[same]):
            same += 1
        assert bar.total == bar.parts.tools + count_tokens(sent)
        assert bar.reuse.shared == bar.parts.tools + count_tokens(sent[:same])
        assert sum(bar.repeated) == bar.reuse.shared
        results = [message for message in sent[:same] if message.role == "tool"]
        assert bar.repeated.tool_results == count_tokens(results)
        assert (bar.broken and bar.broken.position) == (same if previous[same:] else None)

    # A column goes on from a copy of its meter after each turn.
    meter, resumed = Meter(), []
    for step in steps:
        meter = meter.copy()
        resumed += meter.add_step(step)
    assert resumed == bars
