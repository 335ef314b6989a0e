"""An agent's file with a window, a memory in the Store, a pause, and ways to go wrong."""

AGENTS = '''
import asyncio
import threading

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from threadglass.agent import OfflineChatModel

WINDOW = 3


@wrap_model_call
def window(request, handler):
    print("a hook talks")
    return handler(request.override(messages=request.messages[-WINDOW:]))


agent = create_agent(OfflineChatModel(), middleware=[window])


def graph_of(node, loops=False):
    builder = StateGraph(MessagesState).add_node("talk", node).add_edge(START, "talk")
    return builder.add_edge("talk", "talk") if loops else builder


def keep_last_line(state, runtime):
    """Send the model only the user's previous line, from any thread."""
    place = ("lines", runtime.context["user_id"])
    earlier = runtime.store.get(place, "last")
    runtime.store.put(place, "last", {"text": state["messages"][-1].text})
    prompt = [("system", earlier.value["text"])] if earlier else []
    return {"messages": [OfflineChatModel().invoke([*prompt, state["messages"][-1]])]}


def ask_for_order(state):
    said = []
    if len(state["messages"]) == 1:
        said.append(("user", f"My order is {interrupt('Which order?')}."))
    return {"messages": [*said, OfflineChatModel().invoke([*state["messages"], *said])]}


def fail(state):
    raise KeyError("no such customer")


async def block_the_loop(state):
    threading.Event().wait()


def hanging_factory(config):
    threading.Event().wait()


storing = graph_of(keep_last_line)
asking = graph_of(ask_for_order)
failing = graph_of(fail)
looping = graph_of(lambda state: {}, loops=True)
hanging = graph_of(lambda state: threading.Event().wait())
blocking = graph_of(block_the_loop)
'''
