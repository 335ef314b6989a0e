"""The one reader of messages and content blocks, in every provider's spelling.

Only attachments go through LangChain's `content_blocks`. Text and calls are read without it,
so that a command and a page's frame need not wait for its import.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from .values import Message, Role, Thinking, ToolCall

ROLES: Mapping[str, Role] = {
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "ToolMessageChunk"), "tool"),
    "remove": "remove",
}
SUMMARY_SOURCES = ("summarization", "pin", "recall")
"""The values of `lc_source` that mark a stand-in for older messages. Others are mere labels."""
BINDING = "thinking_follows"
"""The key in a reply's `response_metadata` for its `Thinking`'s prefix, previous and tools."""

# Types, or for Gemini and Bedrock the only telling key, in lower case and without separators.
_TEXTS = {"text", "inputtext", "outputtext", "textplain", "refusal"}
_CALLS = {"tooluse", "toolcall", "functioncall", "customtoolcall", "invalidtoolcall"}
_RESULTS = {"toolresult", "functionresponse", "functioncalloutput", "customtoolcalloutput"}
_REASONING = re.compile(r"(?:redacted)?(?:thinking|reasoning)\w*|summarytext|thoughts?")
_MEDIA = re.compile(
    r"(?:input|output)?(image|audio|video|file|document|media|inlinedata|assetpointer)"
    r"(?:url|file|data|generationcall|assetpointer)?"
)
_CARRIERS = {"source", "url", "base64", "data", "result", "fileid", "fileuri", "sourcetype"}
_OPAQUE_KEY = re.compile(r"encrypted\w*|(?:thought)?signature")
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?[^,\s]{0,200};base64,")
_BASE64 = re.compile(r"[\w+/\r\n-]{256,}={0,2}\s*", re.ASCII)
_SEPARATORS = str.maketrans("", "", "_-.")
_SIGNATURE_END = 32


class Block(NamedTuple):
    """What one part of a message's content is, and what it adds to the message's text."""

    kind: Literal["text", "attachment", "reasoning", "call", "result", "data"]
    text: str = ""
    call: Mapping[str, Any] | None = None
    """The fields of a call or a result, for `read_call`."""


def to_message(source: Any) -> Message:
    """Read a LangChain message, the dict of its fields, or a message in a provider's format."""
    fields = source if isinstance(source, dict) else vars(source)
    extras = fields.get("additional_kwargs") or {}
    usage = fields.get("usage_metadata") or {}
    origin = extras.get("lc_source")
    role = ROLES.get(fields.get("role") or fields.get("type") or "", "user")
    text = content = fields.get("content")
    listed = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    calls = listed or extras.get("tool_calls") or ()
    thinking = None
    if not isinstance(content, str):
        blocks = read_blocks(content)
        text = _joined(blocks)
        calls = calls or [b.call for b in blocks if b.kind == "call" and b.call]
        thinking = _thinking(fields) if any(b.kind == "reasoning" for b in blocks) else None
    return Message(
        id=str(fields.get("id") or ""),
        role=role,
        text=text or _optional(str, fields.get("refusal") or extras.get("refusal")) or "",
        tool_calls=tuple(to_tool_call(*read_call(call)) for call in calls),
        tool_call_id=_optional(str, fields.get("tool_call_id")),
        name=_optional(str, fields.get("name")),
        summary=origin if origin in SUMMARY_SOURCES else None,
        reported_input=_optional(int, usage.get("input_tokens")),
        reported_output=_optional(int, usage.get("output_tokens")),
        thinking=thinking,
    )


def to_openai(message: Message) -> dict[str, Any]:
    """The message in OpenAI's chat format."""
    functions = ((c.id, {"name": c.name, "arguments": c.arguments}) for c in message.tool_calls)
    calls = [{"id": id_, "type": "function", "function": function} for id_, function in functions]
    fields = {
        "role": message.role,
        "content": message.text,
        "tool_calls": calls or None,
        "tool_call_id": message.tool_call_id,
        "name": message.name or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def to_content(message: Message) -> str | list[str | dict[str, Any]]:
    """LangChain content that reads as this message's text and thinking."""
    if not message.thinking:
        return message.text
    thought = {"type": "thinking", "thinking": "", "signature": message.thinking.signature}
    return [thought, {"type": "text", "text": message.text}] if message.text else [thought]


def text_of(content: Any) -> str:
    """The text of a string or of content blocks.

    An attachment reads as `[image]`, `[audio]`, `[video]` or `[file]`, and reasoning as nothing.
    """
    return content if isinstance(content, str) else _joined(read_blocks(content))


def read_blocks(content: Any) -> list[Block]:
    if isinstance(content, list):
        return [block for part in content for block in read_blocks(part)]
    if isinstance(content, dict):
        return [_read_block(content)]
    if isinstance(content, bytes | bytearray):
        return [Block("attachment", "[file]")]
    return [] if content is None else [Block("text", str(content))]


def has_attachment(content: Any) -> bool:
    if isinstance(content, str):
        return False
    return any(block.kind == "attachment" for block in read_blocks(content))


def read_call(call: Mapping[str, Any]) -> tuple[str, str, Any]:
    """Its id, its name, and its arguments as they were given: an object, or JSON in a string."""
    function = call.get("function") or call.get("custom") or call
    call_id = _first(call, "tool_use_id", "call_id", "toolUseId", "toolCallId", "id") or ""
    name = _first(function, "name", "toolName") or ""
    return str(call_id), str(name), _first(function, "args", "arguments", "input")


def to_tool_call(call_id: str, name: str, given: Any) -> ToolCall:
    return ToolCall(call_id, name, given if isinstance(given, str) else compact_json(given or {}))


def signature_of(block: Any, metadata: Mapping[str, Any]) -> str:
    """What binds one of Claude's thinking blocks to its conversation. Empty for any other block."""
    # LangChain spells Gemini's thoughts alike, and Gemini wants them back whatever came before.
    if not isinstance(block, dict) or metadata.get("model_provider") == "google_genai":
        return ""
    match block:
        case {"type": "non_standard", "value": inner}:
            return signature_of(inner, metadata)
        case (
            {"type": "thinking", "signature": str(signature)}
            | {"type": "redacted_thinking", "data": str(signature)}
            | {"type": "reasoning", "extras": {"signature": str(signature)}}
            | {"reasoning_content": {"signature": str(signature)}}
        ):
            return signature[-_SIGNATURE_END:]
    return ""


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)


