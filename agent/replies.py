"""Telling a whole reply from one that was cut, filtered, refused or left empty.

Providers send all of these with status 200, and LangChain returns them as messages.
"""

import re
from typing import Self

from langchain_core.exceptions import ModelError
from langchain_core.messages import BaseMessage

from .middleware.messages import to_message
from .problems import Problem

# These finish reasons mean a whole reply. They include the spellings of OpenAI-compatible servers.
# If a server streams its reason twice, LangChain joins the two, as in "stopstop".
_FINISHED = re.compile(
    r"(?:stop|stop_sequence|end|end_turn|eos|eos_token|completed?|tool_calls?|tool_use"
    r"|function_call)+",
    re.IGNORECASE,
)
_LONGEST_REFUSAL = 300

EMPTY = Problem("The model's reply was empty.")


class FinalProblem(Problem, ModelError):
    """A problem that is not retried. LangChain's summarizer retries all but a `ModelError`."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(problem.template, **problem.values)


class UnusableReply(FinalProblem):
    """A reply that must not enter a history."""


def check_reply(reply: BaseMessage, provider: str = "") -> None:
    if fault := reply_fault(reply, provider):
        raise UnusableReply.of(fault)


def reply_fault(reply: BaseMessage, provider: str) -> Problem | None:
    """Return why the reply must not enter a history, or `None` if the reply is whole."""
    metadata = reply.response_metadata
    detail = (metadata.get("incomplete_details") or {}).get("reason")
    reason = str(detail or metadata.get("finish_reason") or metadata.get("done_reason") or "")
    kind = metadata.get("normalized_finish_reason") or reason
    if blocked := blocked_prompt(reply):
        return blocked
    if words := _refusal(reply):
        return Problem("The model refused: {words}", words=words[:_LONGEST_REFUSAL])
    if kind == "refusal" and _FINISHED.fullmatch(reason):
        reason = "refusal"  # OpenAI refuses with an ordinary `stop`.
    if reason and not _FINISHED.fullmatch(reason):
        return _describe_stop(kind, reason)
    # LangChain checks this for the others, but does not know Ollama's `done_reason`.
    if not reason and provider == "ollama":
        return Problem("The reply was cut off.")
    if getattr(reply, "invalid_tool_calls", None):
        return Problem("The model wrote a tool call that cannot be read.")
    if not to_message(reply).full_text.strip():
        return EMPTY
    return None


def blocked_prompt(reply: BaseMessage) -> Problem | None:
    """Return why Gemini blocked the prompt, if it did. It then gives no finish reason."""
    feedback = reply.response_metadata.get("prompt_feedback") or {}
    if reason := feedback.get("block_reason"):
        name = getattr(reason, "name", reason)
        return Problem("The provider's filter blocked the request ({reason}).", reason=name)
    return None


def _describe_stop(kind: str, reason: str) -> Problem:
    if kind in ("length", "context_exceeded"):
        return Problem("The reply was cut off at the model's limit ({reason}).", reason=reason)
    if kind in ("refusal", "content_filter"):
        return Problem("The provider refused or filtered the reply ({reason}).", reason=reason)
    return Problem("The model stopped before its reply was complete ({reason}).", reason=reason)


def _refusal(reply: BaseMessage) -> str:
    """Return the words with which the model refused. OpenAI keeps them apart from the text."""
    blocks = reply.content if isinstance(reply.content, list) else []
    holders = [reply.additional_kwargs, *(block for block in blocks if isinstance(block, dict))]
    return " ".join(str(holder["refusal"]) for holder in holders if holder.get("refusal"))
