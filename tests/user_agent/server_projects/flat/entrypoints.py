from __future__ import annotations

from langchain_core.messages import BaseMessage
from langgraph.func import entrypoint, task
from langgraph.graph import add_messages
from parts import Echo
from typing_extensions import TypedDict


@task
def call_model(messages):
    return Echo().invoke(messages)


@entrypoint()
def of_text(text: str) -> str:
    return call_model(text).result().text.upper()


@entrypoint()
def of_messages(messages: list[BaseMessage], *, previous=None):
    messages = add_messages(previous or [], messages)
    reply = call_model(messages).result()
    return entrypoint.final(value=reply, save=add_messages(messages, reply))


@entrypoint()
async def of_dict(inputs: dict):
    said = inputs["messages"][-1]["content"]
    return {"messages": [{"role": "assistant", "content": f"{said}?"}]}


class Order(TypedDict):
    item: str


@entrypoint()
def of_typed_dict(order: Order):
    return {"receipt": f"1 x {order['item']}", "total": 5}


@entrypoint()
def counting(inputs, *, previous=None):
    count = (previous or 0) + 1
    return entrypoint.final(value=f"{count}. {inputs.get('topic', '')}", save=count)
