"""A chat model that needs no key and no network. It is rules, not an LLM."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ...middleware.messages import to_message
from ...middleware.tokens import count_tokens
from ...middleware.values import Message
from .reply import reply_to
from .summary import messages_to_summarize, summarize

_FEW_WORDS = re.compile(r"(?:\s*\S+){1,3}\s*")


class OfflineChatModel(BaseChatModel):
    """Answers from its prompt alone, so it knows exactly what a memory policy left there.

    Example:
        ```python
        model = OfflineChatModel()
        assert model.invoke("My name is Anna. What is my name?").text == "Your name is Anna."
        assert model.invoke("What is my name?").text == "I don't know your name."
        ```
    """

    context_window: int = 128_000
    """The most tokens that the model accepts in a prompt."""

    def __init__(self, context_window: int = 128_000, **fields: Any) -> None:
        fields.setdefault("profile", {"max_input_tokens": context_window})
        super().__init__(**{"context_window": context_window, **fields})

    @property
    def _llm_type(self) -> str:
        return "offline"

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        **_options: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        return generate_from_stream(self._stream(*args, **options))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,  # noqa: ARG002
        run_manager: CallbackManagerForLLMRun | None = None,  # noqa: ARG002
        **options: Any,
    ) -> Iterator[ChatGenerationChunk]:
        names = [tool.get("function", {}).get("name") for tool in options.get("tools", ())]
        reply = self._reply(messages, names)
        *pieces, last = _FEW_WORDS.findall(reply.text) or [""]
        for piece in pieces:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
        calls = [
            tool_call_chunk(name=call.name, args=call.arguments, id=call.id, index=index)
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(
            message=AIMessageChunk(content=last, tool_call_chunks=calls, chunk_position="last"),
            generation_info={"finish_reason": "stop"},
        )

    def _reply(self, messages: Sequence[BaseMessage], tools: Sequence[str]) -> Message:
        prompt = [to_message(message) for message in messages]
        size = count_tokens(prompt)
        if size > self.context_window:
            raise ContextOverflowError(
                f"This model's maximum context length is {self.context_window} tokens. "
                f"However, your messages resulted in {size} tokens."
            )
        history = messages_to_summarize(prompt)
        if history is not None:
            return Message("", "assistant", summarize(history))
        return reply_to(prompt, tools)
