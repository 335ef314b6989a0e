"""What `recall` and `pin` have in common: they choose from what they are handed, and no more."""

import asyncio
import threading

import pytest
from langchain.agents.middleware import (
    ModelRetryMiddleware,
    PIIMiddleware,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.middleware.agents import (
    FILLER,
    PICTURE,
    THREAD,
    Chat,
    Listener,
    is_added,
    text,
    tool_round,
    turns,
)
from threadglass_middleware import PinFactsMiddleware, RecallMiddleware, count_tokens

EMAIL, PASSWORD = "anna@example.com", "My password is hunter2."
LATER = FILLER[:25]


@pytest.fixture(params=["recall:tokens", "recall:messages", "pin"])
def memory(request):
    return {
        "recall:tokens": RecallMiddleware(tokens=300),
        "recall:messages": RecallMiddleware(messages=4),
        "pin": PinFactsMiddleware(tokens=50),
    }[request.param]


@before_model
def guard(state, runtime):
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"] if "hunter2" in m.text]}


@before_model
def idle(state, runtime):
    return None


@wrap_model_call
def redact(request, handler):
    edits = ((m, m.text.replace(EMAIL, "[REDACTED]")) for m in request.messages)
    return handler(
        request.override(messages=[m.model_copy(update={"content": t}) for m, t in edits])
    )


def covers_old_messages(redactor):
    """In LangChain 1.3, `PIIMiddleware` looks only at the newest message."""
    return EMAIL not in Chat(redactor).say([*turns(EMAIL), HumanMessage("Go on.")])


def test_an_old_fact_is_sent_though_its_message_is_not(memory):
    chat = Chat(memory)
    assert "hunter2" in chat.say(PASSWORD, *LATER, "What is my password?")
    assert all(is_added(message) for message in chat.model.calls[-1] if "hunter2" in message.text)
    assert "hunter2" not in chat.say(*LATER, "What is my password?", thread="boris")


@pytest.mark.parametrize("how", ["delete", "clear", "edit", "guard", "delete_thread"])
def test_what_was_removed_is_never_sent_again(memory, how):
    chat = Chat(memory, saver=(saver := InMemorySaver()))
    assert "hunter2" in chat.say(PASSWORD, *LATER, "What is my password?")
    first = chat.stored()[0].id
    if how == "guard":
        chat = Chat(guard, memory, saver=saver)
    elif how == "delete_thread":
        saver.delete_thread("anna")
    else:
        update = {
            "delete": RemoveMessage(id=first),
            "clear": RemoveMessage(id=REMOVE_ALL_MESSAGES),
            "edit": HumanMessage("My password is private.", id=first),
        }[how]
        chat.agent.update_state(THREAD, {"messages": [update]})
    assert "hunter2" not in chat.say("What is my password?")


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("redactor", [PIIMiddleware("email"), redact])
def test_a_redactor_that_is_added_later_covers_the_old_messages(memory, redactor, is_first):
    said = [f"My email is {EMAIL}.", *LATER, "What is my email?"]
    saver = InMemorySaver()
    assert EMAIL in Chat(memory, saver=saver).say(*said)
    chain = [redactor, memory] if is_first else [memory, redactor]
    sent = Chat(*chain, saver=saver).say("What is my email?")
    assert (EMAIL not in sent) == covers_old_messages(redactor)


def test_other_hooks_a_retry_and_a_parent_graph_change_nothing(memory):
    said = [PASSWORD, *LATER, "What is my password?"]
    expected = Chat(memory).say(*said)
    assert Chat(idle, memory).say(*said) == expected

    retrying = Chat(ModelRetryMiddleware(initial_delay=0), memory)
    retrying.model.replies = [ConnectionError()]
    assert retrying.say(*said) == expected

    inner = Chat(memory, saver=True)
    builder = StateGraph(MessagesState).add_node("inner", inner.agent.copy({"checkpointer": None}))
    inner.agent = builder.add_edge(START, "inner").compile(InMemorySaver())
    assert inner.say(*said) == expected
    assert len(inner.stored()) == 2 * len(said)


def test_a_fork_has_its_own_past_and_not_the_other_branch(memory):
    chat = Chat(memory)
    chat.say("My dog is Rex.", *LATER)
    fork = chat.agent.get_state(THREAD).config["configurable"]["checkpoint_id"]
    assert "Tom" in chat.say("My cat is Tom.", *LATER, "Who are my dog and my cat?")
    sent = chat.say("Who are my dog and my cat?", checkpoint_id=fork)
    assert ("Rex" in sent, "Tom" in sent) == (True, False)


def test_the_newest_checkpoint_is_enough(memory):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        Chat(memory, saver=saver).say(PASSWORD, *LATER)
        newest = "SELECT max(checkpoint_id) FROM checkpoints"
        saver.conn.execute(f"DELETE FROM checkpoints WHERE checkpoint_id < ({newest})")
        assert "hunter2" in Chat(memory, saver=saver).say("What is my password?")


def test_the_state_and_the_streams_are_as_without_it(memory):
    def seen(*middleware):
        chat, events = Chat(*middleware), []
        for at, line in enumerate([PASSWORD, *LATER, "What is my password?"]):
            chat.model.replies = [AIMessage("Noted.", id=f"reply{at}")]
            said = {"messages": [HumanMessage(line, id=f"line{at}")]}
            modes = ["values", "updates", "messages"]
            for mode, event in chat.agent.stream(said, THREAD, stream_mode=modes):
                events.append(event[0] if mode == "messages" else event)
        return events, [state.values for state in chat.agent.get_state_history(THREAD)]

    assert seen(memory) == seen()


def test_a_blocking_redactor_does_not_trip_over_a_tools_data(memory):
    chat = Chat(memory, PIIMiddleware("email", strategy="block"))
    history = [HumanMessage("Find my courier."), *tool_round({"email": EMAIL}), AIMessage("Done.")]
    assert EMAIL in chat.say([*history, HumanMessage("Go on.")], *LATER, "My courier's email?")


def test_shorten_gives_a_plain_graph_the_same_request(memory):
    said = [PASSWORD, *LATER, "What is my password?"]
    model = Listener()

    def answer(state):
        prompt = [("system", "Be brief."), *state["messages"]]
        return {"messages": [model.invoke(memory.shorten(prompt))]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    graph = graph.compile(InMemorySaver())
    for line in said:
        graph.invoke({"messages": [{"role": "user", "content": line}]}, THREAD)
    assert text(model.calls[-1]) == Chat(memory, system_prompt="Be brief.").say(*said)
    assert memory.shorten([]) == []


def test_an_async_call_does_its_work_off_the_event_loop(memory, monkeypatch):
    threads, select = set(), memory.select

    def noting(messages):
        threads.add(threading.current_thread())
        return select(messages)

    monkeypatch.setattr(memory, "select", noting)
    chat = Chat(memory)
    said = {"messages": [*turns(PASSWORD, *LATER), HumanMessage("What is my password?")]}
    asyncio.run(chat.agent.ainvoke(said, THREAD))
    assert "hunter2" in text(chat.model.calls[-1])
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("rounds", [0, 4])
def test_the_reply_that_is_being_answered_is_whole(memory, rounds):
    offer = AIMessage("Three flights:\n1. LH100 at 8:00\n2. LH200 at 12:00\n3. LH300 at 19:00")
    work = [message for n in range(rounds) for message in tool_round("row " * 300, page=n)]
    history = [*turns(*LATER), HumanMessage("Find flights."), *work, offer]
    assert memory.shorten([*history, HumanMessage("The second one.")])[-2:][0] == offer


def test_the_newest_picture_is_still_sent(memory):
    older = PICTURE | {"base64": "old+"}
    history = turns([older], [{"type": "text", "text": "My receipt."}, PICTURE], *LATER)
    sent = memory.shorten([*history, HumanMessage("What is the total on the receipt?")])
    blocks = [block for m in sent if isinstance(m.content, list) for block in m.content]
    assert (PICTURE in blocks, older in blocks) == (True, False)


def test_a_later_instruction_stays_and_one_for_each_turn_does_not_pile_up(memory):
    told = [*turns("Hi."), SystemMessage("Answer in French."), *turns(*LATER)]
    assert memory.shorten([*told, HumanMessage("Go on.")])[0] == told[2]
    each = [m for n in range(600) for m in (SystemMessage(f"It is minute {n}."), *turns("Go on."))]
    assert count_tokens(memory.shorten(each[:-1])) < 1300


def thinking(signature):
    block = {"type": "thinking", "thinking": "Hm.", "signature": signature}
    return AIMessage([block, {"type": "text", "text": "Noted."}])


def test_thinking_is_dropped_once_the_tools_have_changed(memory):
    def one():
        """One."""

    def two():
        """Two."""

    @wrap_model_call
    def choose_tools(request, handler):
        tools = request.tools if request.messages[-1].text == "More." else request.tools[:1]
        return handler(request.override(tools=tools))

    for line, is_sent in [("Go on.", True), ("More.", False)]:
        chat = Chat(choose_tools, memory, tools=[one, two])
        chat.model.replies = [thinking("first")]
        chat.say("Hello.", line)
        assert ("first" in str(chat.model.calls[-1][1].content)) == is_sent


def test_shorten_drops_the_thinking_that_follows_a_change(memory):
    last = [HumanMessage("Hello."), thinking("last"), HumanMessage("Go on.")]
    assert memory.shorten(last) == last
    assert "signature" not in str(memory.shorten([*turns(*LATER), *last]))
