"""The reply in what a graph returned, for a graph that does not answer through its messages."""

import json
from typing import Any

from ..middleware.values import Message
from ..values import OUTPUT_FIELDS
from .backends import StoredCheckpoint
from .decode import CLASS, as_message, as_text, decompressed, is_message


def output_of(stored: StoredCheckpoint) -> Message | None:
    """Return the reply in a checkpoint, if its run's metadata names the fields of the output."""
    if not isinstance(stored.metadata, dict) or OUTPUT_FIELDS not in stored.metadata:
        return None
    try:
        names = json.loads(stored.metadata[OUTPUT_FIELDS])
        values = stored.checkpoint["channel_values"]
        output = {name: decompressed(values[name]) for name in names if name in values}
        if len(names) == 1:
            return _reply_in(output.get(names[0]))
        return Message("", "assistant", as_text(output))
    except (ValueError, TypeError, LookupError, RecursionError):
        return None


def _reply_in(value: Any) -> Message | None:
    """Return the last message or the only text in a value, or else the whole value as JSON."""
    if value is None:
        return None
    if is_message(value):
        return as_message(value)
    if isinstance(value, list) and value and is_message(value[-1]):
        return as_message(value[-1])
    if isinstance(value, dict):
        value = {name: inner for name, inner in value.items() if name != CLASS}
        if value.get("messages"):
            return _reply_in(value["messages"])
        texts = [inner for inner in value.values() if isinstance(inner, str) or is_message(inner)]
        if len(texts) == 1:
            return _reply_in(texts[0])
    return Message("", "assistant", as_text(value))
