"""Counting, call by call, what a policy kept of one conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import dropwhile

from ..analysis.cost import Prefixes, shared_start
from ..analysis.matching import mentions
from ..analysis.validity import violations
from ..middleware.messages import to_message
from ..middleware.tokens import count_tokens, message_tokens
from ..middleware.values import Message
from ..policies.spec import Policy
from ..prompt_cache import Reuse
from ..to_langchain import to_langchain
from .needed import needed_values, texts
from .pausing import Pause, go_on
from .scores import Loss, Score, Spent
from .script import script_of
from .transcripts.conversation import Conversation, Probe


class Stakes:
    """A conversation, and what any policy should keep of it."""

    def __init__(
        self,
        position: int,
        conversation: Conversation,
        watch: Sequence[str],
        typed: Sequence[Probe],
        pause: Pause,
    ) -> None:
        script = script_of(conversation.messages)
        self.position, self.script, self.pause = position, script, pause
        self.probes = probes_for(conversation, typed, pause)
        self.unasked = tuple(probe for probe in typed if probe not in self.probes)
        needed, self.finder = needed_values(script)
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

        self.tokens = count_tokens(self.unchanged)

    def blank_score(self) -> Score:
        return Score(
            Policy(),
            conversations=1,
            needed=sum(map(len, self.needed)),
            watched=len(self.watched),
            probes=len(self.probes),
            probes_given_away=sum(probe.gives_itself_away for probe in self.probes),
            longest_tokens=self.tokens,
            unstated=self.unstated,
            unasked=self.unasked,
        )

    def baseline(self) -> Score:
        """The score of `none`. Each call is sent what the last was and more, so sums will do."""
        score, prompt = self.blank_score(), self.script.system_prompt
        score.kept, score.watched_kept = score.needed, score.watched
        score.calls, score.invalid = len(self.faulty), sum(self.faulty)
        system = [Message("", "system", prompt)] if prompt else []
        prompt_tokens, history, previous = count_tokens(system), 0, 0
        calls: list[Spent] = []
        for message in self.unchanged:
            self.pause()
            if message.role == "assistant":
                whole, known = prompt_tokens + history, prompt_tokens * bool(calls)
                calls.append(Spent(history, Reuse(whole, previous, previous, known)))
                previous = whole
            history += message_tokens(message)
        score.spend(calls)
        history += count_tokens(self.script.rest)
        for probe in self.probes:
            ask = Message("", "user", probe.ask)
            sent = [*system, *self.unchanged, *self.script.rest, ask]
            score.probes_kept += not _missing(sent, probe, self.pause)
            score.largest_call = max(score.largest_call, history + message_tokens(ask))
        return score


def probes_for(
    conversation: Conversation, typed: Sequence[Probe], pause: Pause = go_on
) -> tuple[Probe, ...]:
    """Its own, and those that were typed if it holds their answer."""
    new = (probe for probe in typed if probe not in conversation.probes)
    said = list(dropwhile(lambda message: message.role == "system", conversation.messages))
    return (*conversation.probes, *(probe for probe in new if not _missing(said, probe, pause)))


def _missing(messages: Iterable[Message], probe: Probe, pause: Pause) -> list[str]:
    found = mentioned(messages, probe.expect, pause)
    return [text for text in probe.expect if text not in found]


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
        self._prefixes = Prefixes()
        self._calls: list[Spent] = []
        self._summarized = (0, 0)

    def add_call(self, sent: Sequence[Message]) -> None:
        stakes, score, call = self._stakes, self.score, self.score.calls
        history = _without_prompt(sent, stakes.script.system_prompt)
        sizes = list(map(message_tokens, sent))
        # The two lists differ at most in their first message.
        first = count_tokens(history[: len(history) - len(sent) + 1])
        summarized = score.summary_input_tokens, score.summary_output_tokens
        new = (now - before for now, before in zip(summarized, self._summarized, strict=True))
        self._calls.append(Spent(first + sum(sizes[1:]), self._prefixes.reuse(sent, sizes), *new))
        self._summarized = summarized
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

    def add_probe(self, at: int, sent: Sequence[Message]) -> None:
        stakes, score, probe = self._stakes, self.score, self._stakes.probes[at]
        history = count_tokens(_without_prompt(sent, stakes.script.system_prompt))
        score.largest_call = max(score.largest_call, history)
        if missing := _missing(sent, probe, stakes.pause):
            call = len(stakes.script.replies)
            score.losses.append(Loss(stakes.position, call, missing[0], ask=probe.ask))
        else:
            score.probes_kept += 1

    def finish(self) -> Score:
        self.score.spend(self._calls)
        return self.score


def _without_prompt(sent: Sequence[Message], prompt: str) -> Sequence[Message]:
    if not (prompt and sent and sent[0].role == "system"):
        return sent
    # What a middleware adds to the system prompt is memory like any other.
    added = sent[0].text.replace(prompt, "", 1)
    return [replace(sent[0], text=added), *sent[1:]] if added else sent[1:]
