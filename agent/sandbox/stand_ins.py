"""LangChain's names as a hook sees them. This file runs inside the sandbox, and is never imported.

So it keeps to Monty's Python: no `super`, no decorated methods, and no imports of ours.
`exchange.py` is the host's side, and describes the JSON that the two sides send.
"""

import json
from copy import copy, deepcopy
from itertools import chain
from random import getrandbits
from typing import Any

REMOVE_ALL_MESSAGES = "__remove_all__"
given: list[Any] = []
"""The host's messages. Each goes back to the host as its position in this list."""
known_to_host: list[Any] = []
"""The fields of each given message, as the host last saw them."""
shared_lists: list[Any] = []
"""The lists that LangChain shares with a hook, so that the hook's changes to them are kept."""
made_hooks: list[Any] = []


class UUID:
    def __init__(self, hex: str) -> None:
        self.hex = hex.replace("-", "")

    def __str__(self) -> str:
        digits = self.hex
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def uuid4() -> UUID:
    digits = f"{getrandbits(64):016x}{getrandbits(64):016x}"
    return UUID(f"{digits[:12]}4{digits[13:16]}8{digits[17:]}")


class UuidModule:
    def __init__(self) -> None:
        self.uuid4 = uuid4


class BaseMessage:
    type = ""
    own_fields: dict[str, Any] = {}

    def __init__(self, content: Any = None, **fields: Any) -> None:
        if content is None:
            raise ValueError("A message needs its content.")
        usual: Any = {"additional_kwargs": {}, "response_metadata": {}, "name": None, "id": None}
        self._fill({"content": content, **usual, **deepcopy(self.own_fields), **fields})
        self.id: str = self.id or f"lc_{uuid4()}"
        if self.type == "tool" and "tool_call_id" not in fields:
            raise KeyError("tool_call_id")

    def _fill(self, fields: dict[str, Any]) -> None:
        self._names = list(fields)
        for name, value in fields.items():
            setattr(self, name, value)
        refresh_text(self)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names} | {"type": self.type}

    def model_dump(self) -> dict[str, Any]:
        return deepcopy(self._fields())

    def model_copy(self, *, update: Any = None, deep: bool = False) -> Any:
        fields = self.model_dump() if deep else self._fields()
        return message_of(fields | (update or {}))

    def pretty_print(self) -> None:
        print(f" {self.type.title()} Message ".center(80, "=") + f"\n\n{self.text}")  # type: ignore[attr-defined]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseMessage) and self._compared() == other._compared()

    def _compared(self) -> dict[str, Any]:
        """Return the fields that equality uses. LangChain leaves out an id that it made up."""
        fields = self._fields()
        if self.id and self.id.startswith("lc_") and len(self.id) == 39:
            fields["id"] = None
        return fields

    def _shown(self) -> list[str]:
        """Return the fields that LangChain prints, each as `name=value`."""
        unset = {"type": self.type, "status": "success"}
        hidden = ("additional_kwargs", "response_metadata") if self.type == "tool" else ()
        return [
            f"{name}={value!r}"
            for name, value in self._fields().items()
            if value != unset.get(name) and name not in hidden
        ]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown())})"

    def __str__(self) -> str:
        return " ".join(self._shown())


class HumanMessage(BaseMessage):
    type = "human"


class SystemMessage(BaseMessage):
    type = "system"


class AIMessage(BaseMessage):
    type = "ai"
    own_fields = {"tool_calls": [], "invalid_tool_calls": [], "usage_metadata": None}


class ToolMessage(BaseMessage):
    type = "tool"
    own_fields = {"artifact": None, "status": "success"}


class RemoveMessage(BaseMessage):
    type = "remove"

    def __init__(self, id: str) -> None:
        self._fill({"content": "", "id": id})


def refresh_text(message: Any) -> None:
    """Set `text`, a property in LangChain. `source.py` adds a call after `m.content = ...`."""
    if isinstance(message, BaseMessage):
        content = message.content  # type: ignore[attr-defined]
        if isinstance(content, list):
            blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
            content = "".join([block["text"] for block in blocks if block.get("type") == "text"])
        message.text = content  # type: ignore[attr-defined]


# These have ids. Making one up would seed `random` now, and every run would get the same ids.
BLANKS = {
    "human": HumanMessage("", id="-"),
    "system": SystemMessage("", id="-"),
    "ai": AIMessage("", id="-"),
    "tool": ToolMessage("", id="-", tool_call_id=""),
    "remove": RemoveMessage(""),
}


