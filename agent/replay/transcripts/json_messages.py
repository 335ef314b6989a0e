"""One record that holds a message: its envelope, and the names that people give its fields.

What its content says is read by `agent.messages`.
"""

import re
from dataclasses import replace
from typing import Any

from ...messages import compact_json, read_blocks, text_of, to_message, to_tool_call
from ...problems import Problem
from ...values import Message, ToolCall
from .assembly import Assembly, Draft
from .fields import Fields, JsonObject
from .json_values import embedded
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
    """Adds messages to one conversation."""

    def __init__(self, assembly: Assembly, draft: Draft) -> None:
        self._assembly, self.draft = assembly, draft

    def read(self, value: Any, line: int) -> None:
        if isinstance(value, Fields | JsonObject):
            self._read_fields(value if isinstance(value, Fields) else Fields(value))
        elif is_message(value):
            self.say(value[0], value[1], line)
        else:
            shown = excerpt(compact_json(value))
            cause = Problem("A message needs a role and a text, but this is “{text}”.", text=shown)
            raise at_line(line, cause)

    def say(self, role: str, content: Any, line: int) -> None:
        self._add(line, Message("", role_named(role, line), ""), content)

    def _read_fields(self, outer: Fields) -> None:
        fields, kind = self._unwrap(outer)
        line, role = fields.line, fields.take(*ROLE_KEYS)
        if "from" in fields.source:
            self._assembly.formats["ShareGPT"] = None
        is_item = role is None and _ITEM.fullmatch(kind)
        if is_item or (isinstance(role, str) and _ITEM.fullmatch(fold(role))):
            joins = self.draft.last_role == "assistant"
            if is_item:
                self._assembly.formats["OpenAI Responses"] = None
                self._add(line, Message("", "assistant", ""), fields.source, joins=joins)
                return
            calls = self._calls(fields.take(*TEXT_KEYS) or "", line)
            self._add(line, Message("", "assistant", "", calls), None, joins=joins)
        elif role is None and kind not in ("", "message") and kind not in ROLES:
            if fields.has(*TEXT_KEYS) and kind not in ("reasoning", "remove"):
                role_named(kind, line)
            leave_out(outer.source.get("type", kind), line, self._assembly)
            return
        else:
            # A log gives each block of a reply a line, with the reply's id inside the envelope.
            reply = fields.take_label("id") if outer is not fields else ""
            self._message(fields, kind if role is None else role, reply)
        fields.report_rest(self._assembly.notes)

    def _unwrap(self, outer: Fields) -> tuple[Fields, str]:
        """The message inside LangChain's or a log's envelope, and its type."""
        kind, inner = _kind(outer.source), None
        if not outer.has("role", "content"):
            if inner := outer.take_object("kwargs", "data"):
                self._assembly.formats["LangChain"] = None
                kind = fold(str((outer.take("id", of=list) or [kind])[-1]))
            elif inner := outer.take_object("message", "payload"):
                kind = kind if kind in ROLES else _kind(inner.source)
        if inner:
            outer.report_rest(self._assembly.notes)
        return inner or outer, re.sub("(?<=.)message(chunk)?$", "", kind)

    def _message(self, fields: Fields, role_name: Any, reply: str) -> None:
        line, role, origin = fields.line, role_named(role_name, fields.line), None
        listed, invalid = fields.take("toolcalls", "functioncall"), fields.take("invalidtoolcalls")
        if extras := fields.take_object("additionalkwargs"):
            raw = extras.take("toolcalls", "functioncall")
            listed = listed or (None if invalid else raw)
            origin = extras.take("lcsource")
            extras.report_rest(self._assembly.notes)
        calls = self._calls(listed, line) + self._calls(invalid, line)
        if not calls and not fields.has(*_CONTENT_KEYS):
            raise at_line(line, Problem("The message has no “content” field."))
        call_id = fields.take_label("toolcallid", "callid", "tooluseid") if role == "tool" else None
        content = fields.take(*_CONTENT_KEYS)
        name = fields.take_label("name", "toolname")
        summary = origin if origin in ("summarization", "pin") else None
        thinking = None
        if role == "assistant" and isinstance(content, list):
            metadata = fields.peek("responsemetadata")
            thinking = to_message({"content": content, "response_metadata": metadata}).thinking
        message = Message(reply, role, "", calls, call_id, name, summary, thinking=thinking)
        self._add(line, message, fields.peek("content") if content is None else content)

    def _add(self, line: int, message: Message, content: Any, *, joins: bool = False) -> None:
        """Results among the content become messages of their own."""
        assembly, parts = self._assembly, content if isinstance(content, list) else [content]
        if message.role == "tool" and not (parts and all(map(_is_result_block, parts))):
            parts = [content]
        texts, calls = [], list(message.tool_calls)
        # LangChain keeps a provider's call blocks beside the calls that it parsed from them.
        parsed = {call.id for call in calls}
        for part in parts:
            kind = _kind(part)
            is_data = message.role == "tool" and not _is_result_block(part)
            if is_data or not isinstance(part, JsonObject):
                texts.append(part if part is None or isinstance(part, str) else compact_json(part))
                continue
            [block] = read_blocks(_either_case(part))
            if kind in ("tooluse", "toolresult"):
                assembly.formats["Anthropic"] = None
            for word in _PLACEHOLDER.findall(block.text) if block.kind != "text" else ():
                cause = Problem("An attachment was replaced by the word [{kind}].", kind=word)
                assembly.notes.add(part.line, cause)
            if block.call and block.kind == "call":
                calls += [self._checked(block.call, part.line)] * (block.call.id not in parsed)
            elif block.call:
                if calls:  # An export keeps a whole turn, with its results, in one message.
                    self._emit(line, message, texts, calls, joins)
                    texts, calls, message = [], [], Message("", message.role, "")
                result = Message("", "tool", block.text, (), block.call.id, block.call.name)
                assembly.add(self.draft, part.line, result)
            elif block.kind == "data" and kind in ("text", "inputtext", "outputtext"):
                texts.append(text_of(part.get("text") or part.get("content")))
            elif block.kind == "reasoning" or (block.kind == "data" and kind):
                leave_out(part.get("type", block.kind), part.line, assembly)
            else:
                texts.append(block.text)
        # Blocks that were all results, or all reasoning, leave no message of their own.
        if texts or calls or message.thinking or not parts:
            self._emit(line, message, texts, calls, joins)

    def _emit(
        self, line: int, message: Message, texts: list[Any], calls: list[ToolCall], joins: bool
    ) -> None:
        if calls and message.role != "assistant":
            raise at_line(line, Problem("Only the assistant can call tools."))
        message = replace(message, text="\n".join(filter(None, texts)), tool_calls=tuple(calls))
        self._assembly.add(self.draft, line, message, joins=joins)

    def _calls(self, value: Any, line: int) -> tuple[ToolCall, ...]:
        if value is None:
            return ()
        value = embedded(value, self._assembly, line) if isinstance(value, str) else value
        calls = list(map(_either_case, value if isinstance(value, list) else [value]))
        for name in (name for call in calls for name in call if fold(name) not in _CALL_KEYS):
            self._assembly.notes.unread(name)
        return tuple(self._checked(to_tool_call(call), line) for call in calls)

    def _checked(self, call: ToolCall, line: int) -> ToolCall:
        if not call.name:
            raise at_line(line, Problem("A tool call must be a JSON object with a name."))
        arguments = embedded(call.arguments or "{}", self._assembly, line)
        if not isinstance(arguments, dict):
            cause = Problem("Tool arguments that are not a JSON object were put under “input”.")
            self._assembly.notes.add(line, cause)
            arguments = {"input": call.arguments if arguments is None else arguments}
        return replace(call, arguments=compact_json(arguments))


def leave_out(kind: object, line: int, assembly: Assembly) -> None:
    assembly.notes.add(line, Problem("An item of type “{kind}” was left out.", kind=excerpt(kind)))


def _either_case(value: Any) -> dict[str, Any]:
    """A block or a call with the keys that `agent.messages` knows."""
    if not isinstance(value, dict):
        return {}
    if not value.keys().isdisjoint(("Type", "Text", "Name", "Function")):
        value = {key[:1].lower() + key[1:]: inner for key, inner in value.items()}
    nested = {key: _either_case(value[key]) for key in ("function", "custom") if key in value}
    aliases = {"input": value["parameters"]} if "parameters" in value else {}
    return {**aliases, **value, **nested}


def _is_result_block(part: Any) -> bool:
    """Rather than a tool's own data, which may have a `type` field too."""
    kind = read_blocks(part)[0].kind if isinstance(part, JsonObject) else "data"
    return kind in ("text", "attachment", "result")


def _kind(value: Any) -> str:
    kind = value.get("type", value.get("Type")) if isinstance(value, JsonObject) else None
    return fold(kind) if isinstance(kind, str) else ""
