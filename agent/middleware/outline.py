"""What `recall` and `pin` need to know of every message, without reading its text again."""

from collections.abc import Sequence
from typing import NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage

from .messages import has_attachment, to_message
from .tokens import is_estimated, message_tokens
from .values import Role

_MAX_KNOWN = 100_000
_PACKING = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_BIG_INT


class Outline(NamedTuple):
    digest: int
    """The digest is equal for messages that read the same and were counted the same way."""
    role: Role
    tokens: int
    is_summary: bool
    has_attachment: bool


_known: dict[int, Outline] = {}


def outlines_of(messages: Sequence[BaseMessage]) -> list[Outline]:
    """Return each message's outline. A message is parsed and counted only when it is new."""
    outlines = []
    estimated = is_estimated()
    for message in messages:
        digest = hash((_pack(message), estimated))
        outlines.append(_known.get(digest) or _new_outline(message, digest))
    if estimated != is_estimated():
        # The vocabulary has loaded meanwhile, so some messages were counted without it.
        _known.clear()
        return outlines_of(messages)
    return outlines


def _pack(message: BaseMessage) -> bytes | str:
    """Serialize every field that `to_message` takes a role, a name or a text from."""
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
    if len(_known) >= _MAX_KNOWN:
        _known.clear()
    parsed = to_message(message)
    outline = Outline(
        digest=digest,
        role=parsed.role,
        tokens=message_tokens(parsed),
        is_summary=bool(parsed.summary),
        has_attachment=has_attachment(message.content),
    )
    _known[digest] = outline
    return outline
