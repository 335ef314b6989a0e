"""Choosing a model, and deciding whose key it runs on."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .. import settings
from ..problems import Problem

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

OFFLINE = "offline"
SUGGESTED = "openai:gpt-6-luna"


@dataclass(frozen=True, slots=True)
class ModelChoice:
    name: str = OFFLINE
    """`offline` or `provider:model`."""
    api_key: str = field(default="", repr=False)
    base_url: str = ""
    context_window: int = 128_000
    """Of the offline model. A real one has its own."""
    key_forgotten: bool = False
    """A key was typed before a reload, so no other key may silently stand in for it."""

    @property
    def is_offline(self) -> bool:
        return self.name.strip() == OFFLINE


@dataclass(frozen=True, slots=True)
class _Provider:
    prefix: str
    """As people type it. It also names the extra that installs the client."""
    id: str
    """LangChain's name for it."""
    host: str
    key_variables: tuple[str, ...]
    url_variable: str


_OPENAI = _Provider("openai", "openai", "api.openai.com", ("OPENAI_API_KEY",), "OPENAI_BASE_URL")
_ANTHROPIC = _Provider(
    "anthropic", "anthropic", "api.anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"
)
_GEMINI = _Provider(
    "gemini",
    "google_genai",
    "generativelanguage.googleapis.com",
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "GOOGLE_GEMINI_BASE_URL",
)
_OLLAMA = _Provider("ollama", "ollama", "ollama.com", ("OLLAMA_API_KEY",), "OLLAMA_HOST")
_PROVIDERS = (_OPENAI, _ANTHROPIC, _GEMINI, _OLLAMA)
_BY_PREFIX = {name: provider for provider in _PROVIDERS for name in (provider.prefix, provider.id)}
_BY_FAMILY = {"gpt-": _OPENAI, "claude": _ANTHROPIC, "gemini": _GEMINI}

KEY_VARIABLES = tuple(name for provider in _PROVIDERS for name in provider.key_variables)

_NO_KEY = "not-needed"
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# On Chat Completions, these take tools only with their reasoning turned off.
_TOOLS_WITHOUT_REASONING = re.compile(r"(?:^|/)gpt-(?:5\.6|6)-(?:luna|terra|sol)")


def installed_providers() -> list[str]:
    """The prefixes whose clients are installed. None of them is imported."""
    return [provider.prefix for provider in _PROVIDERS if find_spec(f"langchain_{provider.id}")]


def build_model(
    choice: ModelChoice, *, local: bool, timeout: float = 60, max_retries: int = 1
) -> "BaseChatModel":
    """Make the model, or raise a `Problem` that says why not. Nothing is sent yet.

    A real model raises a `Problem` for a reply that is cut, refused, filtered or empty.
    """
    # These imports are slow, and a page that only offers the choice needs none of them.
    if choice.is_offline:
        from .offline.model import OfflineChatModel

        return OfflineChatModel(context_window=choice.context_window)
    from langchain.chat_models import init_chat_model

    from .checks import ReplyCheck

    provider, model = _parse(choice)
    if provider.prefix not in installed_providers():
        raise Problem(
            "{model} needs an extra package: install {extra}.",
            model=choice.name,
            extra=f"threadglass[{provider.prefix}]",
        )
    if choice.key_forgotten and not choice.api_key.strip():
        raise Problem(
            "The API key for {model} is never stored. Enter it again in the model menu.",
            model=choice.name,
        )
    if not local:
        _check_public(choice, provider)
    options = _options(choice, timeout, max_retries)
    options["callbacks"] = [*options.get("callbacks", ()), ReplyCheck(provider.id)]
    built: BaseChatModel = init_chat_model(model, model_provider=provider.id, **options)
    return built


def provider_id(choice: ModelChoice) -> str:
    """LangChain's name for a real model's provider."""
    return _parse(choice)[0].id


def base_url(choice: ModelChoice) -> str:
    """The typed one, or else the environment's. Empty for the provider's own."""
    return choice.base_url.strip() or os.environ.get(_parse(choice)[0].url_variable, "").strip()


