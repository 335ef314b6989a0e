"""Threadglass's public Python API: `from threadglass.agent import ...`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .compare.testing import replay_prompts, replay_score, summary_model
    from .demo.tools import DEMO_TOOLS
    from .middleware import (
        CallRecorder,
        PinFactsMiddleware,
        RecallMiddleware,
        TrimMiddleware,
        count_tokens,
    )
    from .models.offline.model import OfflineChatModel
    from .policies.build import renamed, run_file
    from .policies.clear_tools import ContextEditingMiddleware
    from .policies.naive_trim import NaiveTrimMiddleware
    from .policies.summarize import SummarizationMiddleware

__all__ = [
    "DEMO_TOOLS",
    "CallRecorder",
    "ContextEditingMiddleware",
    "NaiveTrimMiddleware",
    "OfflineChatModel",
    "PinFactsMiddleware",
    "RecallMiddleware",
    "SummarizationMiddleware",
    "TrimMiddleware",
    "count_tokens",
    "renamed",
    "replay_prompts",
    "replay_score",
    "run_file",
    "summary_model",
]

_MODULES = {
    "DEMO_TOOLS": ".demo.tools",
    "CallRecorder": ".middleware",
    "ContextEditingMiddleware": ".policies.clear_tools",
    "NaiveTrimMiddleware": ".policies.naive_trim",
    "OfflineChatModel": ".models.offline.model",
    "PinFactsMiddleware": ".middleware",
    "RecallMiddleware": ".middleware",
    "SummarizationMiddleware": ".policies.summarize",
    "TrimMiddleware": ".middleware",
    "count_tokens": ".middleware",
    "renamed": ".policies.build",
    "replay_prompts": ".compare.testing",
    "replay_score": ".compare.testing",
    "run_file": ".policies.build",
    "summary_model": ".compare.testing",
}


def __getattr__(name: str) -> Any:
    """Import a name at its first use. A page's frame paints before LangChain's slow import."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
