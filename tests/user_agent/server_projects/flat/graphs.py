import operator
import os
from dataclasses import dataclass
from typing import Annotated

from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from parts import Echo, replying, saying
from pydantic import BaseModel
from typing_extensions import TypedDict

builder = replying(lambda state, runtime: Echo().invoke(state["messages"]).text)
compiled = builder.compile()
agent = create_agent(Echo(), system_prompt="Hi")
server_info = replying(lambda state, runtime: str(runtime.server_info))
variables = saying(f"{os.environ['SHOP_SIGN']} {os.environ['SHOP_NAME']} {os.getenv('SHOP_UNSET')}")


@dataclass
class Customer:
    tier: str
    currency: str = "EUR"


class Tier(TypedDict):
    tier: str


with_context = replying(lambda state, runtime: str(runtime.context), context_schema=Customer)
typed_context = replying(lambda state, runtime: str(runtime.context), context_schema=Tier)


class Question(BaseModel):
    question: str
    limit: int = 3


class Answer(TypedDict):
    answer: str


class Research(TypedDict):
    question: str
    asked: Annotated[list[str], operator.add]
    draft: str
    answer: str


def write_draft(state):
    return {"draft": state["question"].upper(), "asked": [state["question"]]}


def write_answer(state: Research):
    return {"answer": f"{state['draft']} after {state['asked'][:-1]}", "draft": "used"}


question = StateGraph(Research, input_schema=Question, output_schema=Answer)
question.add_sequence([write_draft, write_answer]).add_edge(START, "write_draft")


class Chat(MessagesState):
    question: str


def chat(state: Chat):
    asked = {"role": "user", "content": state["question"]}
    return {"messages": [asked, Echo().invoke([*state["messages"], asked])]}


question_and_chat = StateGraph(Chat, input_schema=Question).add_node(chat).add_edge(START, "chat")


class Dicts(TypedDict):
    messages: Annotated[list[dict], operator.add]


def shout(state):
    return {"messages": [{"role": "assistant", "content": state["messages"][-1]["content"] + "!"}]}


plain_dicts = StateGraph(Dicts).add_node(shout).add_edge(START, "shout")


def keep_and_list(state, runtime):
    runtime.store.put(("lines", "anna2"), "other", {})
    runtime.store.put(("lines", "anna"), state["messages"][-1].text, {})
    return " ".join(item.key for item in runtime.store.search(("lines", "anna"), limit=2))


oldest_first = replying(keep_and_list)
