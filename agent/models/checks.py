"""Callbacks that are set on a real model, so that they hold wherever it is called."""

import logging
import sys
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ModelError
from langchain_core.outputs import ChatGeneration, LLMResult

from ..problems import Problem
from ..replies import checked


class UnreadableAnswerError(ModelError):
    """The client stumbled over what the server sent, such as a web page with status 200."""


class ReplyCheck(BaseCallbackHandler):
    raise_error = True

    def __init__(self, provider: str) -> None:
        self._provider = provider

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        if isinstance(generation := response.generations[0][0], ChatGeneration):
            checked(generation.message, self._provider)

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        # No client has a class for this: each fails wherever its parser happens to.
        stumbled = isinstance(error, ValueError | TypeError | LookupError | AttributeError)
        if stumbled and not isinstance(error, ModelError):
            raise UnreadableAnswerError(str(error)) from error


def _is_unintended(_: logging.LogRecord) -> bool:
    """LangChain logs whatever a callback raises. Ours raise on purpose."""
    return not isinstance(sys.exception(), Problem | ModelError)


logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_unintended)
