"""Making Ollama fail on a history that is too long, which it would otherwise shorten unsaid."""

import json
import os
from typing import Any

import httpx
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage

from ..middleware.tokens import count_tokens
from ..problems import Problem

CONTEXT_TOKENS = 16_384
_CONTEXT_VARIABLE = "OLLAMA_CONTEXT_LENGTH"


def ollama_options(url: str, key: str, timeout: float) -> dict[str, Any]:
    size = _context_size()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return {
        "base_url": url or None,
        "num_ctx": size,
        # `auth` is the one place where its Python client lets a request be changed.
        "client_kwargs": {"timeout": timeout, "headers": headers, "auth": _without_truncation},
        "callbacks": [_SizeCheck(size)],
    }


class _SizeCheck(BaseCallbackHandler):
    raise_error = True

    def __init__(self, context_size: int) -> None:
        self._context_size = context_size

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],  # noqa: ARG002
        messages: list[list[BaseMessage]],
        **_: Any,
    ) -> None:
        # For servers too old to know `truncate`.
        if (size := count_tokens(messages[0])) > self._context_size:
            raise ContextOverflowError(f"{size} > {_CONTEXT_VARIABLE}={self._context_size}")


def _without_truncation(request: httpx.Request) -> httpx.Request:
    """Only the server knows the model's own tokens, and the size at which it caps `num_ctx`."""
    body = json.loads(request.content) | {"truncate": False, "shift": False}
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    return httpx.Request(
        request.method, request.url, headers=headers, json=body, extensions=request.extensions
    )


def _context_size() -> int:
    value = os.environ.get(_CONTEXT_VARIABLE, "").strip() or "0"
    if not value.isdecimal():
        raise Problem(
            "The setting {name} must be a whole number, not “{value}”.",
            name=_CONTEXT_VARIABLE,
            value=value,
        )
    return int(value) or CONTEXT_TOKENS
