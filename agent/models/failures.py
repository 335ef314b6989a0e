"""Turning whatever a model call raised into a `Problem` that names the cause and holds no key."""

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import httpx
import httpx2
from langchain.agents.middleware import PIIDetectionError
from langchain_core import exceptions

from ..middleware.values import Message
from ..problems import Problem
from ..replies import blocked_prompt
from .checks import UnreadableAnswerError
from .providers import KEY_VARIABLES, ModelChoice, base_url, provider_id, withheld_key

_STATUSES = {
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelPermissionDeniedError: 403,
    exceptions.ModelNotFoundError: 404,
    exceptions.ModelRateLimitError: 429,
    exceptions.ModelInvalidRequestError: 400,
    exceptions.ModelAPIError: 500,
}
# Ollama's client uses httpx and the others its fork. Both raise their own errors in mid-stream.
_TIMEOUT = (exceptions.ModelTimeoutError, httpx.TimeoutException, httpx2.TimeoutException)
_UNREACHED = (exceptions.ModelConnectionError, httpx.ConnectError, httpx2.ConnectError)
_CUT = (
    exceptions.IncompleteStreamError,
    httpx.RemoteProtocolError,
    httpx.ReadError,
    httpx2.RemoteProtocolError,
    httpx2.ReadError,
)
_OVERFLOW = re.compile(r"maximum context|context size|exceeds? the context", re.IGNORECASE)
_WEB_PAGE = re.compile(r"<(?:!doctype|html|head|body)\b", re.IGNORECASE)
# This matches the word itself, and not a part of a path that the server quotes.
_ABOUT_MODEL = re.compile(r"(?<![/\w])models?\b", re.IGNORECASE)
# Each client adds these endings to the base URL by itself.
_ADDED_BY_OPENAI = re.compile(r"(?<=/v1)(?:/v1)+$|/chat(?:/completions)?$|/responses$")
_ADDED_BY_OTHERS = re.compile(r"/(?:v1|v1beta)(?:/.*)?$|/api(?:/chat)?$")
_LONGEST_DETAIL = 400
_LONGEST_QUOTE = 80

_HIDDEN = "[key]"
# Providers quote a rejected key with its middle masked: sk-ab*****wxyz.
_MASKED = re.compile(r"(?<![\w-])([\w-]*)(?:\*{3,}|\.{3}|…|•{3,})([\w-]*)")
_KEY_SHAPED = re.compile(r"\b(?:sk-[\w*-]{12,}|AIza[\w*-]{12,})")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")


def explain(error: BaseException, choice: ModelChoice, stored: Sequence[Message] = ()) -> Problem:
    """Return the error as a `Problem` that is safe to store and to show.

    `stored` is the thread's history, in which the cause may lie.
    """
    known = [choice.api_key, *(os.environ.get(name, "") for name in KEY_VARIABLES)]
    # The longest key is hidden first, since one key may contain another.
    keys = sorted((key.strip() for key in known if key.strip()), key=len, reverse=True)
    if isinstance(error, PIIDetectionError):
        error = _describe_block(error, stored, keys)
    elif not isinstance(error, Problem):
        # Hide keys before cutting, or the cut could leave half a key that no longer matches.
        detail = _hide_keys(_detail(error), keys)[:_LONGEST_DETAIL]
        error = _diagnose(error, choice, detail)
    return _without_keys(error, keys)


def _describe_block(
    error: PIIDetectionError, stored: Sequence[Message], keys: list[str]
) -> Problem:
    """Say which message `PIIMiddleware` blocked, without the data that it found there."""
    advice = Problem(
        "To go on, change its strategy from block to redact and retry, or start a new thread."
    )
    said = [message for message in stored if message.role == "user"]
    for message in said:
        text = message.text
        if not all(text.startswith(match["value"], match["start"]) for match in error.matches):
            continue
        if message is said[-1]:
            return Problem(
                "PIIMiddleware blocked this message, since it holds personal data ({type}). It"
                " stays in the history, where it blocks later turns too. {advice}",
                type=error.pii_type,
                advice=advice,
            )
        for match in error.matches:
            text = text.replace(match["value"], f"<{error.pii_type}>")
        return Problem(
            "PIIMiddleware blocked this turn because of an earlier message, which is still in the"
            " history: “{text}”. {advice}",
            text=_shortened(_hide_keys(text, keys)),
            advice=advice,
        )
    return Problem(
        "PIIMiddleware blocked this turn, since a message, a reply or a tool's result holds"
        " personal data ({type}). {advice}",
        type=error.pii_type,
        advice=advice,
    )


def _shortened(text: str) -> str:
    line = " ".join(text.split()).removesuffix(".")
    return line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "…"


