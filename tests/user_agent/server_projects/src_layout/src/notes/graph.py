"""Keeps each statement, and answers a question with the two nearest."""

import os

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

INDEXED = {"secret": False, "tagged": ["tag"]}


async def answer(state, runtime):
    text, place = state["messages"][-1].text, (runtime.server_info.graph_id,)
    if text.endswith("?"):
        found = await runtime.store.asearch(place, query=text, limit=2)
        reply = ", ".join(f"{item.key} {item.score:.1f}" for item in found)
    else:
        index = INDEXED.get(text.split()[0])
        await runtime.store.aput(place, text, {"text": text, "tag": "town"}, index=index)
        reply = os.environ["SHOP_NAME"]
    return {"messages": [AIMessage(reply)]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
