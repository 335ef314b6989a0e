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
    from .policies.build import ContextEditingMiddleware, SummarizationMiddleware, renamed, run_file
    from .policies.naive_trim import NaiveTrimMiddleware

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

_HOMES = {
    **dict.fromkeys(("replay_prompts", "replay_score", "summary_model"), ".compare.testing"),
    "CallRecorder": ".middleware",
    "DEMO_TOOLS": ".demo.tools",
    "NaiveTrimMiddleware": ".policies.naive_trim",
    "OfflineChatModel": ".models.offline.model",
    "PinFactsMiddleware": ".middleware",
    "RecallMiddleware": ".middleware",
    "TrimMiddleware": ".middleware",
    "count_tokens": ".middleware",
    "ContextEditingMiddleware": ".policies.clear_tools",
    "SummarizationMiddleware": ".policies.summarize",
    "renamed": ".policies.hooks",
    "run_file": ".policies.python_file",
}


def __getattr__(name: str) -> Any:
    # LangChain takes seconds to import, and a page's frame paints before that.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
