"""Making a real model raise an error where its client would report a success.

The checks are set on the model itself, so they hold wherever the model is called.
"""

import json
import logging
import sys
from typing import Any

import httpx
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError, ModelError
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from .. import settings
from ..middleware.recorder.request import tool_definitions
from ..middleware.tokens import count_tokens, tool_tokens
from ..problems import Problem
from ..replies import check_reply

OLLAMA_CONTEXT_TOKENS = 16_384
_OLLAMA_CONTEXT_VARIABLE = "OLLAMA_CONTEXT_LENGTH"


class UnreadableAnswerError(ModelError):
    """The client could not parse what the server sent, such as a web page with status 200."""


class ReplyCheck(BaseCallbackHandler):
    """Raise an error for a reply that is cut, refused, filtered, empty or unreadable."""

    raise_error = True

    def __init__(self, provider: str) -> None:
        self._provider = provider

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        generation = response.generations[0][0]
        if isinstance(generation, ChatGeneration):
            check_reply(generation.message, self._provider)

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        # No client has an error class for this. Each fails wherever its parser happens to.
        is_parser_error = isinstance(error, ValueError | TypeError | LookupError | AttributeError)
        if is_parser_error and not isinstance(error, ModelError):
            raise UnreadableAnswerError(str(error)) from error


def ollama_options(url: str, key: str, timeout: float) -> dict[str, Any]:
    """Return options under which Ollama fails on a long history. By default it cuts it silently."""
    size = settings.whole_number(_OLLAMA_CONTEXT_VARIABLE) or OLLAMA_CONTEXT_TOKENS
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return {
        "base_url": url or None,
        "num_ctx": size,
        # `auth` is the one place where Ollama's Python client lets a request be changed.
        "client_kwargs": {"timeout": timeout, "headers": headers, "auth": _without_truncation},
        "callbacks": [_OllamaSizeCheck(size)],
    }


def _without_truncation(request: httpx.Request) -> httpx.Request:
    """Ask the server to refuse a long prompt. Only the server knows the model's own tokens."""
    body = json.loads(request.content) | {"truncate": False, "shift": False}
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    return httpx.Request(
        request.method, request.url, headers=headers, json=body, extensions=request.extensions
    )


class _OllamaSizeCheck(BaseCallbackHandler):
    """Refuse a long prompt by our own count, for servers that are too old to know `truncate`."""

    raise_error = True

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],  # noqa: ARG002
        messages: list[list[BaseMessage]],
        *,
        invocation_params: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        size = count_tokens(messages[0]) + tool_tokens(tool_definitions(invocation_params or {}))
        if size > self._limit:
            raise ContextOverflowError(f"{size} > {_OLLAMA_CONTEXT_VARIABLE}={self._limit}")


def _is_unintended(_: logging.LogRecord) -> bool:
    """LangChain logs whatever a callback raises. Hide the errors that ours raise on purpose."""
    return not isinstance(sys.exception(), Problem | ModelError)


logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_unintended)
