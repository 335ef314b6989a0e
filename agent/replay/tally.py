"""Counting, call by call, what a policy kept of one conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..analysis.cost import cacheable, shared_start
from ..analysis.matching import mentions
from ..analysis.validity import violations
from ..messages import to_message
from ..policies.spec import Policy
from ..to_langchain import to_langchain
from ..tokens import count_tokens, message_tokens
from ..values import Message
from .needed import needed_values, texts
from .pausing import Pause, go_on
from .scores import Loss, Score
from .script import Script


class Stakes:
    """A conversation, and what any policy should keep of it."""

    def __init__(self, position: int, script: Script, watch: Sequence[str], pause: Pause) -> None:
        self.position, self.script, self.pause = position, script, pause
        needed, self.finder = needed_values(script, pause)
        # Made once for all policies, each of which may lose 100,000.
        self.needed = [[Loss(position, n, v) for v in values] for n, values in enumerate(needed)]
        # The last reply is sent to no call, so nothing can keep what it states.
        self.watched = mentioned(script.messages[:-1], watch, pause)
        self.unstated = tuple(fact for fact in watch if fact not in self.watched)
        self.unchanged: list[Message] = []
        """The script's messages as a model is sent them, which spells some arguments otherwise."""
        for message in script.messages:
            pause()
            # Thinking that follows what was recorded is never stale, so it need not be checked.
            plain = replace(message, thinking=None) if message.thinking else message
            self.unchanged.append(to_message(to_langchain(plain)) if plain.tool_calls else plain)
        self.faulty: list[bool] = []
        """For each call, whether the recording itself breaks a provider's rule."""
        start = 0
        for at in script.replies:
            pause()
            self.faulty.append(bool(violations(self.unchanged[start:at])))
            # What was valid up to a user's message has no bearing on the calls after it.
            if not self.faulty[-1] and self.unchanged[at - 1].role == "user":
                start = at - 1

    def blank_score(self) -> Score:
        needed, watched = sum(map(len, self.needed)), len(self.watched)
        return Score(Policy(), 1, needed=needed, watched=watched, unstated=self.unstated)

    def baseline(self) -> Score:
        """The score of `none`. Each call is sent what the last was and more, so sums will do."""
        score, prompt = self.blank_score(), self.script.system_prompt
        score.kept, score.watched_kept = score.needed, score.watched
        score.calls, score.invalid = len(self.faulty), sum(self.faulty)
        prompt_tokens = message_tokens(Message("", "system", prompt)) if prompt else 0
        history = previous = 0
        for message in self.unchanged:
            self.pause()
            if message.role == "assistant":
                _add_tokens(score, history, prompt_tokens + history, previous)
                previous = prompt_tokens + history
            history += message_tokens(message)
        return score


def mentioned(messages: Iterable[Message], facts: Sequence[str], pause: Pause = go_on) -> list[str]:
    missing = list(facts)
    for text in texts(messages):
        if not missing:
            break
        pause()
        missing = [fact for fact in missing if not mentions(text, fact)]
    return [fact for fact in facts if fact not in missing]


class Tally:
    """Scores one conversation under one policy."""

    def __init__(self, stakes: Stakes) -> None:
        self.score = stakes.blank_score()
        self._stakes = stakes
        self._previous: Sequence[Message] = ()

    def add_call(self, sent: Sequence[Message]) -> None:
        stakes, score, call = self._stakes, self.score, self.score.calls
        history = _without_prompt(sent, stakes.script.system_prompt)
        sizes = list(map(message_tokens, sent))
        # The two lists differ at most in their first message.
        first = count_tokens(history[: len(history) - len(sent) + 1])
        shared, self._previous = shared_start(sent, self._previous), sent
        _add_tokens(score, first + sum(sizes[1:]), sum(sizes), sum(sizes[:shared]))
        score.calls += 1
        if violations(sent):
            score.invalid += 1
            score.broken += not stakes.faulty[call]
        recorded = stakes.script.replies[call]
        if not len(history) == recorded == shared_start(history, stakes.unchanged):
            score.changed = 1

        held = stakes.finder.held(history) if stakes.needed[call] else set()
        score.kept += sum(loss.value in held for loss in stakes.needed[call])
        score.losses += (loss for loss in stakes.needed[call] if loss.value not in held)
        if call == len(stakes.needed) - 1:
            kept = mentioned(history, stakes.watched, stakes.pause)
            score.watched_kept = len(kept)
            forgotten = (fact for fact in stakes.watched if fact not in kept)
            score.losses += (Loss(stakes.position, call, fact, True) for fact in forgotten)


def _add_tokens(score: Score, history: int, whole: int, shared_with_previous: int) -> None:
    score.history_tokens += history
    score.cached_tokens += cacheable(shared_with_previous)
    score.uncached_tokens += whole - cacheable(shared_with_previous)


def _without_prompt(sent: Sequence[Message], prompt: str) -> Sequence[Message]:
    if not (prompt and sent and sent[0].role == "system"):
        return sent
    # What a middleware adds to the system prompt is memory like any other.
    added = sent[0].text.replace(prompt, "", 1)
    return [replace(sent[0], text=added), *sent[1:]] if added else sent[1:]
