"""Read one message of a transcript: open its envelope, and find its fields by their many names.

What the fields say is read by `middleware/messages.py`.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...middleware.messages import (
    compact_json,
    read_blocks,
    read_call,
    text_of,
    to_message,
    to_tool_call,
)
from ...middleware.values import Message, ToolCall
from ...problems import Problem
from .builder import TranscriptBuilder
from .names import (
    CONTENT_KEYS,
    ROLE_KEYS,
    SPEAKERS,
    TEXT_KEYS,
    TOOL_ITEMS,
    RecordFields,
    fold,
    is_message,
    role_named,
    spellings,
    type_of,
    unknown_shape,
)
from .notes import excerpt

_CALL_KEYS = spellings("id call_id type index function custom name args arguments input parameters")
_TEXT_BLOCKS = spellings("text input_text output_text")
_CLASS_SUFFIX = re.compile("(?<=.)message(chunk)?$")
_PLACEHOLDER = re.compile(r"^\[(image|audio|video|file)\]$", re.MULTILINE)


class MessageReader:
    """Starts a conversation, and adds messages to it."""

    def __init__(self, builder: TranscriptBuilder, name: str) -> None:
        self._builder = builder
        self._notes = builder.notes
        self.draft = builder.start(name)

    def read(self, value: Any) -> None:
        if isinstance(value, dict):
            self.read_fields(RecordFields(value))
        elif is_message(value):
            speaker, content = value
            self._add_content({"role": role_named(speaker)}, content)
        else:
            raise Problem(
                "A message needs a role and a text, but this is “{text}”.",
                text=excerpt(compact_json(value)),
            )

    def read_fields(self, outer: RecordFields) -> None:
        fields, kind = self._unwrap(outer)
        speaker = fields.take(*ROLE_KEYS)
        follows_reply = self.draft.last_role == "assistant"
        if speaker is None and kind in TOOL_ITEMS:
            # The Responses API lists a reply's calls and their results as items of their own.
            self._add_content({"role": "assistant"}, fields.source, joins=follows_reply)
        elif speaker is None and kind not in ("", "message") and kind not in SPEAKERS:
            # An item with a text is more likely a message of an unknown role, which is refused.
            if fields.has(*TEXT_KEYS) and kind not in ("reasoning", "remove"):
                self._role(kind, fields)
            self._notes.left_out(outer.source.get("type", kind))
        elif isinstance(speaker, str) and fold(speaker) in TOOL_ITEMS:
            # ShareGPT gives a call as the text of the speaker `function_call`.
            calls = self._calls(fields.take(*TEXT_KEYS) or "")
            self._add_content({"role": "assistant"}, None, calls, joins=follows_reply)
            fields.report_rest(self._notes)
        else:
            # A log gives each block of a reply a line, with the reply's id inside the envelope.
            reply_id = "" if fields is outer else fields.take_label("id")
            role = self._role(kind if speaker is None else speaker, fields)
            self._read_message(fields, role, reply_id)

    def _role(self, speaker: Any, fields: RecordFields) -> str:
        try:
            return role_named(speaker)
        except Problem as cause:
            if self.draft.messages or _names_a_role(fields):
                raise
            # Nothing has shown yet that this is a chat.
            shape = unknown_shape(fields.source)
            raise Problem("{cause} {shape}", cause=cause, shape=shape) from None

    def _unwrap(self, outer: RecordFields) -> tuple[RecordFields, str]:
        """Return the message inside LangChain's or a log's envelope, and its folded type."""
        kind = type_of(outer.source)
        inner = None
        if not outer.has("role", "content"):
            if inner := outer.take_object("kwargs", "data"):
                if class_path := outer.take("id", of=list):
                    kind = fold(str(class_path[-1]))
            else:
                inner = outer.take_object("message", "payload")
                if inner and kind not in SPEAKERS:
                    kind = type_of(inner.source)
        if inner:
            outer.report_rest(self._notes)
        return inner or outer, _CLASS_SUFFIX.sub("", kind)

    def _read_message(self, fields: RecordFields, role: str, reply_id: str) -> None:
        head = {"role": role, "id": reply_id, "response_metadata": fields.peek("responsemetadata")}
        listed = fields.take("toolcalls", "functioncall")
        invalid = fields.take("invalidtoolcalls")
        if extras := fields.take_object("additionalkwargs"):
            unparsed = extras.take("toolcalls", "functioncall")
            if not listed and not invalid:
                listed = unparsed
            head["additional_kwargs"] = {"lc_source": extras.take("lcsource")}
            extras.report_rest(self._notes)
        calls = self._calls(listed) + self._calls(invalid)
        if not calls and not fields.has(*CONTENT_KEYS):
            raise Problem("The message has no “content” field.")
        if role == "tool":
            head["tool_call_id"] = fields.take_label("toolcallid", "callid", "tooluseid")
        head["name"] = fields.take_label("name", "toolname")
        content = fields.take(*CONTENT_KEYS)
        if content is None:
            content = fields.peek("content")  # An empty list may be a tool's whole answer.
        if role != "tool" and isinstance(content, dict) and isinstance(content.get("parts"), list):
            content = content["parts"]
        if role != "tool" and not _names_a_role(fields) and _is_data(content):
            raise unknown_shape(fields.source)
        self._add_content(head, content, calls)
        fields.report_rest(self._notes)

    def _add_content(
        self,
        head: dict[str, Any],
        content: Any,
        listed_calls: Sequence[ToolCall] = (),
        *,
        joins: bool = False,
    ) -> None:
        """Add a message, whose other fields are in `head`. Each result in it is a message too."""
        kept: list[Any] = []
        calls = list(listed_calls)
        # LangChain keeps a provider's call blocks beside the calls that it parsed from them.
        listed_ids = {call.id for call in listed_calls}
        for part in _parts_of(content, head["role"]):
            if not isinstance(part, dict):
                kept.append(_as_text(part))
                continue
            [block] = read_blocks(_with_standard_keys(part))
            if block.kind != "text":
                for kind in _PLACEHOLDER.findall(block.text):
                    note = Problem("An attachment was replaced by the word [{kind}].", kind=kind)
                    self._notes.add(note)
            if block.kind == "call":
                call = self._call(block.call or {})
                if call.id not in listed_ids:
                    calls.append(call)
            elif block.kind == "result":
                if calls:  # An export keeps a whole turn, with its results, in one message.
                    self._add_message(head, kept, calls, joins)
                    head, kept, calls = {"role": head["role"]}, [], []
                call_id, name, _ = read_call(block.call or {})
                self._builder.add(self.draft, Message("", "tool", block.text, (), call_id, name))
            elif block.kind == "reasoning":
                self._notes.left_out(part.get("type", "reasoning"))
                if head["role"] == "assistant":
                    kept.append(part)  # Its signature is needed to check a history.
            elif block.kind == "data" and type_of(part) in _TEXT_BLOCKS:
                kept.append(text_of(part.get("text") or part.get("content")))
            elif block.kind == "data" and type_of(part):
                self._notes.left_out(part.get("type", "data"))
            else:
                kept.append(block.text)
        self._add_message(head, kept, calls, joins)

    def _add_message(
        self, head: dict[str, Any], content: list[Any], calls: list[ToolCall], joins: bool
    ) -> None:
        if calls and head["role"] != "assistant":
            raise Problem("Only the assistant can call tools.")
        message = to_message(head | {"content": content})
        if calls:
            message = replace(message, tool_calls=tuple(calls))
        # Blocks that were all results, or all unsigned reasoning, leave no message of their own.
        if calls or message.thinking or any(isinstance(part, str) for part in content):
            self._builder.add(self.draft, message, joins=joins)

    def _calls(self, value: Any) -> list[ToolCall]:
        """Read a call or a list of calls, which a table's cell gives as JSON in a string."""
        if value is None:
            return []
        value = _parsed(value)
        calls = []
        for item in value if isinstance(value, list) else [value]:
            fields = _with_standard_keys(item)
            for name in fields:
                if fold(name) not in _CALL_KEYS:
                    self._notes.unread(name)
            calls.append(self._call(fields))
            self._builder.check_count(len(calls))
        return calls

    def _call(self, fields: Any) -> ToolCall:
        call_id, name, given = read_call(fields)
        if not name:
            raise Problem("A tool call must be a JSON object with a name.")
        arguments = _parsed(given or {})
        if not isinstance(arguments, dict):
            note = Problem("Tool arguments that are not a JSON object were put under “input”.")
            self._notes.add(note)
            arguments = {"input": arguments}
        return to_tool_call(call_id, name, arguments)


