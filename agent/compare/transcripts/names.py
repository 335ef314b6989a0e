"""What people and programs call the speakers and the parts of a message."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from ...middleware.values import Role
from ...problems import Problem
from .notes import at_line, excerpt

_NOT_LETTERS = re.compile(r"[\W_]+")


def fold(name: str) -> str:
    """One spelling for `Tool Call ID`, `tool_call_id` and `toolCallId`."""
    return _fold(name[:200])


@lru_cache(maxsize=1_024)
def _fold(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().replace("ё", "е")
    return _NOT_LETTERS.sub("", name)


def spellings(names: str) -> tuple[str, ...]:
    return tuple(map(fold, names.split()))


ROLE_KEYS = spellings("role роль speaker from sender author кто автор отправитель говорящий")
TEXT_KEYS = spellings(
    "content text value message utterance message_text текст сообщение реплика содержание "
    "содержимое текст_сообщения"
)
CONVERSATION_KEYS = spellings(
    "conversation_id conv_id thread_id session_id dialog_id dialogue_id chat_id conversation "
    "thread session dialog dialogue chat диалог id_диалога номер_диалога разговор id_разговора "
    "беседа сессия id_сессии чат id_чата тред"
)

_ROLES: Mapping[Role, str] = {
    "system": "system developer система системный системный_промпт",
    "user": "user human customer client you me question q prompter "
    "пользователь человек клиент покупатель юзер вы я вопрос",
    "assistant": "assistant ai bot chatbot gpt chatgpt claude gemini bard bing model agent "
    "operator support answer a ассистент ии бот чат-бот помощник модель агент оператор "
    "поддержка ответ",
    "tool": "tool function observation tool_response tool_result function_response "
    "инструмент функция",
}
ROLES = {name: role for role, names in _ROLES.items() for name in spellings(names)}


def role_named(name: object, line: int) -> Role:
    if isinstance(name, str) and (role := ROLES.get(fold(name))):
        return role
    if name is None or not str(name).strip():
        raise at_line(line, Problem("The message has no role."))
    cause = Problem(
        "“{role}” is not a known role. Use user, assistant, system or tool.", role=excerpt(name)
    )
    raise at_line(line, cause)