def withheld_key(choice: ModelChoice) -> str | None:
    """The variable whose key is not sent, because the typed base URL is a stranger to it."""
    provider = _parse(choice)[0]
    typed = choice.base_url.strip()
    meant = (provider.host, _host(os.environ.get(provider.url_variable, "")), *_THIS_MACHINE)
    if choice.api_key.strip() or not typed or _host(typed) in meant:
        return None
    return next((name for name in provider.key_variables if os.environ.get(name, "").strip()), None)


def uses_host_key(choice: ModelChoice, *, local: bool) -> bool:
    """Whether a visitor's calls are at the host's expense. In local mode there is no visitor."""
    own = local or choice.is_offline or choice.api_key.strip() or choice.base_url.strip()
    return not own and choice.name.strip() == settings.shared_model()


def _parse(choice: ModelChoice) -> tuple[_Provider, str]:
    name = choice.name.strip()
    prefix, _, model = name.partition(":")
    if prefix.lower() in _BY_PREFIX:
        if model.strip():
            return _BY_PREFIX[prefix.lower()], model.strip()
    elif name and choice.base_url.strip():
        return _OPENAI, name
    else:
        for family, provider in _BY_FAMILY.items():
            if name.startswith(family):
                return provider, name
    raise Problem(
        "Write the model as provider:name, such as {example}. The providers are {providers}.",
        example=SUGGESTED,
        providers=", ".join(installed_providers()),
    )


def _check_public(choice: ModelChoice, provider: _Provider) -> None:
    if choice.base_url.strip():
        raise Problem("A base URL can be set only when Threadglass runs on your own machine.")
    if uses_host_key(choice, local=False):
        return
    if provider is _OLLAMA:
        raise Problem("Ollama can be used only when Threadglass runs on your own machine.")
    if not choice.api_key.strip():
        raise Problem("Enter your own API key to use {model}.", model=choice.name)


def _options(choice: ModelChoice, timeout: float, max_retries: int) -> dict[str, Any]:
    provider, model = _parse(choice)
    url = _checked_url(choice.base_url.strip())
    key = _key(choice, provider)
    if provider is _OLLAMA:
        from .ollama import ollama_options

        return ollama_options(url, key, timeout)

    options: dict[str, Any] = {
        "api_key": key,
        "timeout": timeout,
        "max_retries": max_retries,
        "require_finish_signal": True,
    }
    if provider is _GEMINI:
        options["max_retries"] += 1  # Its client counts attempts.
    else:
        options["stream_usage"] = True
    if provider is _OPENAI and (url := base_url(choice)):
        # Few servers have the Responses API, so it is left to models that need it for tools.
        if _TOOLS_WITHOUT_REASONING.search(model):
            options |= {"use_responses_api": False, "reasoning_effort": "none"}
        elif not model.startswith("gpt-6"):
            options["use_responses_api"] = False
    return options | ({"base_url": url} if url else {})


def _key(choice: ModelChoice, provider: _Provider) -> str:
    if withheld_key(choice):
        return _NO_KEY  # Given none, a client would read the variable itself.
    keys = (choice.api_key, *(os.environ.get(name, "") for name in provider.key_variables))
    key = next(filter(None, map(str.strip, keys)), "")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise Problem("The API key has a space or a character that no key has. Paste it again.")
    if key or provider is _OLLAMA:
        return key
    if provider is _OPENAI and base_url(choice):
        return _NO_KEY
    raise Problem(
        "{model} needs an API key: enter one, or set {variable}.",
        model=choice.name,
        variable=provider.key_variables[0],
    )


def _host(url: str) -> str | None:
    try:
        return urlsplit(url.strip() if "//" in url else f"//{url.strip()}").hostname
    except ValueError:
        return None


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if url and not valid:
        raise Problem("The base URL must look like {example}.", example="http://localhost:11434/v1")
    return url
