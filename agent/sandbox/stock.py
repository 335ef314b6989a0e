"""LangChain's own middleware, built from the checked arguments that a visitor's code gave it."""

from collections.abc import Callable
from string import Formatter
from typing import Annotated, Any, Literal

from langchain.agents import middleware
from langchain_core.language_models import BaseChatModel
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from .exchange import MAX_GROWTH_BYTES
from .faults import Refused

CallBack = Callable[[int, Any, Callable[[Any], Any]], Any]
"""Runs the sandbox's function at a position on an argument, and checks what that returns."""

_Count = Annotated[int, Field(ge=0, lt=2**31)]
_Text = Annotated[str, Field(max_length=300)]
_Word = Annotated[str, Field(pattern=r"^[\w -]{1,50}$")]
_Size = tuple[Literal["tokens", "messages"], _Count] | tuple[Literal["fraction"], float]
_Trigger = _Size | dict[Literal["tokens", "messages", "fraction"], int | float]
_LONGEST_MARKER = 100


def _check_prompt(prompt: str) -> str:
    """LangChain fills the prompt with `str.format`, which could reach attributes, or pad."""
    fields = [parts[1:] for parts in Formatter().parse(prompt) if parts[1] is not None]
    if fields not in ([], [("messages", "", None)]):
        raise ValueError("write {messages} once, and double any other brace")
    return prompt


class _Options(BaseModel):
    """The arguments that a class may get. Those left out keep LangChain's defaults."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class SummarizationMiddleware(_Options):
    model_config = ConfigDict(extra="ignore")  # So does LangChain's class.

    trigger: _Trigger | list[_Trigger] | None = None
    keep: _Size | None = None
    token_counter: int | None = None
    summary_prompt: Annotated[
        str, Field(max_length=MAX_GROWTH_BYTES), AfterValidator(_check_prompt)
    ] = ""
    trim_tokens_to_summarize: _Count | None = None
    max_tokens_before_summary: _Count | None = None
    messages_to_keep: _Count = 0


class PIIMiddleware(_Options):
    pii_type: _Word
    strategy: Literal["block", "redact", "mask", "hash"] = "redact"
    detector: int | None = None
    apply_to_input: bool = True
    apply_to_output: bool = False
    apply_to_tool_results: bool = False


class ClearToolUsesEdit(_Options):
    trigger: _Count = 0
    clear_at_least: _Count = 0
    keep: _Count = 0
    clear_tool_inputs: bool = False
    exclude_tools: list[_Text] = []
    placeholder: _Text = ""


class _Edit(_Options):
    stock: Literal["ClearToolUsesEdit"]
    options: ClearToolUsesEdit


class ContextEditingMiddleware(_Options):
    edits: Annotated[list[_Edit], Field(max_length=5)] | None = None
    token_count_method: Literal["approximate"] = "approximate"
    token_counter: int | None = None


class ModelCallLimitMiddleware(_Options):
    thread_limit: _Count | None = None
    run_limit: _Count | None = None
    exit_behavior: _Word = ""


class ToolCallLimitMiddleware(ModelCallLimitMiddleware):
    tool_name: _Word | None = None


class _Review(_Options):
    allowed_decisions: list[_Word]
    description: _Text = ""


class HumanInTheLoopMiddleware(_Options):
    interrupt_on: dict[_Word, bool | _Review]
    description_prefix: _Text = ""


_KINDS: dict[str, type[_Options]] = {
    kind.__name__: kind
    for kind in (
        ContextEditingMiddleware,
        HumanInTheLoopMiddleware,
        ModelCallLimitMiddleware,
        PIIMiddleware,
        SummarizationMiddleware,
        ToolCallLimitMiddleware,
    )
}


def build_stock(kind: str, given: Any, model: BaseChatModel, call_back: CallBack, code: str) -> Any:
    """Return the real middleware. Bad arguments raise what `refusing_bad_data` takes."""
    options = _KINDS[kind].model_validate(given).model_dump(exclude_unset=True)
    if (counter := options.pop("token_counter", None)) is not None:
        check = TypeAdapter(float).validate_python
        options["token_counter"] = lambda messages: call_back(counter, list(messages), check)
    if (detector := options.get("detector")) is not None:
        options["detector"] = lambda text: call_back(detector, text, lambda m: _matches(m, text))
    if options.get("edits"):
        options["edits"] = [middleware.ClearToolUsesEdit(**e["options"]) for e in options["edits"]]
    if kind == "SummarizationMiddleware":
        options["model"] = model
    built = getattr(middleware, kind)(**options)
    if detector is not None:
        # LangChain takes each new function for a new rule, and would redact its own marks again
        # whenever the agent is rebuilt.
        built._input_rule = ascii((code, detector)).encode()
    return built


def _matches(found: Any, text: str) -> list[dict[str, Any]]:
    """Check what a detector found in the text. Each match will become a marker."""
    matches, growth = [], 0
    for match in found:
        start, end = int(match["start"]), int(match["end"])
        if not 0 <= start <= end <= len(text):
            raise ValueError("a detector's start and end must lie in the text")
        value = str(match.get("value", match.get("text", "")))
        kind = {"type": str(match["type"])[:50]} if "type" in match else {}
        matches.append({"start": start, "end": end, "value": value, **kind})
        growth += _LONGEST_MARKER + len(value) - (end - start)
    if growth > MAX_GROWTH_BYTES:
        raise Refused("It adds more than {limit} bytes of messages.", limit=MAX_GROWTH_BYTES)
    return matches
