"""The one parser of messages and their content blocks, in every provider's spelling.

It does not use LangChain's `content_blocks`. That leaves Gemini's media and several providers'
reasoning unread, and importing LangChain would delay each command that only reads a database.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from .values import Message, ProviderReport, Role, Thinking, ToolCall

ROLES: Mapping[str, Role] = {
    "system": "system",
    "developer": "system",
    "SystemMessageChunk": "system",
    "user": "user",
    "human": "user",
    "HumanMessageChunk": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "tool": "tool",
    "function": "tool",
    "ToolMessageChunk": "tool",
    "remove": "remove",
}
SUMMARY_SOURCES = ("summarization", "pin", "recall")
"""A message with one of these as its `lc_source` stands in for older messages."""
BINDING = "thinking_follows"
"""A reply's `response_metadata` notes under this key what the reply's thinking followed."""

# These are the names of blocks and of their keys, in lower case and without separators.
_TEXTS = {"text", "inputtext", "outputtext", "textplain", "refusal"}
_CALLS = {"tooluse", "toolcall", "functioncall", "customtoolcall", "invalidtoolcall"}
_RESULTS = {"toolresult", "functionresponse", "functioncalloutput", "customtoolcalloutput"}
_REASONING = re.compile(r"(?:redacted)?(?:thinking|reasoning)\w*|summarytext|thoughts?")
_MEDIA = re.compile(
    r"(?:input|output)?(image|audio|video|file|document|media|inlinedata|assetpointer)"
    r"(?:url|file|data|generationcall|assetpointer)?"
)
_PAYLOAD_KEYS = {"source", "url", "base64", "data", "result", "fileid", "fileuri", "sourcetype"}
_OPAQUE_KEY = re.compile(r"encrypted\w*|(?:thought)?signature")
_SEPARATORS = str.maketrans("", "", "_-.")

_MIME_KEYS = ("mime_type", "mimeType", "media_type", "mediaType")
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?[^,\s]{0,200};base64,")
_BASE64 = re.compile(r"[\w+/\r\n-]{256,}={0,2}\s*", re.ASCII)
_SIGNATURE_CHARS = 32


class Block(NamedTuple):
    """One part of a message's content, and what the part adds to the message's text."""

    kind: Literal["text", "attachment", "reasoning", "call", "result", "data"]
    text: str = ""
    call: Mapping[str, Any] | None = None
    """The fields of a call or a result, which `read_call` reads."""


def to_message(source: Any) -> Message:
    """Read a LangChain message, a dict in LangChain's or a provider's format, or `(role, text)`."""
    if isinstance(source, Message):
        return source
    fields = _fields_of(source)
    extras = fields.get("additional_kwargs") or {}
    usage = fields.get("usage_metadata") or {}
    metadata = _if_type(dict, fields.get("response_metadata")) or {}
    origin = extras.get("lc_source")

    text = fields.get("content")
    calls = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    calls = calls or extras.get("tool_calls") or []
    thinking = None
    if not isinstance(text, str):
        blocks = read_blocks(text)
        text = _join(blocks)
        calls = calls or [block.call for block in blocks if block.kind == "call" and block.call]
        if any(block.kind == "reasoning" for block in blocks):
            thinking = _read_thinking(fields)

    return Message(
        id=str(fields.get("id") or ""),
        role=role_of(fields),
        text=text or _if_type(str, fields.get("refusal") or extras.get("refusal")) or "",
        tool_calls=tuple(to_tool_call(*read_call(call)) for call in calls),
        tool_call_id=_if_type(str, fields.get("tool_call_id")),
        name=_if_type(str, fields.get("name")),
        summary=origin if origin in SUMMARY_SOURCES else None,
        reported_input=_if_type(int, usage.get("input_tokens")),
        reported_output=_if_type(int, usage.get("output_tokens")),
        cache_read=_read_cached_tokens(usage),
        thinking=thinking,
        provider=_read_provider_report(fields),
        is_context_edited="context_editing" in metadata,
    )


def role_of(source: Any) -> Role:
    """Return the role of a LangChain message or a dict. An unknown role reads as the user's."""
    fields = source if isinstance(source, dict) else vars(source)
    return ROLES.get(fields.get("role") or fields.get("type") or "", "user")


