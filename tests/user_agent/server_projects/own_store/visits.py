from contextlib import asynccontextmanager

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore


@asynccontextmanager
async def open_store():
    store = InMemoryStore()
    store.put(("visits",), "count", {"count": 40})
    yield store


def answer(state, runtime):
    count = runtime.store.get(("visits",), "count").value["count"] + 1
    runtime.store.put(("visits",), "count", {"count": count})
    return {"messages": [AIMessage(f"visit {count}")]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
