"""Find the definitions of a request's tools, which are billed with every call."""

import json
from typing import Any

from ...middleware.messages import compact_json
from ...middleware.values import TOOL_FIELDS
from .conversation import Definitions
from .names import RecordFields, fold, spellings
from .payloads import defines_a_tool, parsed

TOOL_KEYS = spellings("tools functions")
# Bedrock and Gemini's client keep the tools among a request's settings.
_SETTINGS_KEYS = spellings("tool_config config")
_READ_FIELDS = set(map(fold, TOOL_FIELDS))


def take_definitions(request: RecordFields) -> Definitions:
    """Take the definitions that stand beside a request's messages."""
    for key in TOOL_KEYS:
        if found := definitions_in(request.peek(key)):
            request.take(key)
            return found
    for key in _SETTINGS_KEYS:
        if found := definitions_in(RecordFields(request.peek(key)).peek("tools")):
            request.take(key)
            return found
    return ()


def traced_definitions(given: Any) -> Definitions:
    """Return the definitions in a span's input, which are beside its messages or among them."""
    given = parsed(given)
    if isinstance(given, list):
        return definitions_in([item["content"] for item in given if defines_a_tool(item)])
    if not isinstance(given, dict):
        return ()
    fields = RecordFields(given)
    found = take_definitions(fields)
    for key in ("messages", "kwargs", "request", "body"):
        found = found or traced_definitions(fields.peek(key))
    return found


def definitions_in(listed: Any) -> Definitions:
    """Read a list of definitions. An export may give the list, or each item, as a text of JSON."""
    listed = parsed(listed)
    if not isinstance(listed, list):
        return ()
    items = (RecordFields(parsed(item)).source for item in listed)
    read = [{key: item[key] for key in item if fold(key) in _READ_FIELDS} for item in items]
    # Half of an emoji could not be printed or exported.
    storable = compact_json(read).encode(errors="replace")
    return tuple(filter(None, json.loads(storable)))