def to_openai(message: Message) -> dict[str, Any]:
    """Return the message in OpenAI's chat format, which our exports use."""
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.tool_calls:
        fields["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
    if message.tool_call_id is not None:
        fields["tool_call_id"] = message.tool_call_id
    if message.name:
        fields["name"] = message.name
    return fields


def text_of(content: Any) -> str:
    """Return the text of a string or of content blocks.

    An attachment reads as `[image]`, `[audio]`, `[video]` or `[file]`, and reasoning as nothing.
    """
    return content if isinstance(content, str) else _join(read_blocks(content))


def has_attachment(content: Any) -> bool:
    if isinstance(content, str):
        return False
    return any(block.kind == "attachment" for block in read_blocks(content))


def read_blocks(content: Any) -> list[Block]:
    if content is None:
        return []
    if isinstance(content, list):
        return [block for part in content for block in read_blocks(part)]
    if isinstance(content, dict):
        return [_read_block(content)]
    if isinstance(content, bytes | bytearray):
        return [Block("attachment", "[file]")]
    return [Block("text", str(content))]


def read_call(call: Mapping[str, Any]) -> tuple[str, str, Any]:
    """Return a call's id, its name, and its arguments as given: an object, or JSON in a string."""
    function = call.get("function") or call.get("custom") or call
    call_id = _first(call, "tool_use_id", "call_id", "toolUseId", "toolCallId", "id") or ""
    name = _first(function, "name", "toolName") or ""
    return str(call_id), str(name), _first(function, "args", "arguments", "input")


def to_tool_call(call_id: str, name: str, arguments: Any) -> ToolCall:
    if not isinstance(arguments, str):
        arguments = compact_json(arguments or {})
    return ToolCall(call_id, name, arguments)


def signature_of(block: Any, metadata: Mapping[str, Any]) -> str:
    """Return the end of the signature of a thinking block of Claude's, and "" for other blocks."""
    # LangChain spells Gemini's thoughts alike, but Gemini wants them back whatever came before.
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
            return signature[-_SIGNATURE_CHARS:]
    return ""


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)


def _fields_of(source: Any) -> dict[str, Any]:
    if isinstance(source, list | tuple):
        role, content = source
        return {"role": role, "content": content}
    return source if isinstance(source, dict) else vars(source)


def _read_cached_tokens(usage: Mapping[str, Any]) -> int | None:
    details = _if_type(dict, usage.get("input_token_details")) or {}
    # langchain-openai puts the service tier before the name, as in `flex_cache_read`.
    for name, tokens in details.items():
        if str(name).endswith("cache_read") and isinstance(tokens, int):
            return tokens
    return None


def _read_thinking(fields: Mapping[str, Any]) -> Thinking | None:
    """Return the reply's last signed thinking, with the note of what the thinking followed."""
    metadata = _if_type(dict, fields.get("response_metadata")) or {}
    for block in reversed(_if_type(list, fields.get("content")) or []):
        if signature := signature_of(block, metadata):
            match metadata.get(BINDING):
                case ([str(), str()] | [str(), str(), str()]) as binding:
                    return Thinking(signature, *binding)
            return Thinking(signature)
    return None


def _read_provider_report(fields: Mapping[str, Any]) -> ProviderReport | None:
    metadata = _if_type(dict, fields.get("response_metadata")) or {}
    blocks = _if_type(list, fields.get("content")) or []
    if not metadata and not blocks:
        return None
    response_id = _if_type(str, metadata.get("id")) or ""
    report = ProviderReport(
        response_id=response_id if response_id.startswith("resp_") else "",
        compaction=_read_compaction(blocks),
        cleared_results=_count_cleared_results(metadata),
    )
    return None if report == ProviderReport() else report


