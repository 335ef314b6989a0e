"""What people and programs call the speakers and the fields of a message."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from ...middleware.messages import ROLES
from ...middleware.values import Role
from ...problems import Problem
from .notes import Notes, excerpt

_NOT_LETTERS = re.compile(r"[\W_]+")


@lru_cache(maxsize=1_024)
def fold(name: str) -> str:
    """Return the one spelling that `Tool Call ID`, `tool_call_id` and `toolCallId` share."""
    name = unicodedata.normalize("NFKC", name).casefold().replace("ё", "е")
    return _NOT_LETTERS.sub("", name)


def spellings(names: str) -> tuple[str, ...]:
    """Fold each of the names, which spaces separate."""
    return tuple(map(fold, names.split()))


ROLE_KEYS = spellings("role роль speaker from sender author кто автор отправитель говорящий")
TEXT_KEYS = spellings(
    "content text value message utterance message_text текст сообщение реплика содержание "
    "содержимое текст_сообщения"
)
CONTENT_KEYS = (*TEXT_KEYS, "parts", "refusal")
# The types of calls and results that stand in a list of messages by themselves.
TOOL_ITEMS = spellings(
    "function_call function_call_output custom_tool_call custom_tool_call_output tool_call tool_use"
)
CONVERSATION_KEYS = spellings(
    "conversation_id conv_id thread_id session_id dialog_id dialogue_id chat_id conversation "
    "thread session dialog dialogue chat диалог id_диалога номер_диалога разговор id_разговора "
    "беседа сессия id_сессии чат id_чата тред"
)
# Nearly every record has these fields, and nothing is lost with them.
_UNREPORTED_KEYS = ("id", "type", "object", "lc")
_SHOWN_FIELDS = 12
_EMPTY: tuple[object, ...] = (None, "", [], {})

_INFORMAL_ROLES: Mapping[Role, str] = {
    "system": "система системный системный_промпт",
    "user": "customer client you me question q prompter "
    "пользователь человек клиент покупатель юзер вы я вопрос",
    "assistant": "bot chatbot gpt chatgpt claude gemini bard bing model agent operator support "
    "answer a ассистент ии бот чат-бот помощник модель агент оператор поддержка ответ",
    "tool": "observation tool_response tool_result function_response инструмент функция",
}
SPEAKERS: Mapping[str, Role] = {
    **{fold(name): role for name, role in ROLES.items() if role != "remove"},
    **{name: role for role, names in _INFORMAL_ROLES.items() for name in spellings(names)},
}
"""The role of each folded name: those of providers and LangChain, and then those of people."""


def role_named(name: object) -> Role:
    """Return the speaker's role, or raise a `Problem` that lists the roles."""
    if isinstance(name, str) and fold(name) in SPEAKERS:
        return SPEAKERS[fold(name)]
    if name is None or not str(name).strip():
        raise Problem("The message has no role.")
    raise Problem(
        "“{role}” is not a known role. Use user, assistant, system or tool.", role=excerpt(name)
    )


class RecordFields:
    """An object's fields by their folded names. It knows which fields have not been taken yet."""

    def __init__(self, source: object) -> None:
        self.source: dict[str, Any] = source if isinstance(source, dict) else {}
        self._names: dict[str, str] = {}
        for name in self.source:
            key = fold(name)
            if key in self._names:
                key = f"{key} {name}"  # No reader asks for this key, so the field is reported.
            self._names[key] = name

    def has(self, *keys: str) -> bool:
        return not self._names.keys().isdisjoint(keys)

    def peek(self, key: str) -> Any:
        return self.source[self._names[key]] if key in self._names else None

    def take(self, *keys: str, of: Any = object) -> Any:
        """Take the first of these fields that holds something of the type `of`, or return None."""
        for key in keys:
            if key not in self._names:
                continue
            value = self.peek(key)
            if isinstance(value, of) and value not in _EMPTY:
                del self._names[key]
                return value
        return None

    def take_label(self, *keys: str) -> str:
        """Take an id or a name, which may be a number. Return "" if there is none."""
        value = self.take(*keys, of=(str, int, float))
        return "" if value is None else str(value).strip()

    def take_object(self, *keys: str) -> "RecordFields | None":
        value = self.take(*keys, of=dict)
        return RecordFields(value) if value else None

    def report_rest(self, notes: Notes) -> None:
        """Note each field that holds something and was never taken."""
        for key, name in self._names.items():
            if self.source[name] not in _EMPTY and key not in _UNREPORTED_KEYS:
                notes.unread(name)


def is_message(value: Any) -> bool:
    """Return whether the value is a message, bare or in an envelope, or a `[role, text]` pair."""
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str) and fold(value[0]) in SPEAKERS
    fields = RecordFields(value)
    if fields.has("messages", "conversations") or is_program_log(fields):
        return False
    if fields.has("role", "lc") or (fields.has(*ROLE_KEYS) and fields.has(*CONTENT_KEYS)):
        return True
    kind = type_of(fields.source)
    if kind in TOOL_ITEMS:
        return True
    # A log's own remarks are of type `system`, and have a subtype.
    if kind in SPEAKERS and fields.has("data", *TEXT_KEYS) and not fields.has("subtype"):
        return True
    inner = fields.peek("message") or fields.peek("payload")
    return isinstance(inner, dict) and is_message(inner)


def is_program_log(fields: RecordFields) -> bool:
    """Recognise a line of a program's own log, whatever role or type it also gives."""
    has_level = fields.has("level", "levelname", "severity")
    return has_level and isinstance(fields.peek("message"), str) and not fields.has("content")


def type_of(value: dict[str, Any]) -> str:
    kind = value.get("type", value.get("Type"))
    return fold(kind) if isinstance(kind, str) else ""


def field_names(names: Collection[str]) -> str:
    shown = ", ".join(map(excerpt, list(names)[:_SHOWN_FIELDS]))
    return f"{shown}, …" if len(names) > _SHOWN_FIELDS else shown


def unknown_shape(record: dict[str, Any]) -> Problem:
    """Return the refusal of an object. It names the fields, and those of the objects in a list."""
    names = []
    for name, value in record.items():
        match value:
            case [dict(first), *_]:
                names.append(f"{name} ({field_names(first)})")
            case _:
                names.append(name)
    return Problem(
        "This object is in no known format. Its fields: {names}. The formats that are read:"
        " a “messages” list with a role and a content in each, OpenAI, Anthropic, Bedrock, Gemini,"
        " LangChain, ShareGPT, and the exports of LangSmith, Langfuse, OpenTelemetry, Telegram,"
        " ChatGPT and Claude.",
        names=field_names(names) or "—",
    )
