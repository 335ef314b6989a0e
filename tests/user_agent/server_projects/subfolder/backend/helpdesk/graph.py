import os

from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph


class Letters(Embeddings):
    def embed_query(self, text):
        return [float(text.count("y")), float(text.count("z"))]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def answer(state, runtime):
    text = state["messages"][-1].text
    found = runtime.store.search(("tickets",), query=text, filter={"open": True})
    runtime.store.put(("tickets",), text, {"title": text, "open": text != "yz"})
    return {"messages": [AIMessage(f"{os.getenv('SHOP_OWNER')} {[item.key for item in found]}")]}


embeddings = Letters()
graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
