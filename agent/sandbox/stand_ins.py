"""LangChain's names as a hook sees them. This file runs inside the sandbox, and is never imported.

So it keeps to Monty's Python: no `super`, no decorated methods, and no imports of ours.
"""

import json
from copy import copy, deepcopy
from itertools import chain
from random import getrandbits
from typing import Any

REMOVE_ALL_MESSAGES = "__remove_all__"
given: list[Any] = []
"""The host's messages. One that is unchanged goes back as its position here."""
as_given: list[Any] = []
lists: list[Any] = []
"""The lists that LangChain shares with a hook, which sees its changes to them."""
made_hooks: list[Any] = []


def new_id() -> str:
    digits = f"{getrandbits(64):016x}{getrandbits(64):016x}"
    return f"lc_{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


class BaseMessage:
    type = ""
    own_fields: dict[str, Any] = {}

    def __init__(self, content: Any = None, **fields: Any) -> None:
        if content is None:
            raise ValueError("A message needs its content.")
        usual: Any = {"additional_kwargs": {}, "response_metadata": {}, "name": None, "id": None}
        self._fill({"content": content, **usual, **deepcopy(self.own_fields), **fields})
        self.id: str = self.id or new_id()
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
        return message_of((self.model_dump() if deep else self._fields()) | (update or {}))

    def pretty_print(self) -> None:
        print(f" {self.type.title()} Message ".center(80, "=") + f"\n\n{self.text}")  # type: ignore[attr-defined]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseMessage) and self._compared() == other._compared()

    def _compared(self) -> dict[str, Any]:
        """LangChain leaves out an id that it made up."""
        is_made_up = self.id and self.id.startswith("lc_") and len(self.id) == 39
        return self._fields() | ({"id": None} if is_made_up else {})

    def _shown(self) -> list[str]:
        unset = {"type": self.type, "status": "success"}
        hidden = ("additional_kwargs", "response_metadata") if self.type == "tool" else ()
        fields = self._fields().items()
        return [f"{k}={v!r}" for k, v in fields if v != unset.get(k) and k not in hidden]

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
    """`text` is a property in LangChain, so this is also called after `message.content = ...`."""
    if isinstance(message, BaseMessage):
        content = message.content  # type: ignore[attr-defined]
        if isinstance(content, list):
            blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
            content = "".join([block["text"] for block in blocks if block.get("type") == "text"])
        message.text = content  # type: ignore[attr-defined]


# With ids, or `random` would be seeded now, and give every run the same ones.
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
    context = None
    store = None


class ModelRequest:
    def __init__(self, messages: Any, system_message: Any, state: Any) -> None:
        self.messages, self.state, self.runtime = messages, state, Runtime()
        self.system_message = system_message
        self.system_prompt = self._prompt = system_message.text if system_message else None

    def _system(self) -> Any:
        if self.system_prompt == self._prompt:
            return self.system_message
        return None if self.system_prompt is None else SystemMessage(self.system_prompt)

    def override(self, **changes: Any) -> "ModelRequest":
        for name in changes:
            if name not in ("messages", "system_message", "system_prompt"):
                raise NotImplementedError(f"override({name}=...)")
        system = changes.get("system_message", self._system())
        request = ModelRequest(changes.get("messages", self.messages), system, self.state)
        request.system_prompt = changes.get("system_prompt", request.system_prompt)
        return request


class ModelResponse:
    def __init__(self, result: Any, structured_response: Any = None) -> None:
        self.result, self.structured_response = result, structured_response


class Hook:
    def __init__(self, kind: str, function: Any, name: Any, can_jump_to: Any) -> None:
        self.function, jumps = function if isinstance(function, tuple) else (function, [])
        self.described = {"kind": kind, "name": name, "can_jump_to": can_jump_to or jumps or []}
        made_hooks.append(self)


def decorator(kind: str) -> Any:
    def decorate(
        func: Any = None, *, name: Any = None, can_jump_to: Any = None, **more: Any
    ) -> Any:
        for option in more:
            raise NotImplementedError(f"{kind}({option}=...)")
        if func is None:
            return lambda function: Hook(kind, function, name, can_jump_to)
        return Hook(kind, func, name, can_jump_to)

    return decorate


