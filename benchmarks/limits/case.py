"""One heavy input, and what a visitor does with it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    make: Callable
    """`make(folder)` writes the input there and returns its path."""
    play: Callable
    """`await play(page, file)` starts on the home page, and returns when the result is shown."""
