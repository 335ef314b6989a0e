"""Quoting the passages that bear on a turn, within a budget."""

from bisect import bisect_right
from collections.abc import Sequence, Set
from functools import cache
from typing import NamedTuple

from ..selector import LruCache
from ..text import sentences_of
from ..tokens import PER_MESSAGE, text_tokens
from ..wording import Wording, wording_for
from .search import Index, Search, asks

_GAP = "…"
_AGE_TOKENS, _SHORTEST_LINE = 4, 8
_LONGEST_QUERY = 20_000
# A turn that asks nothing gets this share of the budget, and one that only asks gets all of it.
_STATEMENT_SHARE = 0.25
_ANSWERED_SHARE = 0.7
"""The reply that the user is answering gets at most this share, if it was not sent whole."""

_Groups = list[list[int]]
# A choice is cached under its index, turn and budget. It holds passages' numbers, and no text.
choice_cache = LruCache[_Groups](200_000, lambda groups: 10 + sum(map(len, groups)))


class Quotation(NamedTuple):
    text: str = ""
    tokens: int = 0
    passages: Set[int] = frozenset()


class Quoter:
    """Writes quotations from one index.

    `starts` are the turns' positions, and `sent` those of the messages that the call has anyway.
    """

    def __init__(self, index: Index, starts: Sequence[int], sent: frozenset[int]) -> None:
        self._index, self._starts, self._sent = index, starts, sent
        last_turn = self._turn_of(-1) if index.passages else 0
        self._digest = hash((index.digest, tuple(starts[:last_turn]), sent))

    def quote(
        self, turn: int, said: str, answered: int | None, budget: int, in_place: Set[int]
    ) -> Quotation:
        """Quote for that turn, which answers the reply at that position.

        `in_place` are the passages in earlier turns' quotations.
        """
        said = said[-_LONGEST_QUERY:]
        # The conversation's opening counts too, since a turn may be only a number or a name.
        opening = self._index.text(0) if self._index.passages else ""
        wording = wording_for([opening, said])
        key = (self._digest, hash(said), answered, budget)
        groups = choice_cache.get(key)
        if groups is None:
            groups = choice_cache.put(key, self._choose(said, answered, budget, wording))
        # What may overrule a new passage is quoted again, so that it still comes after it.
        groups = [group for group in groups if group[-1] not in in_place]
        while groups:
            passages = {at for group in groups for at in group}
            text = self._written(sorted(passages), turn, wording)
            if (tokens := PER_MESSAGE + text_tokens(text)) <= budget:
                return Quotation(text, tokens, passages)
            groups.pop()  # The choice was made on estimated sizes.
        return Quotation()

    def _choose(self, said: str, answered: int | None, budget: int, wording: Wording) -> _Groups:
        """Return the groups of passages that fit the budget, the most important first."""
        room = budget - PER_MESSAGE - text_tokens(wording.quotation)
        if room < _SHORTEST_LINE:
            return []
        line_tokens = cache(lambda at: text_tokens(self._line(at, wording)))
        groups: _Groups = []
        chosen: set[int] = set()
        turns: set[int] = set()
        spent = 0

        def add(found: list[int], most: float) -> bool:
            """Add the group and return True, unless it has nothing new or would pass `most`."""
            nonlocal spent
            group = [at for at in found if self._index.passages[at].source not in self._sent]
            new = [at for at in group if at not in chosen]
            new_turns = set(map(self._turn_of, new)) - turns
            cost = sum(map(line_tokens, new)) + len(new_turns) * _AGE_TOKENS
            if not new or spent + cost > most:
                return False
            groups.append(group)
            chosen.update(new)
            turns.update(new_turns)
            spent += cost
            return True

        # "The second one" has no word to search for. A reply's end is likeliest to be meant.
        reply = range(0) if answered is None else self._index.passages_of(answered)
        for at in reversed(reply):
            if not add([at], room * _ANSWERED_SHARE if chosen else room):
                break
        usual_room = spent + (room - spent) * _share_of_budget(said)
        has_match = False
        for found in Search(self._index, said).groups():
            # The best match may take any room.
            if add(found, usual_room if has_match else room):
                has_match = True
            if has_match and usual_room - spent < _SHORTEST_LINE:
                break
        return groups

    def _written(self, passages: Sequence[int], turn: int, wording: Wording) -> str:
        lines, last, last_age = [wording.quotation], None, None
        for at in passages:
            age = turn - self._turn_of(at)
            # Unmarked, a question could seem to have the answer to another. Ages show a long gap.
            if last is not None and at != last + 1 and last_age in (age, age + 1):
                lines.append(_GAP)
            if age != last_age:
                lines.append(wording.age(age))
            lines.append(self._line(at, wording))
            last, last_age = at, age
        return "\n".join(lines)

    def _line(self, at: int, wording: Wording) -> str:
        """Return one line. A passage has no line break, so it cannot pass for another speaker."""
        passage = self._index.passages[at]
        speaker = f"{wording.speakers[passage.role]} {passage.name}".strip()
        return f"> {speaker}: {self._index.text(at)}"

    def _turn_of(self, at: int) -> int:
        return bisect_right(self._starts, self._index.passages[at].source)


def _share_of_budget(said: str) -> float:
    """Return the share of the turn that is a question. "How about you?" after news is little."""
    sentences = sentences_of(said)
    asking = sum(len(sentence) for sentence in sentences if asks(sentence))
    return max(_STATEMENT_SHARE, asking / max(sum(map(len, sentences)), 1))
