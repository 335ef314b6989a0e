"""The exercises of `exercises.toml`, their conversations, and a student's saved work on them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Literal

from ...workspace.turns.documents import read_code, write_code
from ...workspace.turns.workspace import Workspace
from ..translated import Language, read_translated

_EXERCISES = Path(__file__).with_name("exercises.toml")
_LINES = Path(__file__).with_name("lines.toml")


@dataclass(frozen=True, slots=True)
class Exercise:
    name: str
    title: str
    task: str
    hint: str
    moral: str
    """The conclusion that is shown with a pass."""
    starter: str
    """The code that the editor starts with. It runs, and fails the check."""
    lines: list[str]
    """The sample conversation, which the student sees and no check uses."""
    watch: list[str]
    """The facts that are highlighted in the sample conversation."""
    outlines: Sequence[Sequence[str]]
    """For each conversation of a check, the kinds of its lines. One with a "?" is optional."""


def exercises(language: Language) -> dict[str, Exercise]:
    """Return the exercises by name, easiest first."""
    tables = read_translated(_EXERCISES, language)
    return {name: Exercise(name, **table) for name, table in tables.items()}


@dataclass(frozen=True, slots=True)
class GeneratedChat:
    """The user's lines in one conversation of a check, and the facts that those lines hold."""

    lines: list[str]
    user_name: str | None
    card_numbers: list[str]

    @property
    def facts(self) -> list[str]:
        return [fact for fact in (self.user_name, *self.card_numbers) if fact]


def generate_chats(exercise: Exercise, language: Language, seed: str) -> Iterator[GeneratedChat]:
    """Make up a conversation for each outline. The same seed gives the same conversations."""
    wordings = read_translated(_LINES, language)
    random = Random(seed)
    values = _values_for_blanks(wordings, random)
    for outline in exercise.outlines:
        lines, user_name, card_numbers = [], None, []
        for kind in outline:
            if kind.endswith("?") and random.random() < 0.5:
                continue
            line = random.choice(wordings[kind.removesuffix("?")])
            for blank in re.findall(r"\{(\w+)\}", line):
                value = next(values[blank])
                line = line.replace("{" + blank + "}", value, 1)
                if kind == "name":
                    user_name = value
                if blank == "card":
                    card_numbers.append(value)
            lines.append(line)
        yield GeneratedChat(lines, user_name, card_numbers)


def _values_for_blanks(wordings: dict[str, list[str]], random: Random) -> dict[str, Iterator[str]]:
    """Return a supply of values for each kind of blank.

    Values do not repeat, so a fact that is found can have come from one line only.
    """

    def numbers(digits: int) -> Iterator[str]:
        while True:
            yield str(random.randrange(10 ** (digits - 1), 10**digits))

    names = [start + end for start in wordings["name-start"] for end in wordings["name-end"]]
    values: dict[str, Iterator[str]] = {
        "name": iter(random.sample(names, len(names))),
        "small": map(str, random.sample(range(20, 70), 50)),
        "order": map(str, random.sample(range(1_000, 20_000), 50)),
        "phone": numbers(11),
        "parcel": numbers(15),
    }
    separators, groups = cycle(random.sample(["", " ", "-"], 3)), numbers(4)
    values["card"] = (separator.join(next(groups) for _ in range(4)) for separator in separators)
    return values


@dataclass(frozen=True, slots=True)
class SavedWork:
    code: str
    """The code in the editor."""
    passed_code: str | None
    """The last code that passed, which may differ from the code in the editor."""


def load_work(workspace: Workspace, exercise: Exercise) -> SavedWork:
    written = read_code(workspace, f"exercise-{exercise.name}-written")
    passed = read_code(workspace, f"exercise-{exercise.name}-passed")
    return SavedWork(exercise.starter if written is None else written, passed)


def save_code(
    workspace: Workspace, exercise: str, version: Literal["written", "passed"], code: str
) -> None:
    # Each version has its own document, so that a check which ends late cannot undo an edit.
    write_code(workspace, f"exercise-{exercise}-{version}", code)
