"""Choosing a model, and deciding whose key it runs on."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from .. import settings
from ..problems import Problem

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

OFFLINE = "offline"
SUGGESTED = "openai:gpt-6-luna"


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """What the user chose in the model menu or on the command line."""

    name: str = OFFLINE
    """The name is `offline` or `provider:model`."""
    api_key: str = field(default="", repr=False)
    base_url: str = ""
    context_window: int = 128_000
    """The offline model's limit in tokens. A real model has its own."""
    key_forgotten: bool = False
    """True if a reload lost the typed key. No other key may then silently stand in for it."""

    @property
    def is_offline(self) -> bool:
        return self.name.strip() == OFFLINE


class _Provider(NamedTuple):
    prefix: str
    """The name that people type. It also names the extra that installs the client."""
    id: str
    """LangChain's name for the provider."""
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
# On Chat Completions, these models take tools only with their reasoning turned off.
_TOOLS_WITHOUT_REASONING = re.compile(r"(?:^|/)gpt-(?:5\.6|6)-(?:luna|terra|sol)")


def installed_providers() -> list[str]:
    """Return the prefixes of the providers whose clients are installed, without importing any."""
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
    """Return LangChain's name for a real model's provider."""
    return _parse(choice)[0].id


def langchain_name(model: ModelChoice) -> str:
    """Return the model's name as `init_chat_model` takes it.

    LangChain calls Gemini `google_genai`, and needs `openai:` before a compatible server's model.
    """
    try:
        provider = provider_id(model)
    except Problem:
        return model.name
    name = model.name.strip()
    prefix, _, rest = name.partition(":")
    if prefix.lower() in (provider, "gemini"):
        name = rest
    return f"{provider}:{name}"


def base_url(choice: ModelChoice) -> str:
    """Return the typed base URL, or else the environment's, or "" for the provider's own."""
    provider, _ = _parse(choice)
    return choice.base_url.strip() or _environment(provider.url_variable)


def withheld_key(choice: ModelChoice) -> str:
    """Return the name of the variable whose key must not go to the typed base URL, or else ""."""
    provider, _ = _parse(choice)
    typed_url = choice.base_url.strip()
    trusted_hosts = (provider.host, _host(_environment(provider.url_variable)), *_THIS_MACHINE)
    if choice.api_key.strip() or not typed_url or _host(typed_url) in trusted_hosts:
        return ""
    return _key_variable(provider)


def uses_host_key(choice: ModelChoice, *, local: bool) -> bool:
    """Return whether a visitor's calls are at the host's expense. Local mode has no visitors."""
    if local or choice.is_offline or choice.api_key.strip() or choice.base_url.strip():
        return False
    return choice.name.strip() == settings.shared_model()


def _parse(choice: ModelChoice) -> tuple[_Provider, str]:
    """Return the provider and the model's own name. Without a prefix, the provider is guessed."""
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
    """Refuse a choice that would let a visitor reach the host's network or spend the host's key."""
    if choice.base_url.strip():
        raise Problem("A base URL can be set only when Threadglass runs on your own machine.")
    if uses_host_key(choice, local=False):
        return
    if provider is _OLLAMA:
        raise Problem("Ollama can be used only when Threadglass runs on your own machine.")
    if not choice.api_key.strip():
        raise Problem("Enter your own API key to use {model}.", model=choice.name)


def _options(choice: ModelChoice, timeout: float, max_retries: int) -> dict[str, Any]:
    """Return the arguments for the provider's LangChain class."""
    provider, model = _parse(choice)
    url = choice.base_url.strip()
    if url and not _is_http_url(url):
        raise Problem("The base URL must look like {example}.", example="http://localhost:11434/v1")
    key = _key(choice, provider)
    if provider is _OLLAMA:
        from .checks import ollama_options

        return ollama_options(url, key, timeout)

    options: dict[str, Any] = {
        "api_key": key,
        "timeout": timeout,
        "max_retries": max_retries,
        "require_finish_signal": True,
    }
    if provider is _GEMINI:
        options["max_retries"] += 1  # Gemini's client counts attempts, not retries.
    else:
        options["stream_usage"] = True
    if provider is _OPENAI:
        url = base_url(choice)
        # Few servers have the Responses API, so leave it to the models that need it for tools.
        if url and _TOOLS_WITHOUT_REASONING.search(model):
            options |= {"use_responses_api": False, "reasoning_effort": "none"}
        elif url and not model.startswith("gpt-6"):
            options["use_responses_api"] = False
    if url:
        options["base_url"] = url
    return options


def _key(choice: ModelChoice, provider: _Provider) -> str:
    """Return the key to send: the typed one, or else the environment's."""
    if withheld_key(choice):
        return _NO_KEY  # Given no key, a client would read the variable itself.
    key = choice.api_key.strip() or _environment(_key_variable(provider))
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


def _key_variable(provider: _Provider) -> str:
    """Return the first of the provider's key variables that is set, or else ""."""
    return next((name for name in provider.key_variables if _environment(name)), "")


def _environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _host(url: str) -> str | None:
    """Return the host of a URL, which may lack its scheme, as `OLLAMA_HOST` often does."""
    try:
        return urlsplit(url if "//" in url else f"//{url}").hostname
    except ValueError:
        return None


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
