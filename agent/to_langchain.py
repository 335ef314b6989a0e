"""The inverse of `to_message`: a `Message` as LangChain's message again."""

import json
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from .middleware.values import Message


def to_langchain(message: Message) -> AnyMessage:
    """Return a message that `to_message` reads back the same. An attachment stays a placeholder."""
    text, id_, name = message.text, message.id, message.name
    match message.role:
        case "assistant":
            return _to_reply(message)
        case "tool":
            return ToolMessage(text, id=id_, name=name, tool_call_id=message.tool_call_id or "")
        case "system":
            return SystemMessage(text, id=id_, name=name)
        case _:
            origin = {"lc_source": message.summary} if message.summary else {}
            return HumanMessage(text, id=id_, name=name, additional_kwargs=origin)


def _to_reply(message: Message) -> AIMessage:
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
    content: Any = message.text
    if message.thinking:
        # An empty thinking block keeps the signature.
        content = [{"type": "thinking", "thinking": "", "signature": message.thinking.signature}]
        if message.text:
            content.append({"type": "text", "text": message.text})
    return AIMessage(
        content, id=message.id, name=message.name, tool_calls=valid, invalid_tool_calls=invalid
    )
