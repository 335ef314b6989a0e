from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph


def answer(state, runtime):
    text = state["messages"][-1].text
    found = runtime.store.search(("lines",), query=text)
    runtime.store.put(("lines",), text, {"text": text})
    return {"messages": [AIMessage(str([item.key for item in found]))]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