def _diagnose(error: BaseException, choice: ModelChoice, detail: str) -> Problem:
    model = choice.name
    if isinstance(error, exceptions.ContextOverflowError) or _OVERFLOW.search(detail):
        return Problem(
            "The history no longer fits the context window of {model}. "
            "Choose a policy that shortens it. ({detail})",
            model=model,
            detail=detail,
        )
    if _is_caused_by(error, _TIMEOUT):
        return Problem("{model} did not answer in time.", model=model)
    if _is_caused_by(error, _CUT):
        partial = getattr(error, "raw_message", None)
        blocked = blocked_prompt(partial) if partial else None
        return blocked or Problem("The reply from {model} was cut off.", model=model)
    if _is_caused_by(error, _UNREACHED):
        return Problem("The server of {model} could not be reached.", model=model)

    status = _status(error)
    is_from_server = status or isinstance(error, UnreadableAnswerError)
    if choice.is_offline or not is_from_server:
        return Problem("{type}: {detail}", type=type(error).__name__, detail=detail)
    is_wrong_path = status in (404, 405) and not _ABOUT_MODEL.search(detail)
    if (is_wrong_path or not status) and base_url(choice):
        return Problem(
            "The server at the base URL does not answer as the API of {model} does. "
            "{advice} ({detail})",
            model=model,
            advice=_url_advice(choice),
            detail=detail,
        )
    return _describe_status(status, choice, detail)


def _describe_status(status: int, choice: ModelChoice, detail: str) -> Problem:
    model = choice.name
    # Gemini answers a wrong key with 400.
    is_wrong_key = status == 401 or (status == 400 and detail.startswith("API key "))
    if (is_wrong_key or status == 403) and (variable := withheld_key(choice)):
        return Problem(
            "The server wants an API key. The one in {variable} is not sent to a typed base URL: "
            "enter a key in the model menu.",
            variable=variable,
        )
    if is_wrong_key:
        return Problem("The provider rejected the API key for {model}.", model=model)
    if status == 403:
        return Problem("This API key may not use {model}: {detail}", model=model, detail=detail)
    if status == 429:
        return Problem(
            "The rate limit or quota for {model} was reached: {detail}", model=model, detail=detail
        )
    if status == 404:
        return Problem("The provider has no model {model}: {detail}", model=model, detail=detail)
    if 400 <= status < 500:
        return Problem("The provider rejected the request: {detail}", detail=detail)
    return Problem("The provider failed: {detail}", detail=detail)


def _url_advice(choice: ModelChoice) -> Problem:
    """Suggest a change to the base URL. The URL is never quoted, since it may be the host's."""
    path = urlsplit(base_url(choice)).path.rstrip("/")
    is_openai = provider_id(choice) == "openai"
    added_by_client = _ADDED_BY_OPENAI if is_openai else _ADDED_BY_OTHERS
    if surplus := added_by_client.search(path):
        return Problem("Try it without the last {ending}.", ending=surplus[0])
    if is_openai and not path.endswith("/v1"):
        return Problem("Try it with /v1 at the end.")
    return Problem("Check that it is the API's address, and not a web page's.")


def _status(error: BaseException) -> int:
    """Return the HTTP status, or the one that LangChain's error class stands for, or 0."""
    for cause in _causes(error):
        for status in (getattr(cause, "status_code", None), getattr(cause, "code", None)):
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 0)


def _detail(error: BaseException) -> str:
    """Return the provider's own sentence if the client kept it apart, or else the error's text."""
    sentences = (_provider_sentence(cause) for cause in _causes(error))
    text = next(filter(None, sentences), str(error))
    return "HTML" if _WEB_PAGE.search(text) else " ".join(text.split())


def _provider_sentence(error: BaseException) -> str | None:
    # OpenAI and Anthropic keep the response in `body`, Gemini in `details`, and Ollama in `error`.
    body = (
        getattr(error, "body", None)
        or getattr(error, "details", None)
        or getattr(error, "error", None)
    )
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail")
    return body if isinstance(body, str) else None


def _is_caused_by(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    return any(isinstance(cause, kinds) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then each error that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _without_keys(problem: Problem, keys: list[str]) -> Problem:
    values = dict(problem.values)
    for name, value in problem.values.items():
        if isinstance(value, Problem):
            values[name] = _without_keys(value, keys)
        elif (hidden := _hide_keys(str(value), keys)) != str(value):
            values[name] = hidden
    if values == problem.values:
        return problem
    return type(problem)(problem.template, **values)


def _hide_keys(text: str, keys: list[str]) -> str:
    """Replace the known keys, whole or masked, and whatever looks like a key or a password."""

    def hide_if_key(masked: re.Match[str]) -> str:
        head, tail = masked.groups()
        fits_a_key = any(key.startswith(head) and key.endswith(tail) for key in keys)
        return _HIDDEN if fits_a_key and len(head + tail) >= 3 else masked[0]

    text = _MASKED.sub(hide_if_key, text)
    for key in keys:
        pattern = re.escape(key)
        if len(key) < 8:
            # A placeholder key such as "x" must not eat the letters of every word.
            pattern = rf"(?<![\w\[]){pattern}(?!\w)"
        text = re.sub(pattern, _HIDDEN, text)
    text = _KEY_SHAPED.sub(_HIDDEN, text)
    return _URL_PASSWORD.sub(_HIDDEN, text)
