"""A search index over the passages of a message list.

It is made of blocks of consecutive messages. A block is cached under a digest of its messages and
never changes, so an edit, a fork or another thread simply uses other blocks. A block holds no
text: a passage is always read from the messages that were handed in.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from heapq import nlargest
from itertools import accumulate, islice
from typing import NamedTuple

from langchain_core.messages import AnyMessage

from ..cache import Cache
from ..messages import to_message
from ..outline import Outline
from .terms import has_mark, terms_of

# A passage ends at a sentence if it can, or else between words or values.
_PASSAGE = re.compile(r"\S.{0,499}$|\S.{150,499}[.!?}](?= |,)|\S.{150,499}(?:,|(?= ))|\S.{0,499}")
_BLOCK_TOKENS = 3_000
_MOST_MATCHES = 100
# A commoner word says little and takes long to rank, so its latest matches will do.
_MOST_RANKED = 600
# BM25's usual constants.
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
_PASSAGE_SIZE = 4
"""What a passage takes in the cache, in units of one word's entry, which is about 60 bytes."""


class Passage(NamedTuple):
    source: int
    """The position of its message."""
    start: int
    end: int
    """Its place in that message's text, once the white space is even."""
    role: str
    name: str
    is_question: bool
    is_correction: bool
    words: int


class _Block(NamedTuple):
    passages: list[Passage]
    places: dict[int, tuple[int, ...]]
    """By a term's hash, the passages that have it, once for each time that they do."""
    corrections: list[int]
    speakers: set[str]
    words: int


_blocks = Cache[_Block](
    700_000, lambda block: block.words + _PASSAGE_SIZE * (len(block.passages) + 1)
)


class Index:
    """The messages at `positions`. A passage is known by its place in `passages`."""

    def __init__(
        self, messages: Sequence[AnyMessage], outlines: Sequence[Outline], positions: range
    ) -> None:
        self.passages: list[Passage] = []
        self.speakers: set[str] = set()
        self._messages = messages
        self._blocks: list[tuple[int, _Block]] = []
        self._corrections: list[int] = []
        self._texts: dict[int, str] = {}
        self._places: dict[str, Counter[int]] = {}
        digests = tuple(outline.digest for outline in outlines[: positions.stop])
        keys = []
        for start, end in _block_bounds(outlines, positions):
            keys.append(key := hash((start, digests[start:end])))
            block = _blocks.get(key) or _blocks.put(key, self._read_block(start, end))
            offset = len(self.passages)
            self._blocks.append((offset, block))
            self._corrections += (offset + at for at in block.corrections)
            self.passages += block.passages
            self.speakers |= block.speakers
        self.digest = hash(tuple(keys))
        words = sum(block.words for _, block in self._blocks)
        self._usual_words = 1 + words / max(len(self.passages), 1)

    def text(self, at: int) -> str:
        """A passage's text. It has no line break."""
        source, start, end, *_ = self.passages[at]
        if source not in self._texts:
            self._texts[source] = _even(to_message(self._messages[source]).full_text)
        return self._texts[source][start:end]

    def passages_of(self, source: int) -> range:
        """Return the passages of the message at that position."""
        return range(*(bisect_left(self.passages, (at,)) for at in (source, source + 1)))

    def holders(self, term: str) -> Counter[int]:
        """The passages that have the term, oldest first, and how often each has it."""
        if term not in self._places:
            key = hash(term)
            self._places[term] = Counter(
                [offset + at for offset, block in self._blocks for at in block.places.get(key, ())]
            )
        return self._places[term]

    def fit(self, term: str) -> dict[int, float]:
        """BM25 for the best passages that have the term, without the term's rarity."""
        holders = self.holders(term)
        ranked = len(holders) if len(holders) <= _MOST_RANKED else _MOST_MATCHES
        scores = {}
        for at, times in islice(reversed(holders.items()), ranked):
            length = (self.passages[at].words + 1) / self._usual_words
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * length)
            scores[at] = times * (_SATURATION + 1) / (times + damping)
        return {at: scores[at] for at in nlargest(_MOST_MATCHES, scores, key=scores.__getitem__)}

    def last_statement(self, role: str, terms: Sequence[str]) -> list[int]:
        """The last passage of that role with all the terms that is no question, if there is one."""
        rarest, *others = sorted(map(self.holders, terms), key=len)
        for at in reversed(rarest):
            passage = self.passages[at]
            if passage.role == role and not passage.is_question and all(at in o for o in others):
                return [at]
        return []

    def last_corrections(self, count: int, terms: Collection[str] = ()) -> list[int]:
        """The user's last corrections, newest first. With `terms`, those that have any of them."""
        holders = list(map(self.holders, terms))
        found = (
            at
            for at in reversed(self._corrections)
            if not terms or any(at in places for places in holders)
        )
        return list(islice(found, count))

    def corrections_after(self, at: int, distance: int) -> list[int]:
        start, end = (bisect_right(self._corrections, place) for place in (at, at + distance))
        return self._corrections[start:end]

    def _read_block(self, start: int, end: int) -> _Block:
        passages: list[Passage] = []
        places: dict[int, list[int]] = defaultdict(list)
        for source in range(start, end):
            message = to_message(self._messages[source])
            role = "summary" if message.summary else message.role
            name = _even(message.name or "")[:64]
            for found in _PASSAGE.finditer(_even(message.full_text)):
                text = found[0]
                terms = terms_of(f"{name} {text}" if role == "tool" else text)
                for term in terms:
                    places[hash(term)].append(len(passages))
                is_question = text.endswith("?") and not re.search(r"[.!] ", text)
                # "Can you make it Friday?" corrects too.
                is_correction = role == "user" and has_mark(text, "corrections")
                passages.append(
                    Passage(
                        source, *found.span(), role, name, is_question, is_correction, len(terms)
                    )
                )
        return _Block(
            passages,
            {key: tuple(found_at) for key, found_at in places.items()},
            [at for at, passage in enumerate(passages) if passage.is_correction],
            {passage.name for passage in passages if passage.role != "tool"},
            sum(passage.words for passage in passages),
        )


def _block_bounds(outlines: Sequence[Outline], positions: range) -> Iterator[tuple[int, int]]:
    """Only the last block's end depends on where the positions end."""
    sizes = (outline.tokens for outline in outlines[: positions.stop])
    tokens_before = list(accumulate(sizes, initial=0))
    start = positions.start
    while start < positions.stop:
        end = min(bisect_left(tokens_before, tokens_before[start] + _BLOCK_TOKENS), positions.stop)
        yield start, end
        start = end


def _even(text: str) -> str:
    return " ".join(text.split())
