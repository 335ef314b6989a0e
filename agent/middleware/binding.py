"""Anthropic's rule for signed thinking, which its docs call preserved thinking.

A block is accepted only after the very tools and messages that it first followed. Earlier thinking
may be removed from the start or the end, but the blocks that are sent must have no gap.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from .messages import compact_json
from .values import Message, Thinking


class _Prefix:
    """What has been sent so far."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=12)
        self.previous = ""

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def add(self, message: Message, *, with_thinking: bool = True) -> None:
        said = compact_json([message.role, message.full_text, message.tool_call_id])
        self._hash.update(said.encode(errors="surrogatepass"))
        if message.thinking and with_thinking:
            self.previous = message.thinking.signature

    def admits(self, thinking: Thinking) -> bool:
        return thinking.prefix == self.digest and self.previous in ("", thinking.previous)


def binding(sent: Iterable[Message]) -> list[str]:
    """The `prefix` and `previous` of thinking that answers this request."""
    prefix = _Prefix()
    for message in sent:
        prefix.add(message)
    return [prefix.digest, prefix.previous]


def stale_thinking(
    sent: Sequence[Message], *, trusted: int, tools: str | None = None
) -> Iterator[int]:
    """The positions of the messages whose thinking must go for the request to be accepted.

    Where nobody noted what a block followed, it passes only among the first `trusted` messages.
    `tools` is a digest of the request's tools, if they are known.
    """
    if not any(message.thinking for message in sent):
        return
    prefix = _Prefix()
    for at, message in enumerate(sent):
        valid = True
        if thinking := message.thinking:
            valid = at < trusted if thinking.prefix is None else prefix.admits(thinking)
            if tools and thinking.tools and tools != thinking.tools:
                valid = False
        if not valid:
            yield at
        prefix.add(message, with_thinking=valid)
