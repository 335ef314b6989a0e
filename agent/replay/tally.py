"""Counting, call by call, what a policy kept of one conversation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..analysis.cost import cacheable, shared_start
from ..analysis.matching import mentions
from ..analysis.validity import violations
from ..messages import to_message
from ..tokens import count_tokens, message_tokens
from ..values import Message
from .needed import ValueFinder, needed_values, texts
from .pausing import Pause, go_on
from .scores import Loss, Losses
from .script import Script, to_langchain


@dataclass(frozen=True, slots=True)
class Case:
    """A conversation, and what any policy should keep of it."""

    position: int
    script: Script
    needed: list[list[str]]
    finder: ValueFinder
    watched: list[str]
    unchanged: list[Message]
    """The script's messages as a model is sent them, which spells some arguments differently."""
    faulty: list[bool]
    """For each call, whether the recording itself breaks a provider's rule."""

    @classmethod
    def of(cls, position: int, script: Script, watch: Sequence[str], pause: Pause) -> "Case":
        needed, finder = needed_values(script, pause)
        # The last reply is sent to no call, so nothing can keep what it states.
        watched = mentioned(script.messages[:-1], watch, pause)
        unchanged = []
        for message in script.messages:
            pause()
            # Thinking that follows what was recorded is never stale, so it need not be checked.
            plain = replace(message, thinking=None) if message.thinking else message
            unchanged.append(to_message(to_langchain(plain)) if plain.tool_calls else plain)
        faulty, start = [], 0
        for at in script.replies:
            pause()
            faulty.append(bool(violations(unchanged[start:at])))
            # What was valid up to a user's message has no bearing on the calls after it.
            if not faulty[-1] and unchanged[at - 1].role == "user":
                start = at - 1
        return cls(position, script, needed, finder, watched, unchanged, faulty)

    def stakes(self) -> Counter[str]:
        return Counter(
            conversations=1, needed=sum(map(len, self.needed)), watched=len(self.watched)
        )

    def baseline(self, pause: Pause) -> Counter[str]:
        """The counts of `none`. Each call is sent what the last was and more, so sums will do."""
        counts, prompt = self.stakes(), self.script.system_prompt
        counts.update(kept=counts["needed"], watched_kept=counts["watched"])
        counts.update(calls=len(self.faulty), invalid=sum(self.faulty))
        prompt_tokens = message_tokens(Message("", "system", prompt)) if prompt else 0
        history = previous = 0
        for message in self.unchanged:
            pause()
            if message.role == "assistant":
                counts["history_tokens"] += history
                counts["cached_tokens"] += cacheable(previous)
                counts["uncached_tokens"] += prompt_tokens + history - cacheable(previous)
                previous = prompt_tokens + history
            history += message_tokens(message)
        return counts


def mentioned(messages: Iterable[Message], facts: Sequence[str], pause: Pause = go_on) -> list[str]:
    missing = list(facts)
    for text in texts(messages):
        if not missing:
            break
        pause()
        missing = [fact for fact in missing if not mentions(text, fact)]
    return [fact for fact in facts if fact not in missing]


class Tally:
    """The counts of one conversation under one policy, by the names of `Score`'s fields."""

    def __init__(self, case: Case, pause: Pause) -> None:
        self.counts = case.stakes()
        self.forgotten, self.lost = Losses(), Losses()
        self._case = case
        self._pause = pause
        self._previous: Sequence[Message] = ()
        self._running_tokens = [0]
        """Of the first so many messages of the previous call."""

    def add_call(self, sent: Sequence[Message]) -> None:
        case, counts, call = self._case, self.counts, self.counts["calls"]
        history = _without_prompt(sent, case.script.system_prompt)
        self._add_tokens(sent, history)
        counts["calls"] += 1
        if violations(sent):
            counts.update(invalid=1, broken=int(not case.faulty[call]))
        if not counts["changed"]:
            recorded = case.script.replies[call]
            is_same = len(history) == recorded == shared_start(history, case.unchanged)
            counts["changed"] = int(not is_same)

        held = case.finder.held(history) if case.needed[call] else set()
        lost = [value for value in case.needed[call] if value not in held]
        counts["kept"] += len(case.needed[call]) - len(lost)
        self.lost.extend(Loss(case.position, call, value) for value in lost)
        if call == len(case.needed) - 1:
            kept = mentioned(history, case.watched, self._pause)
            counts["watched_kept"] += len(kept)
            forgotten = (fact for fact in case.watched if fact not in kept)
            self.forgotten.extend(Loss(case.position, call, fact, True) for fact in forgotten)

    def add_summary(self, input_tokens: int, output_tokens: int) -> None:
        self.counts.update(
            summary_calls=1, summary_input_tokens=input_tokens, summary_output_tokens=output_tokens
        )

    def _add_tokens(self, sent: Sequence[Message], history: Sequence[Message]) -> None:
        shared, running = shared_start(sent, self._previous), self._running_tokens
        self._previous = sent
        del running[shared + 1 :]
        for message in sent[shared:]:
            running.append(running[-1] + message_tokens(message))
        cached = cacheable(running[shared])
        self.counts["cached_tokens"] += cached
        self.counts["uncached_tokens"] += running[-1] - cached
        # The two lists differ at most in their first message.
        start = history[: len(history) - len(sent) + 1]
        self.counts["history_tokens"] += running[-1] - count_tokens(sent[:1]) + count_tokens(start)


def _without_prompt(sent: Sequence[Message], prompt: str) -> Sequence[Message]:
    if not (prompt and sent and sent[0].role == "system"):
        return sent
    # What a middleware adds to the system prompt is memory like any other.
    added = sent[0].text.replace(prompt, "", 1)
    return [replace(sent[0], text=added), *sent[1:]] if added else sent[1:]
