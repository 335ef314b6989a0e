"""Memory middleware for LangChain agents, and a recorder of what their models are sent.

This folder is also the distribution `threadglass-middleware`, so nothing in it imports the rest
of Threadglass.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pin.middleware import PinFactsMiddleware as PinFactsMiddleware
    from .recall.middleware import RecallMiddleware as RecallMiddleware
    from .recorder.callback import CallRecorder as CallRecorder
    from .tokens import count_tokens as count_tokens
    from .trim import TrimMiddleware as TrimMiddleware

_MODULES = {
    "CallRecorder": ".recorder.callback",
    "PinFactsMiddleware": ".pin.middleware",
    "RecallMiddleware": ".recall.middleware",
    "TrimMiddleware": ".trim",
    "count_tokens": ".tokens",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a name at its first use. LangChain is slow to import, and readers need none of it."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