def _read_compaction(blocks: list[Any]) -> str | None:
    for block in reversed(blocks):
        match block:
            case {"type": "non_standard", "value": {"type": "compaction"} as inner}:
                return _read_compaction([inner])
            case {"type": "compaction", "content": str(summary)} if summary:
                return summary
            # OpenAI's has no `content`. Anthropic ignores a block whose content is null.
            case {"type": "compaction", "encrypted_content": str()} if "content" not in block:
                return ""
    return None


def _count_cleared_results(metadata: Mapping[str, Any]) -> int | None:
    management = _if_type(dict, metadata.get("context_management")) or {}
    total = 0
    for edit in _if_type(list, management.get("applied_edits")) or ():
        match edit:
            case {"type": str(kind)} if kind.startswith("clear_thinking"):
                continue
            case {"cleared_tool_uses": int(count)}:
                total += count
            case _:
                return None
    return total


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
    if name == "textplain":
        return Block("attachment", "[file]")
    media = _MEDIA.fullmatch(name)
    if media and _holds_media(block):
        return _read_attachment(body, media[1])
    return Block("data", compact_json(_without_binary(block)))


def _name_and_body(block: dict[Any, Any]) -> tuple[str, dict[Any, Any]]:
    """Return a block's type and fields. Gemini and Bedrock put the fields under the type's name."""
    if isinstance(block.get("type"), str):
        return _fold(block["type"]), block
    fields = {_fold(key): value for key, value in block.items() if value is not None}
    fields.pop("thoughtsignature", None)
    fields.pop("videometadata", None)
    if len(fields) == 1:
        name, value = fields.popitem()
        if isinstance(value, dict):
            return name, value
        if name == "text":
            return name, block
    return "", block


def _holds_media(block: dict[Any, Any]) -> bool:
    """Tell an attachment from a tool's record of a file, which has only a name or a size."""
    keys = {_fold(key) for key in block} - {"type"}
    return not keys or any(key in _PAYLOAD_KEYS or _MEDIA.fullmatch(key) for key in keys)


def _read_attachment(body: dict[Any, Any], medium: str) -> Block:
    """Read a document of plain text as that text, and any other attachment as one word."""
    match body:
        case (
            {"source_type": "text", "text": document}
            | {"source_type": "text", "url": document}
            | {"source": {"type": "text", "data": document}}
            | {"source": {"text": document}}
            | {"source": {"content": document}}
        ):
            return Block("text", text_of(document))
    return Block("attachment", _placeholder(medium, _first(body, *_MIME_KEYS)))


def _placeholder(*hints: object) -> str:
    """Return the word for an attachment. A hint is a word such as `image`, or a MIME type."""
    for hint in hints:
        medium = str(hint).partition("/")[0]
        if medium in ("image", "audio", "video"):
            return f"[{medium}]"
    return "[file]"


def _without_binary(value: Any, mime: object = None) -> Any:
    """Return a copy of an unknown block, with a placeholder for each binary payload."""
    if isinstance(value, dict):
        mime = _first(value, *_MIME_KEYS) or mime
        return {
            key: _without_binary(inner, mime)
            for key, inner in value.items()
            if not ("type" in value and _OPAQUE_KEY.fullmatch(_fold(key)))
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


def _join(blocks: list[Block]) -> str:
    return "\n".join(block.text for block in blocks if block.text)


def _fold(name: object) -> str:
    return str(name).lower().translate(_SEPARATORS)


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if fields.get(key) is not None:
            return fields[key]
    return None


def _if_type(kind: type, value: Any) -> Any:
    """Return the value if it has that type. A stranger's database can hold anything anywhere."""
    return value if isinstance(value, kind) else None
