"""The host's side of one call of a hook: what the hook is given, asks for and returns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage, ToolMessage
from langgraph.graph import add_messages
from pydantic_core import to_json

from .exchange import MAX_GROWTH_BYTES, Exchange, check_growth, refusing_bad_data
from .faults import Refused

MAX_MODEL_CALLS = 3

# Nested wrappers count their repeated calls together, or their limits would multiply.
_extra_calls: ContextVar[Iterator[int] | None] = ContextVar("extra_calls", default=None)


@contextmanager
def counting_calls() -> Iterator[None]:
    token = _extra_calls.set(_extra_calls.get() or count(1))
    try:
        yield
    finally:
        _extra_calls.reset(token)


def _count_extra_call() -> None:
    if next(_extra_calls.get() or count(MAX_MODEL_CALLS)) >= MAX_MODEL_CALLS:
        raise Refused(
            "Besides the first call of handler, it may call handler or the model {limit} times.",
            limit=MAX_MODEL_CALLS - 1,
        )


class HookCall:
    """`fields` are the state's other fields, each with its reducer's name or with nothing."""

    def __init__(
        self, state: Any, fields: Mapping[str, str], *shared: list[Any], **values: Any
    ) -> None:
        self._state = state
        self._fields = fields
        self._stored = state["messages"]
        self._has_called = False
        self.exchange = Exchange(self._stored, *shared)
        own = to_json({name: state[name] for name in fields if name in state}, fallback=str)
        self.data = self.exchange.write(stored=self._stored, fields=own.decode(), **values)

    def ask_model(self, model: BaseChatModel, text: str) -> str:
        """Answer the code's own call of the column's model."""
        _count_extra_call()
        with refusing_bad_data():
            (items,) = self.exchange.read(text)
            messages = self._sendable(items)
        check_growth(self._stored, messages)
        # With this source, the reply is not taken for the answer to the user.
        reply = model.invoke(messages, {"metadata": {"lc_source": "hook"}})
        return self.exchange.write(answer=[reply])

    def _sendable(self, items: Any) -> list[Any]:
        messages = self.exchange.messages(items)
        if any(isinstance(message, RemoveMessage) for message in messages):
            raise TypeError("a request cannot hold a RemoveMessage")
        return messages

    def _count_handler(self) -> None:
        if self._has_called:
            _count_extra_call()
        self._has_called = True


class NodeCall(HookCall):
    def to_update(self, can_jump_to: list[str], update: Any) -> dict[str, Any] | None:
        """Check what the hook returned, and return it with LangChain's messages."""
        if update is None:
            return None
        known = {"messages", "jump_to", *self._fields}
        # LangGraph ignores an unknown key. With no other key, it is most likely a slip.
        if not isinstance(update, dict) or (update and not update.keys() & known):
            raise Refused("A hook returns None, or {shape}.", shape='{"messages": [...]}')
        update = {name: value for name, value in update.items() if name in known}
        if update.get("jump_to") not in (None, *can_jump_to):
            raise Refused('To jump, give the decorator can_jump_to=["end"].')
        for name in update.keys() & self._fields.keys():
            self._check_field(name, update[name])
        if "messages" in update:
            update["messages"] = self.exchange.messages(update["messages"])
            # Try the reducer now. LangGraph would store a write that it refuses, and fail again.
            with refusing_bad_data():
                merged: Any = add_messages(self._stored, update["messages"])
                check_growth(self._stored, merged)
        return dict(update)

    def _check_field(self, name: str, value: Any) -> None:
        if self._fields[name] and name in self._state:
            with refusing_bad_data():
                value = self._state[name] + value
        if len(to_json(value, fallback=str)) > MAX_GROWTH_BYTES:
            raise Refused(
                "The field {name} may hold {limit} bytes.", name=name, limit=MAX_GROWTH_BYTES
            )


class ModelCall(HookCall):
    def __init__(self, request: ModelRequest[Any], fields: Mapping[str, str], handler: Any) -> None:
        self._request = request
        self._handler = handler
        self._replies: list[Any] = []
        self._system = [request.system_message] if request.system_message else []
        lists = (
            {} if request.messages is request.state["messages"] else {"request": request.messages}
        )
        super().__init__(request.state, fields, *lists.values(), system=self._system, **lists)

    def handler(self, text: str) -> str:
        self._count_handler()
        with refusing_bad_data():
            items, prompt = self.exchange.read(text)
            messages = self._sendable(items)
            system = self.exchange.messages([prompt] if prompt else [])
            if system and not isinstance(system[0], SystemMessage):
                raise TypeError("system_message must be a SystemMessage")
        check_growth([*self._system, *self._request.messages], [*system, *messages])
        request = self._request.override(
            messages=messages, system_message=system[0] if system else None
        )
        self._replies = list(self._handler(request).result)
        return self.exchange.write(answer=self._replies)

    def to_response(self, items: Any) -> ModelResponse[Any]:
        """Check what the hook returned, and return it as LangChain's response."""
        result = self.exchange.messages(items or [])
        if not any(isinstance(message, AIMessage) for message in result):
            raise Refused("A wrapper returns what handler returned, or an AIMessage.")
        check_growth(self._replies, result)
        with refusing_bad_data():
            add_messages(self._stored, result)
        return ModelResponse(result)


class ToolCall(HookCall):
    def __init__(self, request: ToolCallRequest, fields: Mapping[str, str], handler: Any) -> None:
        self._request = request
        self._handler = handler
        self._results: list[Any] = []
        # Tool calls run side by side, so each hook gets a list of its own.
        state = {**request.state, "messages": list(request.state["messages"])}
        super().__init__(state, fields, tool_call=request.tool_call)

    def handler(self, text: str) -> str:
        self._count_handler()
        with refusing_bad_data():
            (call,) = self.exchange.read(text)
            (call,) = AIMessage("", tool_calls=[call]).tool_calls
        if len(to_json(call)) > len(to_json(self._request.tool_call)) + MAX_GROWTH_BYTES:
            raise Refused("It returned too much data.")
        self._results = [self._handler(self._request.override(tool_call=call))]
        return self.exchange.write(answer=self._results)

    def to_response(self, items: Any) -> ToolMessage:
        match self.exchange.messages(items if items != [None] else []):
            case [ToolMessage() as result]:
                check_growth(self._results, [result])
                return result
        raise Refused("A wrapper of a tool returns what handler returned, or a ToolMessage.")