def hook_config(*, can_jump_to: Any = None) -> Any:
    return lambda function: (function, can_jump_to)


def lazily(items_for: Any, items: Any) -> Any:
    """A generator expression, which Monty would compute all at once."""
    return chain.from_iterable(map(items_for, items))


def encoded(value: Any) -> Any:
    if not isinstance(value, BaseMessage):
        kind = type(value).__name__
        raise TypeError(f"Only messages and plain data can be returned, and this is a {kind}.")
    at = getattr(value, "_at", len(given))
    return {"$message": at if at < len(given) and given[at] is value else value._fields()}


def written(value: Any) -> str:
    """With what was changed in place since the host last heard."""
    edits = [(at, m._fields()) for at, m in enumerate(given) if m._fields() != as_given[at]]
    for at, fields in edits:
        as_given[at] = deepcopy(fields)
    return json.dumps([value, edits, lists], default=encoded, ensure_ascii=False)


def read(text: str) -> Any:
    """A dict of values, in which each list is of positions among the host's messages."""
    values, new = json.loads(text)
    as_given.extend(json.loads(text)[1])
    for fields in new:
        given.append(message_of(fields))
        given[-1]._at = len(given) - 1
    return {k: [given[at] for at in v] if isinstance(v, list) else v for k, v in values.items()}


def ask(name: str, *arguments: Any) -> Any:
    return read(_threadglass_host(name, written(arguments)))["answer"]  # type: ignore[name-defined]  # noqa: F821


def count_tokens_approximately(messages: Any, **options: Any) -> Any:
    return ask("count_tokens_approximately", list(messages), options)


def trim_messages(messages: Any, *, token_counter: Any, **options: Any) -> Any:
    if token_counter is not len and token_counter not in (
        count_tokens_approximately,
        "approximate",
    ):
        raise NotImplementedError("a token_counter other than len or count_tokens_approximately")
    for edge in ("start_on", "end_on"):
        if options.get(edge):
            kinds = options[edge] if isinstance(options[edge], list | tuple) else [options[edge]]
            options[edge] = [getattr(kind, "type", kind) for kind in kinds]
    return ask("trim_messages", list(messages), token_counter is len, options)


def handler(request: ModelRequest) -> ModelResponse:
    if not isinstance(request, ModelRequest):
        raise TypeError("handler takes a request: handler(request.override(messages=...))")
    return ModelResponse(ask("handler", request.messages, request._system()))


def describe_hooks(functions: dict[str, Any], _: str) -> str:
    hooks = {name: hook.described for name, hook in functions.items() if isinstance(hook, Hook)}
    return json.dumps([hooks, len(made_hooks)])


def run_hook(hook: Hook, text: str) -> str:
    values, kind = read(text), hook.described["kind"]
    state = {"messages": values["stored"]}
    lists.append(values["stored"])
    if kind not in ("wrap_model_call", "dynamic_prompt"):
        update = hook.function(state, Runtime())
        if isinstance(update, dict) and not isinstance(update.get("messages", []), list):
            update = update | {"messages": [update["messages"]]}
        return written(update)
    if "request" in values:
        lists.append(values["request"])
    request = ModelRequest(lists[-1], (values["system"] or [None])[0], state)
    if kind == "dynamic_prompt":
        prompt = hook.function(request)
        system = prompt if isinstance(prompt, SystemMessage) else SystemMessage(prompt)
        return written(handler(request.override(system_message=system)).result)
    response = hook.function(request, handler)
    if isinstance(response, ModelResponse):
        return written(response.result)
    return written([response] if isinstance(response, AIMessage) else None)


def run_function(function: Any, text: str) -> str:
    return json.dumps(function(json.loads(text)), default=encoded, ensure_ascii=False)


def watch(before: list[str], result: str, after: list[str]) -> tuple[str, int | None]:
    """The result, and the first top-level variable that was changed for it."""
    changed = [at for at, value in enumerate(before) if value != after[at]]
    return result, changed[0] if changed else None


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