def message_of(fields: dict[str, Any]) -> Any:
    message = copy(BLANKS[fields["type"]])
    message._fill(fields)
    return message


class Runtime:
    def __init__(self) -> None:
        # The rest of a runtime is loaded only for code that names a part of it.
        if "_fill_runtime" in _threadglass:  # type: ignore[name-defined]  # noqa: F821
            _threadglass["_fill_runtime"](self)  # type: ignore[name-defined]  # noqa: F821


class ModelRequest:
    def __init__(self, messages: Any, system_message: Any, state: Any, runtime: Any) -> None:
        self.messages = messages
        self.state = state
        self.runtime = runtime
        self.system_message = system_message
        self.system_prompt = system_message.text if system_message else None
        self._first_prompt = self.system_prompt

    def _system(self) -> Any:
        """Return the system message to send. The hook may have assigned to `system_prompt`."""
        if self.system_prompt == self._first_prompt:
            return self.system_message
        return None if self.system_prompt is None else SystemMessage(self.system_prompt)

    def override(self, **changes: Any) -> "ModelRequest":
        for name in changes:
            if name not in ("messages", "system_message", "system_prompt"):
                raise NotImplementedError(f"override({name}=...)")
        system = changes.get("system_message", self._system())
        request = ModelRequest(
            changes.get("messages", self.messages), system, self.state, self.runtime
        )
        request.system_prompt = changes.get("system_prompt", request.system_prompt)
        return request


class ModelResponse:
    def __init__(self, result: Any, structured_response: Any = None) -> None:
        self.result = result
        self.structured_response = structured_response


class Hook:
    """What a decorator such as `before_model` returns."""

    def __init__(self, kind: str, function: Any, name: Any, can_jump_to: Any) -> None:
        if isinstance(function, tuple):  # `hook_config` returned it.
            function, configured_jumps = function
            can_jump_to = can_jump_to or configured_jumps
        self.function = function
        self.described = {"kind": kind, "name": name, "can_jump_to": can_jump_to or []}
        made_hooks.append(self)


def decorator(kind: str) -> Any:
    """Return the stand-in for LangChain's decorator of that name, with or without brackets."""

    def decorate(
        func: Any = None, *, name: Any = None, can_jump_to: Any = None, **more: Any
    ) -> Any:
        if more:
            raise NotImplementedError(f"{kind}({next(iter(more))}=...)")
        if func is None:
            return lambda function: Hook(kind, function, name, can_jump_to)
        return Hook(kind, func, name, can_jump_to)

    return decorate


def hook_config(*, can_jump_to: Any = None) -> Any:
    return lambda function: (function, can_jump_to)


def lazily(items_for: Any, items: Any) -> Any:
    """Take the place of a generator expression, which Monty would compute all at once."""
    return chain.from_iterable(map(items_for, items))


def encode_message(value: Any) -> Any:
    """Encode a given message as its position, and a new message as its fields."""
    if not isinstance(value, BaseMessage):
        kind = type(value).__name__
        raise TypeError(f"Only messages and plain data can be returned, and this is a {kind}.")
    at = getattr(value, "_at", len(given))
    is_given = at < len(given) and given[at] is value
    return {"$message": at if is_given else value._fields()}


def write(value: Any) -> str:
    """Return the value as JSON for the host, with all that the code has changed in place."""
    edits = []
    for at, message in enumerate(given):
        fields = message._fields()
        if fields != known_to_host[at]:
            edits.append((at, fields))
            known_to_host[at] = deepcopy(fields)
    return json.dumps([value, edits, shared_lists], default=encode_message, ensure_ascii=False)


def read(text: str) -> Any:
    """Return the host's values by name, with a message in the place of each position."""
    values, new = json.loads(text)
    known_to_host.extend(json.loads(text)[1])  # Parsing again makes a copy of the fields.
    for fields in new:
        message = message_of(fields)
        message._at = len(given)
        given.append(message)
    return {
        name: [given[at] for at in value] if isinstance(value, list) else value
        for name, value in values.items()
    }


def ask_host(function: str, *arguments: Any) -> Any:
    """Pause until the host has run one of its functions, and return the answer."""
    text = _threadglass_host(function, write(arguments))  # type: ignore[name-defined]  # noqa: F821
    return read(text)["answer"]


