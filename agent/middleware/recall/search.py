"""Ranking the passages that bear on a turn."""

import math
from collections import defaultdict
from collections.abc import Iterator

from .index import Index
from .terms import has_mark, terms_of

# An answer often lacks the question's words, which are in the message before it.
_SHARE_BY_DISTANCE = {0: 1.0, 1: 0.6, -1: 0.4, 2: 0.4, -2: 0.25}
_NAMED_SPEAKER = 2.5
# BM25 favours short passages, and long ones say more.
_LENGTH_POWER = 0.2
# One word in common with a question about the world at large is chance.
_LEAST_COVERED = 0.25
# These two are against the best passage's score.
_LEAST_FOR_QUESTION, _LEAST_FOR_STATEMENT = 0.1, 0.35
_MOST_TERMS, _RAREST_TERMS = 100, 12
_MOST_WEIGHED, _MOST_PASSAGES = 400, 100
_CLOSELY_CHECKED, _MOST_CORRECTIONS = 2, 12


class Search:
    def __init__(self, index: Index, turn: str) -> None:
        self._index = index
        self._is_question = has_mark(turn, "asking")
        terms = dict.fromkeys(terms_of(turn))
        names = {name: set(terms_of(name)[:1]) for name in index.speakers}
        self._named = {name for name, first in names.items() if first & terms.keys()}
        # A speaker's name says whose words are wanted, and is mostly found in the other's.
        topics = [t for t in terms if not any(t in names[name] for name in self._named)] or [*terms]
        counts = {t: count for t in topics[-_MOST_TERMS:] if (count := len(index.holders(t)))}
        rarest = sorted(counts, key=counts.__getitem__)[:_RAREST_TERMS]
        self._rarity = {t: math.log((len(index.passages) + 1) / counts[t]) for t in rarest}
        self._fits = {term: index.fit(term) for term in rarest}
        is_own = has_mark(turn, "own") or (self._is_question and has_mark(turn, "speaker"))
        unknown = min(len(topics), _RAREST_TERMS) - len(rarest)
        whole = sum(self._rarity.values()) + unknown * math.log(len(index.passages) + 1)
        self._least = 0 if is_own or self._named else _LEAST_COVERED * whole

    def groups(self) -> Iterator[list[int]]:
        """Yield passages to quote together, the best first. Each group is in order of age.

        A passage comes only with the later ones that may overrule it: the last statement with
        the same matching words, and for the best two also the likeliest corrections.
        """
        index = self._index
        checked: list[int] = []
        for at in self._ranked():
            later, role = [], index.passages[at].role
            if matched := [term for term, fit in self._fits.items() if at in fit]:
                later += index.last_statement(role, matched)
                if not checked or (role == "user" and len(checked) < _CLOSELY_CHECKED):
                    checked.append(at)
                    for term in matched:
                        later += index.last_statement(role, [term])
                    later += index.last_corrections(2, set(terms_of(index.text(at))))
                    later += index.corrections_after(at, 4) + index.last_corrections(1)
            later = sorted({other for other in later if other > at}, reverse=True)
            # If they do not all fit, the latest still may.
            yield from (later[:count] for count in range(1, len(later) + 1))
            yield [*later, at]
        # A correction may share no word with what it corrects, so any could be the one.
        others = index.last_corrections(_MOST_CORRECTIONS) if checked else ()
        yield from ([other] for other in others if other > min(checked))

    def _ranked(self) -> list[int]:
        nears = {term: _shared(fit) for term, fit in self._fits.items()}
        if not self._is_relevant(nears):
            return []
        scores: dict[int, float] = defaultdict(float)
        for term, near in nears.items():
            rarity = self._rarity[term]
            for at, value in near.items():
                scores[at] += value * rarity
        passages = self._index.passages
        weighed = {
            at: scores[at]
            * (passages[at].end - passages[at].start + 20) ** _LENGTH_POWER
            * (_NAMED_SPEAKER if passages[at].name in self._named else 1)
            for at in sorted(scores, key=scores.__getitem__)[-_MOST_WEIGHED:]
            if 0 <= at < len(passages)
        }
        share = _LEAST_FOR_QUESTION if self._is_question else _LEAST_FOR_STATEMENT
        least = share * max(weighed.values())
        ranked = sorted(((s, at) for at, s in weighed.items() if s >= least), reverse=True)
        return [at for _, at in ranked[:_MOST_PASSAGES]]

    def _is_relevant(self, nears: dict[str, dict[int, float]]) -> bool:
        found = set().union(*self._fits.values())
        has_two_words = len(found) < sum(map(len, self._fits.values()))
        covered = (sum(self._rarity[t] for t in nears if at in nears[t]) for at in found)
        return has_two_words or any(rarity > self._least for rarity in covered)


def _shared(fit: dict[int, float]) -> dict[int, float]:
    """Share each passage's score with its neighbours."""
    near: dict[int, float] = {}
    for distance, share in _SHARE_BY_DISTANCE.items():
        for at, value in fit.items():
            if value * share > near.get(at + distance, 0):
                near[at + distance] = value * share
    return near
