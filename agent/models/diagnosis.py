"""The likely cause of an error that a model's client raised."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

import httpx
import httpx2
from langchain_core import exceptions

from ..problems import Problem
from ..replies import blocked_prompt
from .checks import UnreadableAnswerError
from .providers import ModelChoice, base_url, provider_id, withheld_key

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
    *(httpx.RemoteProtocolError, httpx.ReadError),
    *(httpx2.RemoteProtocolError, httpx2.ReadError),
)
_OVERFLOW = re.compile(r"maximum context|context size|exceeds? the context", re.IGNORECASE)
_WEB_PAGE = re.compile(r"<(?:!doctype|html|head|body)\b", re.IGNORECASE)
# The word itself, and not a part of a path that the server quotes.
_ABOUT_MODEL = re.compile(r"(?<![/\w])models?\b", re.IGNORECASE)
# What each client adds to the base URL by itself.
_ADDED_BY_OPENAI = re.compile(r"(?<=/v1)(?:/v1)+$|/chat(?:/completions)?$|/responses$")
_ADDED_BY_OTHERS = re.compile(r"/(?:v1|v1beta)(?:/.*)?$|/api(?:/chat)?$")


def diagnose(error: BaseException, choice: ModelChoice, detail: str) -> Problem:
    model, status = choice.name, _status(error)
    if isinstance(error, exceptions.ContextOverflowError) or _OVERFLOW.search(detail):
        return Problem(
            "The history no longer fits the context window of {model}. "
            "Choose a policy that shortens it. ({detail})",
            model=model,
            detail=detail,
        )
    if _is(error, *_TIMEOUT):
        return Problem("{model} did not answer in time.", model=model)
    if _is(error, *_CUT):
        partial = getattr(error, "raw_message", None)
        blocked = blocked_prompt(partial) if partial else None
        return blocked or Problem("The reply from {model} was cut off.", model=model)
    if _is(error, *_UNREACHED):
        return Problem("The server of {model} could not be reached.", model=model)
    if choice.is_offline or not (status or isinstance(error, UnreadableAnswerError)):
        return Problem("{type}: {detail}", type=type(error).__name__, detail=detail)
    is_astray = not status or (status in (404, 405) and not _ABOUT_MODEL.search(detail))
    if is_astray and base_url(choice):
        return Problem(
            "The server at the base URL does not answer as the API of {model} does. "
            "{advice} ({detail})",
            model=model,
            advice=_url_advice(choice),
            detail=detail,
        )
    return _refused(status, choice, detail)


def detail_of(error: BaseException) -> str:
    """The provider's own sentence, where the client kept it apart from the raw response."""
    text = next(filter(None, map(_sentence, _causes(error))), None) or str(error)
    return "HTML" if _WEB_PAGE.search(text) else " ".join(text.split())


def _refused(status: int, choice: ModelChoice, detail: str) -> Problem:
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
    """It never quotes the whole URL, which may be the host's."""
    path = urlsplit(base_url(choice)).path.rstrip("/")
    is_openai = provider_id(choice) == "openai"
    if surplus := (_ADDED_BY_OPENAI if is_openai else _ADDED_BY_OTHERS).search(path):
        return Problem("Try it without the last {ending}.", ending=surplus[0])
    if is_openai and not path.endswith("/v1"):
        return Problem("Try it with /v1 at the end.")
    return Problem("Check that it is the API's address, and not a web page's.")


def _status(error: BaseException) -> int:
    """The HTTP status, or the one that LangChain's class stands for. 0 if there is none."""
    for cause in _causes(error):
        for status in (getattr(cause, "status_code", None), getattr(cause, "code", None)):
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 0)


def _sentence(error: BaseException) -> str | None:
    """OpenAI and Anthropic keep the response in `body`, Gemini in `details`, Ollama in `error`."""
    bodies = (getattr(error, name, None) for name in ("body", "details", "error"))
    body = next(filter(None, bodies), None)
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail")
    return body if isinstance(body, str) else None


def _is(error: BaseException, *kinds: type[BaseException]) -> bool:
    return any(isinstance(cause, kinds) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
