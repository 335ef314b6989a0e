"""A question to ask after a conversation, in Compare and in a memory test."""

from dataclasses import dataclass
from typing import Any

from ..problems import Problem
from .matching import check_fact, mentions


@dataclass(frozen=True, slots=True)
class Probe:
    """A question to ask after a conversation's end, and the texts that the model must be sent."""

    ask: str
    expect: tuple[str, ...]

    @property
    def gives_itself_away(self) -> bool:
        """Whether the question holds every expected text, so that no policy can fail it."""
        return all(mentions(self.ask, text) for text in self.expect)


def checked_probe(ask: Any, expect: Any) -> Probe:
    """Make a probe of what a user gave. `expect` is a text, a number or a list of them."""
    texts = expect if isinstance(expect, list | tuple) else [expect]
    has_question = isinstance(ask, str) and ask.strip()
    has_texts = texts and all(type(text) in (str, int, float) for text in texts)
    if not has_question or not has_texts:
        raise _not_a_probe()
    return Probe(_storable(ask), tuple(check_fact(_storable(str(text))) for text in texts))


def read_probe(given: object) -> Probe:
    """Make a probe of a table that has `ask` and `expect`, and nothing else."""
    if not isinstance(given, dict) or given.keys() != {"ask", "expect"}:
        raise _not_a_probe()
    return checked_probe(given["ask"], given["expect"])


def _not_a_probe() -> Problem:
    return Problem("A probe needs a question in “ask”, and a list of texts in “expect”.")


def _storable(text: str) -> str:
    """Replace each half of an emoji, which cannot be stored or printed."""
    return text.encode(errors="replace").decode()
