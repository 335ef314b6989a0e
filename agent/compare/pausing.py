"""How long work lets its caller slow it down or end it."""

from collections.abc import Callable

Pause = Callable[[], None]
"""Called often. It may sleep, or raise `Cancelled`."""


class Cancelled(BaseException):
    """Not an `Exception`, so no middleware's `except` and no retry can hold it."""


def go_on() -> None:
    """The `Pause` of work that nobody interrupts."""
