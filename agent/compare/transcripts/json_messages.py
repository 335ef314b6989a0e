"""One record that holds a message: its envelope, and the names that people give its fields.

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
from .assembly import Assembly
from .fields import Fields, JsonObject
from .names import ROLE_KEYS, ROLES, TEXT_KEYS, fold, role_named, spellings
from .notes import at_line, excerpt

_CONTENT_KEYS = (*TEXT_KEYS, "parts", "refusal")
_CALL_KEYS = spellings("id call_id type index function custom name args arguments input parameters")
_ITEM = re.compile(r"(?:function|customtool)call(?:output)?|toolcall|tooluse")
_PLACEHOLDER = re.compile(r"^\[(image|audio|video|file)\]$", re.MULTILINE)


def is_message(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str) and fold(value[0]) in ROLES
    fields = Fields(value) if isinstance(value, JsonObject) else None
    if not fields or fields.has("messages", "conversations"):
        return False
    kind, inner = _kind(value), fields.peek("message") or fields.peek("payload")
    return (
        fields.has("role", "lc")
        or (fields.has(*ROLE_KEYS) and fields.has(*_CONTENT_KEYS))
        or bool(_ITEM.fullmatch(kind))
        # A log's own remarks are of type `system`, and have a subtype.
        or (kind in ROLES and fields.has("data", *TEXT_KEYS) and not fields.has("subtype"))
        or (isinstance(inner, JsonObject) and is_message(inner))
    )


class MessageReader:
    """Starts a conversation, and adds messages to it."""

    def __init__(self, assembly: Assembly, line: int, name: str) -> None:
        self._assembly, self._notes = assembly, assembly.notes
        self.draft = assembly.start(line, name)

    def read(self, value: Any, line: int) -> None:
        if isinstance(value, Fields | JsonObject):
            self._read_fields(value if isinstance(value, Fields) else Fields(value))
        elif is_message(value):
            self._add(line, {"role": role_named(value[0], line)}, value[1])
        else:
            shown = excerpt(compact_json(value))
            cause = Problem("A message needs a role and a text, but this is “{text}”.", text=shown)
            raise at_line(line, cause)

    def _read_fields(self, outer: Fields) -> None:
        fields, kind = self._unwrap(outer)
        line, role = fields.line, fields.take(*ROLE_KEYS)
        joins = self.draft.last_role == "assistant"
        if role is None and _ITEM.fullmatch(kind):
            self._add(line, {"role": "assistant"}, fields.source, joins=joins)
        elif role is None and kind not in ("", "message") and kind not in ROLES:
            if fields.has(*TEXT_KEYS) and kind not in ("reasoning", "remove"):
                role_named(kind, line)
            self._notes.left_out(line, outer.source.get("type", kind))
        elif isinstance(role, str) and _ITEM.fullmatch(fold(role)):
            calls = self._calls(fields.take(*TEXT_KEYS) or "", line)
            self._add(line, {"role": "assistant"}, None, calls, joins=joins)
            fields.report_rest(self._notes)
        else:
            # A log gives each block of a reply a line, with the reply's id inside the envelope.
            reply = fields.take_label("id") if outer is not fields else ""
            self._message(fields, role_named(kind if role is None else role, line), reply)

    def _unwrap(self, outer: Fields) -> tuple[Fields, str]:
        """The message inside LangChain's or a log's envelope, and its type."""
        kind, inner = _kind(outer.source), None
        if not outer.has("role", "content"):
            if inner := outer.take_object("kwargs", "data"):
                kind = fold(str((outer.take("id", of=list) or [kind])[-1]))
            elif inner := outer.take_object("message", "payload"):
                kind = kind if kind in ROLES else _kind(inner.source)
        if inner:
            outer.report_rest(self._notes)
        return inner or outer, re.sub("(?<=.)message(chunk)?$", "", kind)

    def _message(self, fields: Fields, role: str, reply: str) -> None:
        line = fields.line
        head = {"role": role, "id": reply, "response_metadata": fields.peek("responsemetadata")}
        listed, invalid = fields.take("toolcalls", "functioncall"), fields.take("invalidtoolcalls")
        if extras := fields.take_object("additionalkwargs"):
            raw = extras.take("toolcalls", "functioncall")
            listed = listed or (None if invalid else raw)
            head["additional_kwargs"] = {"lc_source": extras.take("lcsource")}
            extras.report_rest(self._notes)
        calls = self._calls(listed, line) + self._calls(invalid, line)
        if not calls and not fields.has(*_CONTENT_KEYS):
            raise at_line(line, Problem("The message has no “content” field."))
        if role == "tool":
            head["tool_call_id"] = fields.take_label("toolcallid", "callid", "tooluseid")
        head["name"], content = fields.take_label("name", "toolname"), fields.take(*_CONTENT_KEYS)
        self._add(line, head, fields.peek("content") if content is None else content, calls)
        fields.report_rest(self._notes)

    def _add(
        self,
        line: int,
        head: dict[str, Any],
        content: Any,
        listed: Sequence[ToolCall] = (),
        joins: bool = False,
    ) -> None:
        """`head` has LangChain's other fields. Results in the content become messages too."""
        parts = content if isinstance(content, list) else [content]
        if head["role"] == "tool" and not (parts and all(map(_is_result_block, parts))):
            parts = [_as_text(content)]
        kept: list[Any] = []
        calls = list(listed)
        # LangChain keeps a provider's call blocks beside the calls that it parsed from them.
        parsed = {call.id for call in listed}

        def emit() -> None:
            if calls and head["role"] != "assistant":
                raise at_line(line, Problem("Only the assistant can call tools."))
            message = to_message(head | {"content": kept})
            message = replace(message, tool_calls=tuple(calls)) if calls else message
            # Blocks that were all results, or all reasoning, leave no message of their own.
            if calls or message.thinking or not parts or any(isinstance(k, str) for k in kept):
                self._assembly.add(self.draft, line, message, joins=joins)

        for part in parts:
            if not isinstance(part, JsonObject):
                kept.append(_as_text(part))
                continue
            [block] = read_blocks(_either_case(part))
            for word in _PLACEHOLDER.findall(block.text) if block.kind != "text" else ():
                cause = Problem("An attachment was replaced by the word [{kind}].", kind=word)
                self._notes.add(part.line, cause)
            if block.kind == "call":
                call = self._call(block.call, part.line)
                calls += [call] * (call.id not in parsed)
            elif block.kind == "result":
                if calls:  # An export keeps a whole turn, with its results, in one message.
                    emit()
                    head, kept, calls = {"role": head["role"]}, [], []
                call_id, name, _ = read_call(block.call or {})
                result = Message("", "tool", block.text, (), call_id, name)
                self._assembly.add(self.draft, part.line, result)
            elif block.kind == "data" and _kind(part) in ("text", "inputtext", "outputtext"):
                kept.append(text_of(part.get("text") or part.get("content")))
            elif block.kind == "reasoning" or (block.kind == "data" and _kind(part)):
                self._notes.left_out(part.line, part.get("type", block.kind))
                # Its signature stays, for the check of a history.
                kept += [part] * (block.kind == "reasoning" and head["role"] == "assistant")
            else:
                kept.append(block.text)
        emit()

    def _calls(self, value: Any, line: int) -> list[ToolCall]:
        if value is None:
            return []
        value = self._parsed(value)
        calls = list(map(_either_case, value if isinstance(value, list) else [value]))
        for name in (name for call in calls for name in call if fold(name) not in _CALL_KEYS):
            self._notes.unread(name)
        return [self._call(call, line) for call in calls]

    def _call(self, fields: Any, line: int) -> ToolCall:
        call_id, name, given = read_call(fields)
        if not name:
            raise at_line(line, Problem("A tool call must be a JSON object with a name."))
        if not isinstance(arguments := self._parsed(given or {}), dict):
            cause = Problem("Tool arguments that are not a JSON object were put under “input”.")
            self._notes.add(line, cause)
            arguments = {"input": arguments}
        with suppress(RecursionError):  # Writing JSON takes a little more stack than reading it.
            return to_tool_call(call_id, name, arguments)
        return to_tool_call(call_id, name, {"input": given})

    def _parsed(self, value: Any) -> Any:
        """The JSON inside a string or a cell, or else the value itself."""
        if isinstance(value, str) and sum(map(value.count, "[{,")) <= self._assembly.max_marks:
            with suppress(ValueError, RecursionError):
                return json.loads(value)
        return value


def _either_case(value: Any) -> dict[str, Any]:
    """A block or a call with the keys that `middleware/messages.py` knows."""
    if not isinstance(value, dict):
        return {}
    if not value.keys().isdisjoint(("Type", "Text", "Name", "Function")):
        value = {key[:1].lower() + key[1:]: inner for key, inner in value.items()}
    nested = {key: _either_case(value[key]) for key in ("function", "custom") if key in value}
    aliases = {"input": value["parameters"]} if "parameters" in value else {}
    return {**aliases, **value, **nested}


def _as_text(value: Any) -> str:
    return value or "" if value is None or isinstance(value, str) else compact_json(value)


def _is_result_block(part: Any) -> bool:
    """Rather than a tool's own data, which may have a `type` field too."""
    kind = read_blocks(part)[0].kind if isinstance(part, JsonObject) else "data"
    return kind in ("text", "attachment", "result")


def _kind(value: JsonObject) -> str:
    return fold(kind) if isinstance(kind := value.get("type", value.get("Type")), str) else ""