def _names_a_role(fields: RecordFields) -> bool:
    """Return whether this is surely a message. Any record may have a `type` or an `author`."""
    return any(fold(name) in ("role", "additionalkwargs") for name in fields.source)


def _is_data(content: Any) -> bool:
    """Return whether the content would read as nothing but JSON."""
    parts = content if isinstance(content, list) and content else [content]
    return (
        all(
            isinstance(part, list)
            or (isinstance(part, dict) and not type_of(part) and _kind_of(part) == "data")
            for part in parts
        )
        and content != []
    )


def _parts_of(content: Any, role: str) -> list[Any]:
    """Return the content as a list of blocks and texts. A tool's own data stays one text."""
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not (parts and all(map(_is_result_block, parts))):
        return [_as_text(content)]
    return parts or [""]


def _is_result_block(part: Any) -> bool:
    """Tell a content block from a tool's own data, which may have a `type` field too."""
    return isinstance(part, dict) and _kind_of(part) in ("text", "attachment", "result")


def _kind_of(block: dict[str, Any]) -> str:
    return read_blocks(_with_standard_keys(block))[0].kind


def _with_standard_keys(value: Any) -> dict[str, Any]:
    """Return a block or a call with the keys that `middleware/messages.py` knows."""
    if not isinstance(value, dict):
        return {}
    if value.keys().isdisjoint(("Type", "Text", "Name", "Function")):
        fields = dict(value)
    else:
        fields = {key[:1].lower() + key[1:]: inner for key, inner in value.items()}
    match fields:  # These are the parts of OpenTelemetry's messages.
        case {"type": "text", "content": str(text)} if len(fields) == 2:
            return {"type": "text", "text": text}
        case {"type": "tool_call_response"}:
            result = fields.get("response", fields.get("result"))
            return fields | {"type": "tool_result", "content": _parts_of(result, "tool")}
        case {"type": "blob" | "uri" | "file" | "file_data", "modality": medium}:
            return {"type": "file", "url": "", "mime_type": medium}
    if "parameters" in fields:
        fields.setdefault("input", fields["parameters"])
    for key in ("function", "custom"):
        if key in fields:
            fields[key] = _with_standard_keys(fields[key])
    return fields


def _parsed(value: Any) -> Any:
    """Return the JSON inside a string, or else the value itself."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else compact_json(value)
