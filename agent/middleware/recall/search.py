"""Finding the passages of a message list that bear on a turn.

The index is made of blocks of consecutive messages. A block is cached under a digest of its
messages and never changes, so an edit, a fork or another thread simply uses other blocks. A block
holds no text: a passage is always read from the messages that were handed in.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from heapq import nlargest
from itertools import accumulate, islice
from typing import NamedTuple

from langchain_core.messages import AnyMessage

from ..messages import to_message
from ..selector import LruCache, Outline
from ..text import any_of, fold, terms_of
from ..values import Message

# A passage ends at a sentence if it can, or else between words or values.
_PASSAGE = re.compile(r"\S.{0,499}$|\S.{150,499}[.!?}](?= |,)|\S.{150,499}(?:,|(?= ))|\S.{0,499}")
_BLOCK_TOKENS = 3_000
_LONGEST_NAME = 64
_MOST_MATCHES = 100
# A commoner word says little and takes long to rank, so its latest matches will do.
_MOST_RANKED = 600
# These are BM25's usual constants.
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
_PASSAGE_SIZE = 4
"""What a passage takes in the cache, in units of one word's entry, which is about 60 bytes."""

# These are searched for in folded text.
_ASKING = re.compile(rf"[?？]|(?:^|[.!,] )\b{any_of('search', 'asking')}\b")
_CORRECTING = re.compile(rf"^(?:no|нет|sorry|oops|ой)\b|\b{any_of('search', 'corrections')}\b")
_OWN_AFFAIRS = re.compile(rf"\b{any_of('search', 'own')}\b")
_ABOUT_A_SPEAKER = re.compile(
    rf"(?<!how do )(?<!can )(?<!should )(?<!shall )(?<!could )\b{any_of('search', 'speaker')}\b"
)

# An answer often lacks the question's words, which are in the message before it.
_SHARE_BY_DISTANCE = {0: 1.0, 1: 0.6, -1: 0.4, 2: 0.4, -2: 0.25}
_NAMED_SPEAKER = 2.5
# BM25 favours short passages, and long ones say more.
_LENGTH_POWER = 0.2
# One word in common with a question about the world at large is chance.
_LEAST_COVERED = 0.25
# A passage needs this share of the best passage's score.
_LEAST_FOR_QUESTION, _LEAST_FOR_STATEMENT = 0.1, 0.35
_MOST_TERMS, _RAREST_TERMS = 100, 12
_MOST_WEIGHED, _MOST_PASSAGES = 400, 100
_CLOSELY_CHECKED, _MOST_CORRECTIONS = 2, 12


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


block_cache = LruCache[_Block](
    700_000, lambda block: block.words + _PASSAGE_SIZE * (len(block.passages) + 1)
)


