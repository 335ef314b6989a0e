"""What an exercise is made of, and the exercises of `exercises.toml`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..translated import Language, read_translated


@dataclass(frozen=True, slots=True)
class Exercise:
    name: str
    title: str
    task: str
    hint: str
    moral: str
    """Shown with a pass."""
    starter: str
    lines: list[str]
    """The sample conversation, which the student sees and no check uses."""
    watch: list[str]
    outlines: Sequence[Sequence[str]]
    """For each conversation of a check, the kinds of its lines in `lines.toml`."""


def exercises(language: Language) -> dict[str, Exercise]:
    tables = read_translated(Path(__file__).with_name("exercises.toml"), language)
    return {name: Exercise(name, **table) for name, table in tables.items()}
