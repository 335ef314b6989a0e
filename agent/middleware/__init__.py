"""Memory middleware for LangChain agents, and a recorder of what their models are sent.

This folder is also the distribution `threadglass-middleware`, so nothing in it imports the rest
of Threadglass.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pin.middleware import PinFactsMiddleware
    from .recall.middleware import RecallMiddleware
    from .recorder.call_recorder import CallRecorder
    from .tokens import count_tokens
    from .trim import TrimMiddleware

__all__ = [
    "CallRecorder",
    "PinFactsMiddleware",
    "RecallMiddleware",
    "TrimMiddleware",
    "count_tokens",
]

_HOMES = {
    "CallRecorder": ".recorder.call_recorder",
    "PinFactsMiddleware": ".pin.middleware",
    "RecallMiddleware": ".recall.middleware",
    "TrimMiddleware": ".trim",
    "count_tokens": ".tokens",
}


def __getattr__(name: str) -> Any:
    # LangChain takes seconds to import, and reading a database needs none of it.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
