"""The conversations of a check, made up afresh for each solution."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from random import Random

from ..translated import Language, read_translated


@dataclass(frozen=True, slots=True)
class Conversation:
    lines: list[str]
    name: str | None
    """The user's, if they give it."""
    cards: list[str]


def conversations(
    outlines: Sequence[Sequence[str]], language: Language, seed: str
) -> Iterator[Conversation]:
    wordings = read_translated(Path(__file__).with_name("lines.toml"), language)
    random = Random(seed)
    names = [start + end for start in wordings["name-start"] for end in wordings["name-end"]]
    # Without repeats, so that a fact which is found can have come from one line only.
    values = {
        "name": iter(random.sample(names, len(names))),
        "small": map(str, random.sample(range(20, 70), 50)),
        "order": map(str, random.sample(range(1_000, 20_000), 50)),
        "phone": (str(random.randrange(10**10, 10**11)) for _ in range(50)),
        "parcel": (str(random.randrange(10**14, 10**15)) for _ in range(50)),
        "card": (
            between.join(str(random.randrange(1_000, 10_000)) for _ in range(4))
            for between in cycle(random.sample(["", " ", "-"], 3))
        ),
    }
    for outline in outlines:
        lines, name, cards = [], None, []
        for kind in outline:
            if kind.endswith("?") and random.random() < 0.5:
                continue
            line = random.choice(wordings[kind.rstrip("?")])
            for blank in re.findall(r"\{(\w+)\}", line):
                value = next(values[blank])
                line = line.replace(f"{{{blank}}}", value, 1)
                name = value if kind == "name" else name
                cards += [value] * (blank == "card")
            lines.append(line)
        yield Conversation(lines, name, cards)
