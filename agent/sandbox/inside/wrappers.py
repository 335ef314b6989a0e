"""The requests and handlers of hooks that wrap a call, and the column's model."""

from copy import copy
from typing import Any

from .core import EXPORTS, Property
from .messages import AIMessage, SystemMessage, ask_with_messages, shared_lists, text_of
from .middleware import Decorated, finished, name_of


class BaseChatModel:
    """The column's model, which takes the place of any model that the code names."""

    def invoke(self, input: Any, config: Any = None) -> Any:  # noqa: ARG002
        return ask_with_messages("model", [input] if isinstance(input, str) else list(input))[0]

    async def ainvoke(self, input: Any, config: Any = None) -> Any:
        return self.invoke(input, config)


class ModelRequest:
    system_prompt: Any = Property(lambda self: self.system_message and text_of(self.system_message))

    def __init__(self, messages: Any, system_message: Any, state: Any, runtime: Any) -> None:
        self.messages = messages
        self.system_message = system_message
        self.state = state
        self.runtime = runtime
        self.model = BaseChatModel()

    def _system(self) -> Any:
        """Return the system message to send. The hook may have assigned to `system_prompt`."""
        if isinstance(self.system_prompt, Property):
            return self.system_message
        return None if self.system_prompt is None else SystemMessage(self.system_prompt)

    def override(self, **changes: Any) -> "ModelRequest":
        for name in changes:
            if name not in ("messages", "system_message", "system_prompt"):
                raise NotImplementedError(f"override({name}=...) → override(messages=...)")
        system = changes.get("system_message", self._system())
        if "system_prompt" in changes:
            prompt = changes["system_prompt"]
            system = None if prompt is None else SystemMessage(prompt)
        messages = changes.get("messages", self.messages)
        return ModelRequest(messages, system, self.state, self.runtime)


class ModelResponse:
    def __init__(self, result: Any, structured_response: Any = None) -> None:
        self.result = result
        self.structured_response = structured_response


class ToolCallRequest:
    def __init__(self, tool_call: Any, state: Any, runtime: Any) -> None:
        self.tool_call = tool_call
        self.state = state
        self.runtime = runtime

    def override(self, *, tool_call: Any) -> "ToolCallRequest":
        request = copy(self)
        request.tool_call = tool_call
        return request


def call_model(request: ModelRequest) -> ModelResponse:
    if not isinstance(request, ModelRequest):
        raise TypeError("handler takes a request: handler(request.override(messages=...))")
    return ModelResponse(ask_with_messages("handler", request.messages, request._system()))


def call_tool(request: ToolCallRequest) -> Any:
    return ask_with_messages("handler", request.tool_call)[0]


def run_with(function: Any, request: Any, handler: Any, is_async: bool) -> Any:
    async def async_handler(request: Any) -> Any:
        return handler(request)

    return finished(function(request, async_handler if is_async else handler))


def run_model_wrapper(function: Any, is_async: bool, values: Any, state: Any, runtime: Any) -> Any:
    """Return the messages of the hook's response, or `None` if it returned something else."""
    messages = values["stored"]
    if "request" in values:  # An earlier wrapper has replaced the request's list.
        messages = values["request"]
        shared_lists.append(messages)
    system = values["system"][0] if values["system"] else None
    request = ModelRequest(messages, system, state, runtime)
    response = run_with(function, request, call_model, is_async)
    if isinstance(response, ModelResponse):
        return response.result
    return [response] if isinstance(response, AIMessage) else None


def run_tool_wrapper(function: Any, is_async: bool, values: Any, state: Any, runtime: Any) -> Any:
    request = ToolCallRequest(values["tool_call"], state, runtime)
    return [run_with(function, request, call_tool, is_async)]


def dynamic_prompt(func: Any = None) -> Any:
    def wrapper(request: ModelRequest, handler: Any) -> Any:
        prompt = finished(func(request))
        system = prompt if isinstance(prompt, SystemMessage) else SystemMessage(prompt)
        return handler(request.override(system_message=system))

    if func is None:
        return dynamic_prompt
    return Decorated("wrap_model_call", wrapper, name_of(func), None, None)


EXPORTS.update(
    BaseChatModel=BaseChatModel,
    ModelRequest=ModelRequest,
    ModelResponse=ModelResponse,
    ToolCallRequest=ToolCallRequest,
    dynamic_prompt=dynamic_prompt,
    _run_wrap_model_call=run_model_wrapper,
    _run_wrap_tool_call=run_tool_wrapper,
)
