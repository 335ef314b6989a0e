import asyncio
import sqlite3
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, before_model, wrap_model_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command, interrupt

from tests.workspace.turns.chat import KEY
from threadglass.agent import CallRecorder, OfflineChatModel, check_memory

LINES = ["My order is AB-1042.", "Thanks.", "Good day."]
ORDER = {"ask": "What is my order?", "expect": ["AB-1042"]}
MODEL = OfflineChatModel()


@pytest.fixture(autouse=True)
def not_in_local_mode(monkeypatch):
    monkeypatch.delenv("THREADGLASS_LOCAL")


def graph_of(node):
    return StateGraph(MessagesState).add_node("talk", node).add_edge(START, "talk")


def drop_old(state, runtime):
    return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-3]]}


async def drop_old_async(state, runtime):
    await asyncio.sleep(0)
    return drop_old(state, runtime)


@pytest.mark.parametrize("hook", [drop_old, drop_old_async])
def test_a_loss_names_its_step(hook):
    check_memory(create_agent(MODEL), LINES, [ORDER])
    said = rf"“AB-1042” was lost in turn 3 at {hook.__name__}.before_model \(trimmed\)"
    with pytest.raises(AssertionError, match=said):
        check_memory(create_agent(MODEL, middleware=[before_model(hook)]), LINES, [ORDER])


def test_it_runs_inside_an_async_test():
    async def talk(state):
        return {"messages": [await MODEL.ainvoke(state["messages"][-1:])]}

    async def test():
        check_memory(graph_of(talk), LINES, [ORDER])

    with pytest.raises(AssertionError, match=r"turn 2 at talk \(request_edited\)"):
        asyncio.run(test())


def test_an_entrypoint():
    def remembering(count):
        @entrypoint()
        def chat(text: str, previous=None):
            said = [*(previous or []), text]
            reply = MODEL.invoke([("user", line) for line in said[-count:]])
            return entrypoint.final(value=reply.text, save=said)

        return chat

    check_memory(remembering(9), LINES, [ORDER])
    with pytest.raises(AssertionError, match="was lost in turn 3 at chat"):
        check_memory(remembering(2), LINES, [ORDER])


def test_a_chat_that_waits_in_an_interrupt_between_its_lines():
    def chat(count):
        builder = graph_of(lambda state: {"messages": [MODEL.invoke(state["messages"][-count:])]})
        builder.add_node("listen", lambda state: {"messages": [("user", interrupt("Next?"))]})
        return builder.add_edge("talk", "listen").add_edge("listen", "talk")

    check_memory(chat(9), LINES, [ORDER])
    with pytest.raises(AssertionError, match="at talk"):
        check_memory(chat(5), LINES, [ORDER])


def test_an_earlier_call_is_no_evidence_for_an_answer_that_had_none():
    @before_model(can_jump_to=["end"])
    def canned(state, runtime):
        if state["messages"][-1].text.endswith("?"):
            return {"messages": [AIMessage("It is AB-1042.")], "jump_to": "end"}
        return None

    with pytest.raises(AssertionError, match="It is unknown whether “AB-1042” was sent"):
        check_memory(create_agent(MODEL, middleware=[canned]), LINES, [ORDER])


def test_a_router_that_had_the_fact_does_not_pass_for_the_answer():
    def talk(state):
        reply = MODEL.invoke(state["messages"][-1:])
        MODEL.invoke([*state["messages"], ("user", "What is my order?")])
        return {"messages": [reply]}

    with pytest.raises(AssertionError, match="was lost"):
        check_memory(graph_of(talk), LINES, [ORDER])


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_a_call_that_failed_answered_nothing():
    down = Scripted(messages=(1 / 0 for _ in range(9)))
    with pytest.raises(AssertionError, match="It is unknown"):
        check_memory(
            create_agent(down, middleware=[ModelRetryMiddleware(max_retries=0)]), LINES, [ORDER]
        )


def test_a_fallback_that_is_sent_less_loses_the_fact_at_once():
    @wrap_model_call
    def fall_back(request, handler):
        try:
            return handler(request.override(model=Scripted(messages=(1 / 0 for _ in "."))))
        except ZeroDivisionError:
            return handler(request.override(messages=request.messages[-1:]))

    with pytest.raises(AssertionError, match="was lost in turn 2 at model"):
        check_memory(create_agent(MODEL, middleware=[fall_back]), LINES, [ORDER])


def test_a_subagent_that_answers_through_a_tool_is_the_one_judged():
    @tool(return_direct=True)
    def ask() -> str:
        """Ask the expert."""
        return create_agent(MODEL).invoke({"messages": ORDER["ask"]})["messages"][-1].text

    calls = (
        AIMessage("", tool_calls=[{"name": "ask", "args": {}, "id": f"c{n}"}]) for n in range(9)
    )
    with pytest.raises(AssertionError, match="was lost in turn 4 at tools"):
        check_memory(create_agent(Scripted(messages=calls), [ask]), LINES, [ORDER])


