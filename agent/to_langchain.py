"""A `Message` as LangChain's again, with what `to_message` kept of it."""

import json

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from .middleware.messages import to_content
from .middleware.values import Message


def to_langchain(message: Message) -> AnyMessage:
    text, id_, name = message.text, message.id, message.name
    match message.role:
        case "assistant":
            return _reply(message)
        case "tool":
            return ToolMessage(text, id=id_, name=name, tool_call_id=message.tool_call_id or "")
        case "system":
            return SystemMessage(text, id=id_, name=name)
        case _:
            origin = {"lc_source": message.summary} if message.summary else {}
            return HumanMessage(text, id=id_, name=name, additional_kwargs=origin)


def _reply(message: Message) -> AIMessage:
    valid, invalid = [], []
    for call in message.tool_calls:
        try:
            arguments = json.loads(call.arguments)
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            valid.append(tool_call(name=call.name, args=arguments, id=call.id))
        else:
            invalid.append(invalid_tool_call(name=call.name, args=call.arguments, id=call.id))
    return AIMessage(
        to_content(message),
        id=message.id,
        name=message.name,
        tool_calls=valid,
        invalid_tool_calls=invalid,
    )
