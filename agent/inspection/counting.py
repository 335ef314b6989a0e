"""Token counts for code that may run in a worker, which has no room for the tokenizer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from ..middleware import tokens
from ..middleware.values import Message
from ..worker import in_server


class TokenCounter(NamedTuple):
    count: Callable[[str], int]
    is_estimated: Callable[[], bool]

    def of_messages(self, messages: Iterable[Message]) -> int:
        return sum(tokens.message_tokens(message, self.count) for message in messages)


_in_use: ContextVar[TokenCounter] = ContextVar("token_counter")


def token_counter() -> TokenCounter:
    return _in_use.get(None) or TokenCounter(tokens.text_tokens, tokens.is_estimated)


@contextmanager
def counting_in_server() -> Iterator[None]:
    """Within the block, `token_counter` asks the server, once for each text."""

    @cache
    def count(text: str) -> int:
        # A pickled text would keep a UTF-8 copy of itself.
        return in_server(_count_encoded, text.encode(errors="surrogatepass"))

    @cache
    def is_estimated() -> bool:
        return in_server(_is_estimated, "")

    previous = _in_use.set(TokenCounter(count, is_estimated))
    try:
        yield
    finally:
        _in_use.reset(previous)


def _count_encoded(text: bytes) -> int:
    return tokens.text_tokens(text.decode(errors="surrogatepass"))


def _is_estimated(text: str) -> bool:
    tokens.text_tokens(text)  # A command loads the vocabulary at its first count.
    return tokens.is_estimated()
