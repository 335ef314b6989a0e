"""What `recall` and `pin` need to know of every message, without reading its text again."""

from collections.abc import Sequence
from typing import NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage

from .messages import has_attachment, to_message
from .tokens import is_estimated, message_tokens
from .values import Role

_MOST_KEPT = 100_000
_PACKING = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_BIG_INT


class Outline(NamedTuple):
    digest: int
    """Equal for messages that read the same and are counted by the same tokenizer."""
    role: Role
    tokens: int
    is_summary: bool
    has_attachment: bool


_known: dict[int, Outline] = {}


def outlines_of(messages: Sequence[BaseMessage]) -> list[Outline]:
    outlines = []
    estimated = is_estimated()
    for message in messages:
        digest = hash((_content(message), estimated))
        outlines.append(_known.get(digest) or _new_outline(message, digest))
    if estimated != is_estimated():
        # The vocabulary has loaded meanwhile, so some of these were counted without it.
        _known.clear()
        return outlines_of(messages)
    return outlines


def _content(message: BaseMessage) -> bytes | str:
    """Every field that `to_message` takes a role, a name or a text from."""
    fields = vars(message)
    content = (
        fields["type"],
        fields["name"],
        fields["content"],
        fields["additional_kwargs"],
        fields.get("role"),
        fields.get("tool_calls"),
        fields.get("invalid_tool_calls"),
    )
    try:
        return ormsgpack.packb(content, default=str, option=_PACKING)
    except TypeError:
        # MessagePack refuses half of a surrogate pair, and very deep nesting.
        return repr(content)


def _new_outline(message: BaseMessage, digest: int) -> Outline:
    if len(_known) >= _MOST_KEPT:
        _known.clear()
    read = to_message(message)
    outline = Outline(
        digest, read.role, message_tokens(read), bool(read.summary), has_attachment(message.content)
    )
    _known[digest] = outline
    return outline
