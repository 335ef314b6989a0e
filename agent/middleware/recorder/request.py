"""What a callback can learn of a request besides its messages: the tools and the context limit."""

import inspect
from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.utils.function_calling import convert_to_json_schema

from ..values import TOOL_FIELDS


def tool_definitions(parameters: Mapping[str, Any]) -> list[Any]:
    """Return the tools in a call's `invocation_params`, and then its structured output's schema."""
    definitions = []
    for tool in parameters.get("tools") or parameters.get("functions") or ():
        is_pydantic = hasattr(type(tool), "model_dump")
        fields = tool.model_dump(exclude_none=True) if is_pydantic else tool
        if isinstance(fields, dict):
            definitions.append({key: fields[key] for key in fields if key in TOOL_FIELDS})
        else:
            definitions.append({"name": getattr(tool, "__name__", type(tool).__name__)})
    if schema := _output_schema(parameters):
        definitions.append({"type": "response_format", "schema": schema})
    return definitions


def _output_schema(parameters: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the JSON schema that the reply must follow, in whichever provider's spelling."""
    match parameters:
        case {"response_format": type() as model_class}:
            return convert_to_json_schema(model_class)
        case (
            {"response_format": {"json_schema": {"schema": dict(schema)}}}
            | {"text": {"format": {"schema": dict(schema)}}}
            | {"output_config": {"format": {"schema": dict(schema)}}}
            | {"output_format": {"schema": dict(schema)}}
            | {"response_json_schema": dict(schema)}
            | {"response_schema": dict(schema)}
            | {"format": dict(schema)}
        ):
            return schema
    return None


def context_limit(parameters: Mapping[str, Any]) -> int | None:
    """Return the most tokens that the calling model accepts, if the model itself tells."""
    model = _calling_model()
    # Ollama's `options` replace all of the model's own settings.
    options = parameters.get("options")
    limit = options.get("num_ctx") if isinstance(options, dict) else getattr(model, "num_ctx", None)

    # A call may name another model than the one that the profile describes.
    name = getattr(model, "model_name", None) or getattr(model, "model", None)
    if limit is None and model and model.profile and parameters.get("model", name) == name:
        limit = model.profile.get("max_input_tokens")
    return limit if isinstance(limit, int) and limit > 0 else None


def _calling_model() -> BaseChatModel | None:
    """Return the model whose method is running this callback. The callback must run inline.

    LangChain hands a callback neither the model nor its profile, so it is found on the stack.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != BaseChatModel.__module__:
        frame = frame.f_back
    model = frame.f_locals.get("self") if frame else None
    return model if isinstance(model, BaseChatModel) else None