class Index:
    """An index of the messages at `positions`. A passage is known by its place in `passages`."""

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
            key = hash((start, digests[start:end]))
            keys.append(key)
            block = block_cache.get(key) or block_cache.put(key, self._read_block(start, end))
            offset = len(self.passages)
            self._blocks.append((offset, block))
            self._corrections += (offset + at for at in block.corrections)
            self.passages += block.passages
            self.speakers |= block.speakers
        self.digest = hash(tuple(keys))
        words = sum(block.words for _, block in self._blocks)
        self._usual_words = 1 + words / max(len(self.passages), 1)

    def text(self, at: int) -> str:
        """Return a passage's text, which has no line break."""
        source, start, end, *_ = self.passages[at]
        if source not in self._texts:
            self._texts[source] = _even(to_message(self._messages[source]).full_text)
        return self._texts[source][start:end]

    def passages_of(self, source: int) -> range:
        """Return the passages of the message at that position."""
        first = bisect_left(self.passages, (source,))
        return range(first, bisect_left(self.passages, (source + 1,)))

    def holders(self, term: str) -> Counter[int]:
        """Return the passages that have the term, oldest first, and how often each has it."""
        if term not in self._places:
            key = hash(term)
            self._places[term] = Counter(
                [offset + at for offset, block in self._blocks for at in block.places.get(key, ())]
            )
        return self._places[term]

    def fit(self, term: str) -> dict[int, float]:
        """Return BM25 for the best passages that have the term, without the term's rarity."""
        holders = self.holders(term)
        ranked = len(holders) if len(holders) <= _MOST_RANKED else _MOST_MATCHES
        scores = {}
        for at, times in islice(reversed(holders.items()), ranked):
            length = (self.passages[at].words + 1) / self._usual_words
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * length)
            scores[at] = times * (_SATURATION + 1) / (times + damping)
        return {at: scores[at] for at in nlargest(_MOST_MATCHES, scores, key=scores.__getitem__)}

    def last_statement(self, role: str, terms: Sequence[str]) -> list[int]:
        """Return the role's last passage that has all the terms and is no question, if any."""
        rarest, *others = sorted(map(self.holders, terms), key=len)
        for at in reversed(rarest):
            passage = self.passages[at]
            if passage.role == role and not passage.is_question and all(at in o for o in others):
                return [at]
        return []

    def last_corrections(self, count: int, terms: Collection[str] = ()) -> list[int]:
        """Return the user's last corrections, newest first. `terms` asks for any of them."""
        holders = list(map(self.holders, terms))
        found = (
            at
            for at in reversed(self._corrections)
            if not terms or any(at in places for places in holders)
        )
        return list(islice(found, count))

    def corrections_after(self, at: int, distance: int) -> list[int]:
        """Return the corrections among the next `distance` passages."""
        start = bisect_right(self._corrections, at)
        return self._corrections[start : bisect_right(self._corrections, at + distance)]

    def _read_block(self, start: int, end: int) -> _Block:
        passages: list[Passage] = []
        places: dict[int, list[int]] = defaultdict(list)
        for source in range(start, end):
            for passage, terms in _passages_in(to_message(self._messages[source]), source):
                for term in terms:
                    places[hash(term)].append(len(passages))
                passages.append(passage)
        return _Block(
            passages,
            {key: tuple(found_at) for key, found_at in places.items()},
            [at for at, passage in enumerate(passages) if passage.is_correction],
            {passage.name for passage in passages if passage.role != "tool"},
            sum(passage.words for passage in passages),
        )


def _passages_in(message: Message, source: int) -> Iterator[tuple[Passage, list[str]]]:
    """Yield each passage of the message at that position, with the passage's terms."""
    role = "summary" if message.summary else message.role
    name = _even(message.name or "")[:_LONGEST_NAME]
    for found in _PASSAGE.finditer(_even(message.full_text)):
        text = found[0]
        terms = terms_of(f"{name} {text}" if role == "tool" else text)
        is_question = text.endswith("?") and not re.search(r"[.!] ", text)
        # A question can correct too, as "Can you make it Friday?" does.
        is_correction = role == "user" and _CORRECTING.search(fold(text)) is not None
        start, end = found.span()
        yield Passage(source, start, end, role, name, is_question, is_correction, len(terms)), terms


def _block_bounds(outlines: Sequence[Outline], positions: range) -> Iterator[tuple[int, int]]:
    """Yield each block's start and end. Only the last end depends on where the positions end."""
    sizes = (outline.tokens for outline in outlines[: positions.stop])
    tokens_before = list(accumulate(sizes, initial=0))
    start = positions.start
    while start < positions.stop:
        end = min(bisect_left(tokens_before, tokens_before[start] + _BLOCK_TOKENS), positions.stop)
        yield start, end
        start = end


def _even(text: str) -> str:
    return " ".join(text.split())


def asks(text: str) -> bool:
    """Return whether the text asks for something, with a question mark or without."""
    return _ASKING.search(fold(text)) is not None