def _read_block(block: dict[Any, Any]) -> Block:
    name, body = _name_and_body(block)
    if _REASONING.fullmatch(name) or block.get("thought") is True:
        return Block("reasoning")
    text = _first(block, "text", "refusal")
    if isinstance(text, str) and (name in _TEXTS or block.keys() <= {"type", "text", "index"}):
        return Block("text", text)
    if name == "nonstandard" and isinstance(block.get("value"), dict):
        return _read_block(block["value"])
    if name in _CALLS:
        return Block("call", call=body)
    if name in _RESULTS:
        return Block("result", text_of(_first(body, "content", "output", "response")), body)
    if (media := _MEDIA.fullmatch(name)) and _holds_media(block):
        return _attachment(block, body, media[1])
    if name == "textplain":
        return Block("attachment", "[file]")
    return Block("data", compact_json(_without_binary(block)))


def _name_and_body(block: dict[Any, Any]) -> tuple[str, dict[Any, Any]]:
    """A block's type and fields. Gemini and Bedrock give no type, but one key that holds all."""
    if isinstance(kind := block.get("type"), str):
        return _folded(kind), block
    names = {_folded(key): value for key, value in block.items() if value is not None}
    names.pop("thoughtsignature", None)
    names.pop("videometadata", None)
    if len(names) == 1:
        name, value = names.popitem()
        if isinstance(value, dict):
            return name, value
        if name == "text":
            return name, block
    return "", block


def _holds_media(block: dict[Any, Any]) -> bool:
    """A tool's own record of a file, such as a row of a listing, has only a name or a size."""
    keys = set(map(_folded, block)) - {"type"}
    return not keys or any(key in _CARRIERS or _MEDIA.fullmatch(key) for key in keys)


def _attachment(block: dict[Any, Any], body: dict[Any, Any], word: str) -> Block:
    from langchain_core.messages import HumanMessage

    try:
        standard: Mapping[str, Any] = HumanMessage([block]).content_blocks[0]
    except (TypeError, ValueError, LookupError, AttributeError):
        standard = {}  # A stranger's file can hold anything in any field.
    if isinstance(standard.get("text"), str):
        return Block("text", standard["text"])
    if isinstance(source := body.get("source"), dict) and "content" in source:
        return Block("text", text_of(source["content"]))
    mime = standard.get("mime_type") or _first(body, "mime_type", "mimeType", "mediaType")
    return Block("attachment", _placeholder(word, mime))


def _placeholder(*hints: object) -> str:
    """Each hint is a word such as `image`, or a MIME type."""
    words = (str(hint).partition("/")[0] for hint in hints)
    return f"[{next((word for word in words if word in ('image', 'audio', 'video')), 'file')}]"


def _without_binary(value: Any, mime: object = None) -> Any:
    """The value with a placeholder for each payload."""
    if isinstance(value, dict):
        mime = _first(value, "mime_type", "mimeType", "media_type") or mime
        return {
            key: _without_binary(inner, mime)
            for key, inner in value.items()
            if not ("type" in value and _OPAQUE_KEY.fullmatch(_folded(key)))
        }
    if isinstance(value, list):
        return [_without_binary(inner, mime) for inner in value]
    if isinstance(value, bytes | bytearray):
        return _placeholder(mime)
    if isinstance(value, str):
        if url := _DATA_URL.match(value):
            return _placeholder(url[1])
        if _BASE64.fullmatch(value):
            return _placeholder(mime)
    return value


def _thinking(fields: Mapping[str, Any]) -> Thinking | None:
    metadata = _optional(dict, fields.get("response_metadata")) or {}
    blocks = reversed(_optional(list, fields.get("content")) or [])
    if not (signature := next(filter(None, (signature_of(b, metadata) for b in blocks)), "")):
        return None
    match metadata.get(BINDING):
        case [str(prefix), str(previous)]:
            return Thinking(signature, prefix, previous)
        case [str(prefix), str(previous), str(tools)]:
            return Thinking(signature, prefix, previous, tools)
    return Thinking(signature)


def _joined(blocks: list[Block]) -> str:
    return "\n".join(block.text for block in blocks if block.text)


def _folded(name: object) -> str:
    return str(name).lower().translate(_SEPARATORS)


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _optional(kind: type, value: Any) -> Any:
    """A stranger's database can hold anything in any field."""
    return value if isinstance(value, kind) else None