def count_tokens_approximately(messages: Any, **options: Any) -> Any:
    return ask_host("count_tokens_approximately", list(messages), options)


def trim_messages(messages: Any, *, token_counter: Any, **options: Any) -> Any:
    by_count = token_counter is len
    if not by_count and token_counter not in (count_tokens_approximately, "approximate"):
        raise NotImplementedError("a token_counter other than len or count_tokens_approximately")
    for edge in ("start_on", "end_on"):
        kinds = options.get(edge)
        if kinds:
            if not isinstance(kinds, list | tuple):
                kinds = [kinds]
            # A class cannot leave the sandbox, so the host gets the name of its type.
            options[edge] = [getattr(kind, "type", kind) for kind in kinds]
    return ask_host("trim_messages", list(messages), by_count, options)


def handler(request: ModelRequest) -> ModelResponse:
    if not isinstance(request, ModelRequest):
        raise TypeError("handler takes a request: handler(request.override(messages=...))")
    return ModelResponse(ask_host("handler", request.messages, request._system()))


def describe_hooks(functions: dict[str, Any], _: str) -> str:
    """Return the top-level functions that are hooks, and how many hooks were made anywhere."""
    hooks = {name: hook.described for name, hook in functions.items() if isinstance(hook, Hook)}
    return json.dumps([hooks, len(made_hooks)])


def run_hook(hook: Hook, text: str) -> str:
    values = read(text)
    state = {"messages": values["stored"]}
    shared_lists.append(values["stored"])
    if hook.described["kind"] not in ("wrap_model_call", "dynamic_prompt"):
        return write(run_node(hook, state))

    messages = values["stored"]
    if "request" in values:  # An earlier wrapper has replaced the request's list.
        messages = values["request"]
        shared_lists.append(messages)
    system = values["system"][0] if values["system"] else None
    return write(run_wrapper(hook, ModelRequest(messages, system, state, Runtime())))


def run_node(hook: Hook, state: dict[str, Any]) -> Any:
    update = hook.function(state, Runtime())
    if isinstance(update, dict) and not isinstance(update.get("messages", []), list):
        return update | {"messages": [update["messages"]]}  # LangGraph takes a single message too.
    return update


def run_wrapper(hook: Hook, request: ModelRequest) -> Any:
    """Return the messages of the hook's response, or `None` if it returned something else."""
    if hook.described["kind"] == "dynamic_prompt":
        prompt = hook.function(request)
        system = prompt if isinstance(prompt, SystemMessage) else SystemMessage(prompt)
        return handler(request.override(system_message=system)).result
    response = hook.function(request, handler)
    if isinstance(response, ModelResponse):
        return response.result
    return [response] if isinstance(response, AIMessage) else None


def run_function(function: Any, text: str) -> str:
    return json.dumps(function(json.loads(text)), default=encode_message, ensure_ascii=False)


def watch(before: list[str], result: str, after: list[str]) -> tuple[str, int | None]:
    """Return the result, and the position of the first top-level variable that the run changed."""
    for at, value in enumerate(before):
        if value != after[at]:
            return result, at
    return result, None


EXPORTS = {
    "REMOVE_ALL_MESSAGES": REMOVE_ALL_MESSAGES,
    "BaseMessage": BaseMessage,
    "HumanMessage": HumanMessage,
    "SystemMessage": SystemMessage,
    "AIMessage": AIMessage,
    "ToolMessage": ToolMessage,
    "RemoveMessage": RemoveMessage,
    "ModelRequest": ModelRequest,
    "ModelResponse": ModelResponse,
    "Runtime": Runtime,
    "uuid": UuidModule(),
    "uuid4": uuid4,
    "count_tokens_approximately": count_tokens_approximately,
    "trim_messages": trim_messages,
    "before_agent": decorator("before_agent"),
    "before_model": decorator("before_model"),
    "after_model": decorator("after_model"),
    "after_agent": decorator("after_agent"),
    "wrap_model_call": decorator("wrap_model_call"),
    "dynamic_prompt": decorator("dynamic_prompt"),
    "hook_config": hook_config,
    "_lazily": lazily,
    "_refresh_text": refresh_text,
    "_describe_hooks": describe_hooks,
    "_watch": watch,
    "_run_hook": run_hook,
    "_run_function": run_function,
}
