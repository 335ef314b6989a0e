"""Finding settings of the policies under which every call fits a context budget."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..middleware.tokens import count_tokens, message_tokens, tool_tokens
from ..policies.rule import Rule
from ..policies.spec import Policy
from .choice import fits
from .needed import own_turns
from .player import script_of
from .scores import Score
from .transcripts.conversation import Conversation

Replay = Callable[[Sequence[Conversation], Policy], Score]


class Search(NamedTuple):
    """What a search for settings learned, apart from the settings."""

    budget: int
    system_prompt: int
    """The tokens of the largest system prompt, with its tools' definitions."""
    largest_turn: int
    """The most tokens that a call has with only those two and its own turn."""
    unfit: Sequence[Policy]
    """The given policies that do not fit under any setting that was tried."""


def search(
    conversations: Sequence[Conversation],
    given: Sequence[Score],
    budget: int,
    replay: Replay,
    progress: Callable[[int], None],
) -> tuple[Search, list[Score]]:
    """Find the roomiest setting of each policy that fits. Also return the new settings' scores.

    No option bounds a whole call, so a setting counts only once a replay has shown that it fits.
    One that crashes ends the search too, so that its row shows the cause.
    `progress` takes the number of policies that are done.
    """
    sizes = [_fixed_sizes(conversation) for conversation in conversations]
    system_prompt = max((system for system, _ in sizes), default=0)
    largest_turn = max((turn for _, turn in sizes), default=0)
    known = {score.policy: score for score in given}
    found: list[Score] = []
    unfit = []
    baseline = given[0].baseline
    if baseline and fits(baseline, budget):
        # Nothing has to be cut, and a policy at this size would never act.
        if Policy() not in known:
            found.append(replay(conversations, Policy()))
    else:
        trial = _Trial(conversations, budget, replay, known)
        trial.hardest.add(max(range(len(sizes)), key=lambda at: sizes[at][1]))
        for done, score in enumerate(given):
            progress(done)
            if not score.is_sound:
                continue  # It would fail again, and a summarizer or a hook may be slow to fail.
            settings = list(settings_within(score.policy, budget - system_prompt))
            fitting = next(filter(None, map(trial.score_if_it_fits, settings)), None)
            if fitting and fitting.policy not in (other.policy for other in (*given, *found)):
                found.append(fitting)
            if settings and not fitting and not fits(score, budget):
                unfit.append(score.policy)
    for score in found:
        score.baseline = baseline  # It is the same for all, so one copy is enough.
    return Search(budget, system_prompt, largest_turn, unfit), found


def settings_within(policy: Policy, tokens: int) -> Iterator[Policy]:
    """Yield the policy at settings that may hold a history to `tokens`, the roomiest first.

    In a chain, the first rule that bounds the history is varied, or else the first that can be.
    """
    if tokens < 1:
        return
    rules = [(at, rule) for at, rule in enumerate(policy.rules) if isinstance(rule, Rule)]
    for at, rule in sorted(rules, key=lambda pair: not pair[1].bounds_history):
        if options := list(rule.options_within(tokens)):
            for variant in dict.fromkeys(rule.model_copy(update=update) for update in options):
                yield Policy((*policy.rules[:at], variant, *policy.rules[at + 1 :]))
            return


class _Trial:
    """Tries a setting on the hardest conversations first, so that few are replayed on all."""

    def __init__(
        self,
        conversations: Sequence[Conversation],
        budget: int,
        replay: Replay,
        known: dict[Policy, Score],
    ) -> None:
        self.hardest: set[int] = set()
        self._conversations = conversations
        self._budget = budget
        self._replay = replay
        self._known = known

    def score_if_it_fits(self, policy: Policy) -> Score | None:
        if policy not in self._known:
            self._known[policy] = self._score(policy)
        score = self._known[policy]
        return score if fits(score, self._budget) else None

    def _score(self, policy: Policy) -> Score:
        """Return the score on all conversations, or on the first hard one that is too much."""
        if len(self._conversations) > len(self.hardest):
            for at in sorted(self.hardest):
                score = self._replay([self._conversations[at]], policy)
                if not fits(score, self._budget):
                    return score
        score = self._replay(self._conversations, policy)
        if not fits(score, self._budget):
            self.hardest.add(score.largest_at)
        return score


def _fixed_sizes(conversation: Conversation) -> tuple[int, int]:
    """Return the tokens of the system prompt and the tools, and of the largest turn with them."""
    script = script_of(conversation.messages)
    system = count_tokens(script.system) + tool_tokens(conversation.tools)
    before = list(accumulate(map(message_tokens, script.messages), initial=0))
    turns = (
        sum(before[part.stop] - before[part.start] for part in parts) for parts in own_turns(script)
    )
    return system, system + max(turns, default=0)