class Drafting(MessagesState):
    draft: str


@pytest.mark.parametrize(
    "show",
    [
        lambda state: {"messages": [("ai", state["draft"])]},
        lambda state: {"messages": [HumanMessage(state["draft"], name="worker")]},
        lambda state: Command(goto="write", update={"messages": interrupt(state["draft"])}),
    ],
    ids=["a later node", "a worker's note", "an interrupt"],
)
def test_a_reply_that_reaches_the_user_through_a_field(show):
    def chat(count):
        def write(state):
            return {"draft": MODEL.invoke(state["messages"][-count:]).text}

        def grade(state):
            Scripted(messages=iter(["fine"])).invoke(state["messages"] if count == 1 else "Well?")

        steps = [("write", write), ("grade", grade), ("show", show)]
        return StateGraph(Drafting).add_sequence(steps).add_edge(START, "write")

    check_memory(chat(99), LINES, [ORDER])
    with pytest.raises(AssertionError, match=r"was lost in turn \d at write"):
        check_memory(chat(1), LINES, [ORDER])


def test_an_error_that_is_no_exception():
    class Misconfigured(BaseException):
        pass

    def talk(state):
        raise Misconfigured("no user")

    with pytest.raises(RuntimeError, match="Misconfigured: no user"):
        check_memory(graph_of(talk), LINES, [ORDER])


def test_a_probe_that_gives_itself_away_is_warned_of():
    with pytest.warns(UserWarning, match="holds all that it expects"):
        check_memory(create_agent(MODEL), [], [{"ask": "Is it AB-1042?", "expect": ["AB-1042"]}])


def test_a_history_that_the_provider_keeps_counts_as_sent(providers):
    url = f"http://127.0.0.1:{providers.server_port}/v1"
    model = ChatOpenAI(api_key=KEY, base_url=url, use_previous_response_id=True)
    check_memory(create_agent(model), LINES, [ORDER])
    assert "AB-1042" not in str(providers.bodies[-1])


def noting(store=None):
    def talk(state, runtime):
        notes = store or runtime.store
        known = [("system", item.value["text"]) for item in notes.search(("notes",))]
        notes.put(("notes",), "last", {"text": state["messages"][-1].text})
        notes.delete(("notes",), "old")
        return {"messages": [MODEL.invoke([*known, state["messages"][-1]])]}

    return graph_of(talk)


def test_the_users_database_is_read_and_left_as_it_was(tmp_path):
    path = tmp_path / "agent.db"
    connection = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    store, saver = SqliteStore(connection), SqliteSaver(connection)
    store.setup()
    saver.setup()
    store.put(("notes",), "old", {"text": "My order is AB-1042."})
    graph = noting().compile(saver, store=store).with_config(callbacks=[CallRecorder(str(path))])
    before = list(connection.iterdump())

    check_memory(graph, [], [ORDER, ORDER])
    check_memory(graph, LINES[:1], [ORDER])
    assert list(connection.iterdump()) == before


@pytest.mark.parametrize("is_used_directly", [False, True])
def test_a_store_in_memory_is_put_back_after_each_probe_and_test(is_used_directly):
    store = InMemoryStore()
    store.put(("notes",), "old", {"text": "Be brief."})
    graph = noting(store if is_used_directly else None).compile(store=store)

    check_memory(graph, LINES[:1], [ORDER, ORDER])
    assert [item.value for item in store.search(())] == [{"text": "Be brief."}]
    with pytest.raises(AssertionError, match="never stored it"):
        check_memory(graph, [], [ORDER])


def test_the_context_is_passed_and_no_public_limit_holds(monkeypatch):
    def talk(state, runtime):
        return {"messages": [MODEL.invoke([("system", runtime.context["order"]), ("user", "Hi.")])]}

    monkeypatch.setenv("THREADGLASS_MAX_TURNS", "1")
    check_memory(graph_of(talk), ["word " * 9_000, "Hi."], [ORDER], context={"order": "AB-1042"})


def test_a_failure_is_not_taken_for_forgetting():
    with pytest.raises(RuntimeError, match=r"test_in_pytest.py, line \d+: ZeroDivisionError"):
        check_memory(graph_of(lambda state: 1 / 0), LINES, [ORDER])
    released = threading.Event()
    with pytest.raises(RuntimeError, match=r"did not end within 0\.5 s"):
        check_memory(graph_of(lambda state: released.wait()), LINES, [ORDER], timeout=0.5)
    released.set()


@pytest.mark.parametrize(
    ("lines", "probes", "said"),
    [
        (LINES, [], "There is no probe"),
        (LINES, ORDER, "A probe needs"),
        (LINES, [{"ask": "Hm?", "expect": []}], "A probe needs"),
        (LINES[0], [ORDER], "a list of texts"),
        ([("user", "Hi.")], [ORDER], "a list of texts"),
    ],
)
def test_arguments_that_are_no_test(lines, probes, said):
    with pytest.raises(ValueError, match=said):
        check_memory(create_agent(MODEL), lines, probes)
