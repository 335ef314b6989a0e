"""Find the messages in a span's input or output, which may hold any JSON at all."""

import json
import re
from typing import Any, Literal

from .names import RecordFields, is_message, spellings, type_of

Side = Literal["user", "assistant"]

_JSON_START = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*[]\[{"'])""")
_SYSTEM_KEYS = spellings("system instructions system_prompt system_instruction")
_HISTORY_KEYS = spellings("chat_history history")
# The first of these fields that holds a message or a text is read.
_KEYS = {
    "user": spellings(
        "messages contents input question query message user_message user_input new_message "
        "prompt prompts text content kwargs args request body"
    ),
    "assistant": spellings(
        "messages generations choices candidates message output outputs answer response reply "
        "result completion text content"
    ),
}
_ALTERNATIVES = spellings("generations choices candidates")
_SPEAKER = re.compile(r"^(System|Human|AI|Tool):(?: |$)", re.MULTILINE)
_BLOCKS = spellings("text input_text output_text")


def parsed(value: Any) -> Any:
    """Return the JSON inside a string, which an export may have encoded more than once.

    JSON that was cut short, or Python's `repr`, gives None, so that it is not taken for a text.
    """
    while isinstance(value, str) and (value.startswith('"') or _JSON_START.match(value)):
        try:
            value = json.loads(value)
        except ValueError:
            return None if _JSON_START.match(value.removeprefix('"').replace("\\", "")) else value
    return value


def messages_in(value: Any, side: Side) -> list[Any]:
    """Return the messages in the value. A text with no role is `side`'s, and comes as a tuple."""
    value = parsed(value)
    if isinstance(value, str):
        return [(side, value)] if value.strip() else []
    if isinstance(value, list):
        return _in_list(value, side)
    if not isinstance(value, dict):
        return []
    fields = RecordFields(value)
    if fields.has("lc") and not _is_langchain_message(value):
        return messages_in(fields.peek("kwargs"), side)
    for key in ("message", "content"):
        if not fields.has("role") and is_message(fields.peek(key)):
            return messages_in(fields.peek(key), side)
    if is_message(value):
        return [] if defines_a_tool(value) else [value]
    for key in _KEYS[side]:
        inner = fields.peek(key)
        if key in _ALTERNATIVES:
            while isinstance(inner, list) and inner:
                inner = inner[0]
        if messages := _in_prompt(inner, key) or messages_in(inner, side):
            return _context_in(fields) + messages if side == "user" else messages
    return []


def request_in(given: Any, returned: Any) -> list[Any]:
    """Return the messages of a request, with a system prompt that only its response may show."""
    sent = messages_in(given, "user")
    match returned:
        case {"object": "response", "instructions": str(system)} if not has_system(sent):
            return [("system", system), *sent]
    return sent


def data_in(output: Any) -> str | None:
    """Return an output that holds no message as JSON, or None if it is a broken or failed reply."""
    value = parsed(output)
    if value is None:
        return None if output and output != "null" else ""
    fields = RecordFields(value)
    if fields.has(*_KEYS["assistant"], "error", "interrupt", "lc"):
        return None if any(fields.source.values()) else ""
    if isinstance(value, str) or value in ([], {}):
        return ""
    return json.dumps(value, ensure_ascii=False)


def has_system(messages: list[Any]) -> bool:
    match messages:
        case [("system", _) | {"role": "system" | "developer"}, *_]:
            return True
    return False


def _in_prompt(value: Any, key: str) -> list[Any]:
    """Split a prompt in which LangChain has written a list of messages as one text."""
    text = value[0] if isinstance(value, list) and len(value) == 1 else value
    if key not in ("prompt", "prompts") or not isinstance(text, str):
        return []
    preamble, *parts = _SPEAKER.split(text)
    if not parts or (preamble and not text.rstrip().endswith("\nAI:")):
        return []
    pairs = [("system", preamble), *zip(parts[::2], parts[1::2], strict=True)]
    return [{"role": role.lower(), "content": said.strip()} for role, said in pairs if said.strip()]


def _in_list(items: list[Any], side: Side) -> list[Any]:
    if is_message(items):
        return [items]
    objects = [item for item in items if isinstance(item, dict)]
    if any(type_of(item) in _BLOCKS for item in objects):
        return [(side, items)]
    if len(items) == 1:  # This is a batch of one request, or a function's one argument.
        return messages_in(items[0], side)
    if any(map(is_message, items)):
        return [item for item in items if not defines_a_tool(item)]
    return []


def _context_in(fields: RecordFields) -> list[Any]:
    """Return the system prompt and the history that stand beside a request's messages."""
    settings = fields.take_object("config") or fields  # Gemini's prompt is among its settings.
    system = settings.take(*_SYSTEM_KEYS, of=(str, list, dict))
    if isinstance(system, dict):
        system = system.get("parts")
    history = fields.take(*_HISTORY_KEYS, of=list) or []
    context = [("system", system)] if system else []
    return context + list(filter(is_message, history))


def _is_langchain_message(value: dict[str, Any]) -> bool:
    """Tell a message from the other objects that LangChain serializes, such as a generation."""
    path = value.get("id")
    return isinstance(path, list) and "messages" in path


def defines_a_tool(item: Any) -> bool:
    """Langfuse lists a request's tool definitions among its messages, under the role `tool`."""
    match item:
        case {"role": "tool", "content": dict(definition)} if "tool_call_id" not in item:
            return not definition.keys().isdisjoint(("function", "input_schema", "parameters"))
    return False
