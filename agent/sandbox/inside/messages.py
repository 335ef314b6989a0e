"""LangChain's messages, and this side of the JSON that `exchange.py` describes."""

# Monty has no ClassVar.
# ruff: noqa: RUF012

import json
from copy import copy, deepcopy
from random import getrandbits
from typing import Any

from .core import EXPORTS, Property, call_host, refuse_value

given: list[Any] = []
"""The host's messages. Each goes back to the host as its position in this list."""
known_to_host: list[Any] = []
"""The fields of each given message, as the host last saw them."""
shared_lists: list[Any] = []
"""The lists that LangChain shares with a hook, so that the hook's changes to them are kept."""


def random_uuid() -> str:
    digits = f"{getrandbits(64):016x}{getrandbits(64):016x}"
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


def blocks_in(content: Any) -> list[Any]:
    parts = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def text_of(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    return "".join([b["text"] for b in blocks_in(message.content) if b.get("type") == "text"])


def content_blocks_of(message: Any) -> list[Any]:
    blocks = blocks_in(message.content or [])
    if [block for block in blocks if block.get("type") != "text"]:
        raise NotImplementedError(".content_blocks → .content")  # Each provider has its own form.
    for call in getattr(message, "tool_calls", []):
        fields = {"id": call["id"], "name": call["name"], "args": call["args"]}
        blocks.append({"type": "tool_call", **fields})
    return blocks


class BaseMessage:
    type = ""
    own_fields: dict[str, Any] = {}
    text = Property(text_of)
    content_blocks = Property(content_blocks_of)

    def __init__(self, content: Any = None, content_blocks: Any = None, **fields: Any) -> None:
        if content_blocks is not None:
            content = content_blocks
        if content is None:
            raise ValueError("A message needs its content.")
        usual: Any = {"additional_kwargs": {}, "response_metadata": {}, "name": None, "id": None}
        self._fill({"content": content, **usual, **deepcopy(self.own_fields), **fields})
        self.id: str = str(self.id or "") or f"lc_{random_uuid()}"
        if self.type == "tool":
            self.tool_call_id = str(fields["tool_call_id"])
            self.content = content if isinstance(content, list) else str(content)
        if "tool_calls" in fields:
            self.tool_calls = [call | {"type": "tool_call"} for call in fields["tool_calls"]]

    def _fill(self, fields: dict[str, Any]) -> None:
        self._names = list(fields)
        for name, value in fields.items():
            setattr(self, name, value)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names} | {"type": self.type}

    def model_dump(self, *, exclude: Any = ()) -> dict[str, Any]:
        return {k: deepcopy(value) for k, value in self._fields().items() if k not in exclude}

    def model_copy(self, *, update: Any = None, deep: bool = False) -> Any:
        fields = self.model_dump() if deep else self._fields()
        return message_of(fields | (update or {}))

    def pretty_print(self) -> None:
        print(f" {self.type.title()} Message ".center(80, "=") + f"\n\n{text_of(self)}")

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


# These are pydantic's older names.
BaseMessage.copy = BaseMessage.model_copy  # type: ignore[attr-defined]
BaseMessage.dict = BaseMessage.model_dump  # type: ignore[attr-defined]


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
        BaseMessage.__init__(self, "", id="-")
        self.id = id


class AIMessageChunk(AIMessage):
    type = "AIMessageChunk"  # No stored message has this type or the next, but code asks.


class FunctionMessage(BaseMessage):
    type = "function"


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


def encode_message(value: Any) -> Any:
    """Encode a given message as its position, and a new message as its fields."""
    if not isinstance(value, BaseMessage):
        refuse_value(value)
    at = getattr(value, "_at", len(given))
    is_given = at < len(given) and given[at] is value
    return {"$message": at if is_given else value._fields()}


def write(value: Any) -> str:
    """Return the value as JSON for the host, with all that the code has changed in place."""
    edits = []
    for at, message in enumerate(given):
        for name, known in known_to_host[at].items():
            if getattr(message, name) != known:
                edits.append((at, message._fields()))
                known_to_host[at] = deepcopy(message._fields())
                break
    return json.dumps([value, edits, shared_lists], default=encode_message, ensure_ascii=False)


def read(text: str) -> Any:
    """Return the host's values by name. A list is of messages, and all else is plain data."""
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


def ask_with_messages(function: str, *arguments: Any) -> Any:
    return read(call_host(function, write(arguments)))["answer"]


EXPORTS.update(
    REMOVE_ALL_MESSAGES="__remove_all__",
    BaseMessage=BaseMessage,
    HumanMessage=HumanMessage,
    SystemMessage=SystemMessage,
    AIMessage=AIMessage,
    AIMessageChunk=AIMessageChunk,
    FunctionMessage=FunctionMessage,
    ToolMessage=ToolMessage,
    RemoveMessage=RemoveMessage,
)
