"""Threadglass's public Python API: `from threadglass.agent import ...`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .check.in_pytest import check_memory as check_memory
    from .compare.testing import replay_prompts as replay_prompts
    from .compare.testing import replay_score as replay_score
    from .compare.testing import summary_model as summary_model
    from .demo.tools import DEMO_TOOLS as DEMO_TOOLS
    from .middleware import CallRecorder as CallRecorder
    from .middleware import PinFactsMiddleware as PinFactsMiddleware
    from .middleware import RecallMiddleware as RecallMiddleware
    from .middleware import TrimMiddleware as TrimMiddleware
    from .middleware import count_tokens as count_tokens
    from .models.offline.model import OfflineChatModel as OfflineChatModel
    from .policies.build import renamed as renamed
    from .policies.build import run_file as run_file
    from .policies.build import with_sync_hooks as with_sync_hooks
    from .policies.clear_tools import ContextEditingMiddleware as ContextEditingMiddleware
    from .policies.naive_trim import NaiveTrimMiddleware as NaiveTrimMiddleware
    from .policies.summarize import SummarizationMiddleware as SummarizationMiddleware
    from .workspace.turns.agent import Context as Context

_MODULES = {
    "DEMO_TOOLS": ".demo.tools",
    "CallRecorder": ".middleware",
    "Context": ".workspace.turns.agent",
    "ContextEditingMiddleware": ".policies.clear_tools",
    "NaiveTrimMiddleware": ".policies.naive_trim",
    "OfflineChatModel": ".models.offline.model",
    "PinFactsMiddleware": ".middleware",
    "RecallMiddleware": ".middleware",
    "SummarizationMiddleware": ".policies.summarize",
    "TrimMiddleware": ".middleware",
    "check_memory": ".check.in_pytest",
    "count_tokens": ".middleware",
    "renamed": ".policies.build",
    "replay_prompts": ".compare.testing",
    "replay_score": ".compare.testing",
    "run_file": ".policies.build",
    "summary_model": ".compare.testing",
    "with_sync_hooks": ".policies.build",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a name at its first use. A page's frame paints before LangChain's slow import."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
