"""The conversations of a check: the cases of `cases.toml`, with their blanks filled."""

import re
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from random import Random

from ..translated import Language, read_translated
from .catalog import Conversation, conversations

_CASES = Path(__file__).with_name("cases.toml")
_BLANK = re.compile(r"\{(.+?)\}")
# A name is a start, a vowel, a consonant and "a", so there are too many to list in a solution.
# All have one length, so that no rule about lengths can tell them apart.
_NAME_PARTS = {
    "en": ("Bel Cor Dar Fel Gal Kar Lor Mel Mir Ros Sel Tam Val Zar", "ieou", "ntksld", "a"),
    "ru": ("Бел Кор Дар Фел Гал Кар Лор Мел Мир Роз Сел Там Вал Зар", "иеоу", "нтксзд", "а"),
}


@dataclass(frozen=True, slots=True)
class Case(Conversation):
    facts: Sequence[str] = ()
    """What the blanks of its lines were filled with. No value is in two cases."""


def seed_of(code: str) -> str:
    """Return the code's literals, which seed its check.

    So a value that is copied from a failed check into the code is not the one that comes next,
    while comments, layout and names of variables change nothing.
    """
    literals = []
    # The sandbox also takes some text that is not Python. What comes before it is seed enough.
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(StringIO(code).readline):
            if token.type in (tokenize.STRING, tokenize.NUMBER):
                literals.append(token.string)
    return ascii(literals)


def cases(exercise: str, language: Language, seed: str) -> list[Case]:
    """Return every case of the exercise. The seed chooses only the names and the digits."""
    random = Random(seed)
    names = _names(language, random)
    outlines = conversations(read_translated(_CASES, language)[exercise])
    return [_filled(outline, names, random) for outline in outlines]


def _names(language: Language, random: Random) -> Iterator[str]:
    listed, *letters = _NAME_PARTS[language]
    starts = listed.split()
    random.shuffle(starts)
    for start in starts:
        yield start + "".join(map(random.choice, letters))


def _filled(outline: Conversation, names: Iterator[str], random: Random) -> Case:
    facts = []

    def fill(blank: re.Match[str]) -> str:
        if blank[1] == "name":
            facts.append(next(names))
        else:
            facts.append(re.sub("#", lambda _: str(random.randrange(10)), blank[1]))
        return facts[-1]

    lines = [_BLANK.sub(fill, line) for line in outline.lines]
    return Case(outline.user, outline.thread, lines, outline.earlier, facts)