class Search:
    """Ranks an index's passages for what the user said in one turn."""

    def __init__(self, index: Index, said: str) -> None:
        self._index = index
        self._is_question = asks(said)
        terms = list(dict.fromkeys(terms_of(said)))
        first_names = {name: set(terms_of(name)[:1]) for name in index.speakers}
        self._named = {name for name, first in first_names.items() if first.intersection(terms)}
        # A speaker's name says whose words are wanted, and is mostly found in the other's words.
        name_terms = {term for name in self._named for term in first_names[name]}
        topics = [term for term in terms if term not in name_terms] or terms

        counts = {term: len(index.holders(term)) for term in topics[-_MOST_TERMS:]}
        known = [term for term, count in counts.items() if count]
        rarest = sorted(known, key=counts.__getitem__)[:_RAREST_TERMS]
        total = len(index.passages) + 1
        self._rarity = {term: math.log(total / counts[term]) for term in rarest}
        self._fits = {term: index.fit(term) for term in rarest}

        # The terms that match must together be rarer than this.
        self._least_rarity = 0.0
        is_personal = _OWN_AFFAIRS.search(fold(said)) or (
            self._is_question and _ABOUT_A_SPEAKER.search(fold(said))
        )
        if not self._named and not is_personal:
            unknown = min(len(topics), _RAREST_TERMS) - len(rarest)
            whole = sum(self._rarity.values()) + unknown * math.log(total)
            self._least_rarity = _LEAST_COVERED * whole

    def groups(self) -> Iterator[list[int]]:
        """Yield passages to quote together, the best first. In a group the newest comes first.

        A passage comes only with the later ones that may overrule it: the last statement with
        the same matching words, and for the best two passages also the likeliest corrections.
        """
        index = self._index
        checked: list[int] = []
        for at in self._ranked():
            later, role = [], index.passages[at].role
            if matched := [term for term, fit in self._fits.items() if at in fit]:
                later += index.last_statement(role, matched)
                if not checked or (role == "user" and len(checked) < _CLOSELY_CHECKED):
                    checked.append(at)
                    later += self._possible_corrections(at, matched)
            later = sorted({other for other in later if other > at}, reverse=True)
            # If they do not all fit, the latest still may.
            for count in range(1, len(later) + 1):
                yield later[:count]
            yield [*later, at]
        if checked:
            # A correction may share no word with what it corrects, so any could be the one.
            for correction in index.last_corrections(_MOST_CORRECTIONS):
                if correction > min(checked):
                    yield [correction]

    def _possible_corrections(self, at: int, matched: Sequence[str]) -> list[int]:
        index, role = self._index, self._index.passages[at].role
        found = [later for term in matched for later in index.last_statement(role, [term])]
        found += index.last_corrections(2, set(terms_of(index.text(at))))
        return found + index.corrections_after(at, 4) + index.last_corrections(1)

    def _ranked(self) -> list[int]:
        """Return the passages that are worth quoting, the best first."""
        nears = {term: _shared(fit) for term, fit in self._fits.items()}
        if not self._is_relevant(nears):
            return []
        scores: dict[int, float] = defaultdict(float)
        for term, near in nears.items():
            rarity = self._rarity[term]
            for at, value in near.items():
                scores[at] += value * rarity
        passages = self._index.passages
        best = sorted(scores, key=scores.__getitem__)[-_MOST_WEIGHED:]
        weighed = {}
        for at in best:
            if 0 <= at < len(passages):
                passage = passages[at]
                weighed[at] = scores[at] * (passage.end - passage.start + 20) ** _LENGTH_POWER
                if passage.name in self._named:
                    weighed[at] *= _NAMED_SPEAKER
        share = _LEAST_FOR_QUESTION if self._is_question else _LEAST_FOR_STATEMENT
        least = share * max(weighed.values())
        ranked = sorted(((s, at) for at, s in weighed.items() if s >= least), reverse=True)
        return [at for _, at in ranked[:_MOST_PASSAGES]]

    def _is_relevant(self, nears: dict[str, dict[int, float]]) -> bool:
        """Return whether some passage has two of the terms, or enough of them around it."""
        found = set().union(*self._fits.values())
        has_two_words = len(found) < sum(map(len, self._fits.values()))
        covered = (sum(self._rarity[t] for t in nears if at in nears[t]) for at in found)
        return has_two_words or any(rarity > self._least_rarity for rarity in covered)


def _shared(fit: dict[int, float]) -> dict[int, float]:
    """Share each passage's score with its neighbours."""
    near: dict[int, float] = {}
    for distance, share in _SHARE_BY_DISTANCE.items():
        for at, value in fit.items():
            if value * share > near.get(at + distance, 0):
                near[at + distance] = value * share
    return near
