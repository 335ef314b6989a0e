"""Threadglass's public Python API: `from threadglass.agent import ...`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models.offline.model import OfflineChatModel
    from .policies.pin.middleware import PinFactsMiddleware
    from .policies.trim import NaiveTrimMiddleware, TrimMiddleware
    from .teaching.tools import DEMO_TOOLS
    from .tokens import count_tokens

__all__ = [
    "DEMO_TOOLS",
    "NaiveTrimMiddleware",
    "OfflineChatModel",
    "PinFactsMiddleware",
    "TrimMiddleware",
    "count_tokens",
]

_HOMES = {
    "DEMO_TOOLS": ".teaching.tools",
    "NaiveTrimMiddleware": ".policies.trim",
    "OfflineChatModel": ".models.offline.model",
    "PinFactsMiddleware": ".policies.pin.middleware",
    "TrimMiddleware": ".policies.trim",
    "count_tokens": ".tokens",
}


def __getattr__(name: str) -> Any:
    # LangChain takes seconds to import, and a page's frame paints before that.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
