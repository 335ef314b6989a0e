"""Scoring one conversation: what any policy should keep of it, and what one policy did keep."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import dropwhile

from ..analysis.cost import CACHES, shared_start
from ..analysis.matching import mentions
from ..analysis.probes import Probe
from ..analysis.validity import violations
from ..middleware.messages import to_message
from ..middleware.tokens import count_tokens, message_tokens, tool_tokens
from ..middleware.values import Message
from ..policies.spec import Policy
from ..to_langchain import to_langchain
from .calls import CallMeter
from .needed import needed_values, own_turns, texts
from .player import script_of
from .scores import CallTokens, LostValue, Score
from .transcripts.conversation import Conversation


class Expectations:
    """What any policy should keep of one conversation. This is worked out once for all policies."""

    def __init__(
        self,
        position: int,
        conversation: Conversation,
        watch: Sequence[str],
        typed_probes: Sequence[Probe],
    ) -> None:
        self.position = position
        self.script = script_of(conversation.messages)
        self.tools = conversation.tools
        self.tool_tokens = tool_tokens(self.tools)
        self.probes = probes_for(conversation, typed_probes)
        self.unasked = tuple(probe for probe in typed_probes if probe not in self.probes)
        # No call is sent the last reply, so no policy can keep what only that reply states.
        self.watched = _mentioned(self.script.messages[:-1], watch)
        self.unstated = tuple(fact for fact in watch if fact not in self.watched)

        needed, self.finder = needed_values(self.script)
        # Each policy may lose 100,000 values, so all policies share these objects.
        self.needed = [
            [LostValue(position, call, value) for value in values]
            for call, values in enumerate(needed)
        ]
        self.in_turn: list[set[str]] = [set() for _ in needed]
        """For each call, the needed values that its own turn holds."""
        self.watched_in_turn: list[str] = []
        self.watched_used = self._watched_in_tool_calls()
        """By call, the watched facts that its reply took from the history to call a tool."""
        if any(needed) or self.watched:
            self._note_own_turns(needed)
        # What follows the last reply is a part of a probe's own turn.
        always_sent = [*self.script.system, *self.script.rest]
        self.is_given_away = [
            not _missing([*always_sent, Message("", "user", probe.ask)], probe)
            for probe in self.probes
        ]
        self.unchanged = [_as_a_model_gets_it(message) for message in self.script.messages]
        self.tokens = count_tokens(self.unchanged)
        self.is_invalid = _invalid_calls(self.unchanged, self.script.replies)

    def _watched_in_tool_calls(self) -> dict[int, list[str]]:
        used: dict[int, list[str]] = {}
        unstated = list(self.watched)
        for call, at in enumerate(self.script.replies if self.watched else ()):
            reply = self.script.messages[at]
            stated = _mentioned(self.script.before(call), unstated)
            unstated = [fact for fact in unstated if fact not in stated]
            earlier = [fact for fact in self.watched if fact not in unstated]
            if reply.tool_calls and (facts := _mentioned([replace(reply, text="")], earlier)):
                used[call] = facts
            unstated = [fact for fact in unstated if not mentions(reply.full_text, fact)]
        return used

    def _note_own_turns(self, needed: Sequence[Sequence[str]]) -> None:
        messages = self.script.messages
        from_earlier: set[str] = set()
        for call, parts in enumerate(own_turns(self.script)):
            turn = [message for part in parts for message in messages[part.start : part.stop]]
            if needed[call]:
                self.in_turn[call] = self.finder.held(turn).intersection(needed[call])
            used = self.watched_used.get(call, [])
            from_earlier.update(set(used).difference(_mentioned(turn, used)))
            if call == len(needed) - 1:
                in_turn = _mentioned(turn, self.watched)
                self.watched_in_turn = [fact for fact in in_turn if fact not in from_earlier]

    def blank_score(self) -> Score:
        return Score(
            Policy(),
            conversations=1,
            with_system_prompt=int(bool(self.script.system_prompt)),
            without_definitions=int(not self.tools),
            needed=sum(map(len, self.needed)),
            watched=len(self.watched),
            probes=len(self.probes),
            probes_given_away=sum(self.is_given_away),
            needed_in_turn=sum(map(len, self.in_turn)),
            watched_in_turn=len(self.watched_in_turn),
            largest_at=self.position,
            longest_at=self.position,
            longest_tokens=self.tokens,
            unstated=self.unstated,
            unasked=self.unasked,
        )

    def baseline(self) -> Score:
        """Return the score of `none`. Each of its calls extends the last, so it needs no replay."""
        score = self.blank_score()
        score.kept, score.kept_in_turn = score.needed, score.needed_in_turn
        score.watched_kept, score.watched_kept_in_turn = score.watched, score.watched_in_turn
        score.uncut_values, score.uncut_facts = score.needed_earlier, score.watched_earlier
        score.invalid = sum(self.is_invalid)
        system = self.script.system
        fixed_tokens = self.tool_tokens + count_tokens(system)

        meter = CallMeter(self.script, self.tools, Policy())
        messages = (*system, *self.unchanged)
        calls = []
        for at in self.script.replies:
            bar, _ = meter.add_reply(messages[: len(system) + at])
            calls.append(CallTokens(bar.total - fixed_tokens, bar.reuse))
        _count_calls(score, calls)
        score.bars = meter.bars

        history = self.tokens + count_tokens(self.script.rest)
        losses = []
        for probe in self.probes:
            question = Message("", "user", probe.ask)
            if missing := _missing([*messages, *self.script.rest, question], probe):
                losses.append(LostValue(self.position, len(calls), missing[0], ask=probe.ask))
            else:
                score.probes_kept += 1
            score.largest_call = max(score.largest_call, history + message_tokens(question))
        score.losses = losses
        score.uncut_probes = score.losable_kept
        if calls or self.probes:
            score.largest_prompt = fixed_tokens + score.largest_call
        return score


class Scorer:
    """Takes what each call of one conversation was sent under one policy, and scores it."""

    def __init__(self, expected: Expectations, policy: Policy) -> None:
        self.score = expected.blank_score()
        self._expected = expected
        self._meter = CallMeter(expected.script, expected.tools, policy)
        self._calls: list[CallTokens] = []
        self._losses: list[LostValue] = []
        self._missed_at: dict[str, int] = {}
        """For a watched fact, the first call that used it in a tool call and was not sent it."""
        # These are the summaries' tokens since the last call.
        self._summary_input = 0
        self._summary_output = 0

    def add_summary(self, sent: Sequence[Message], summary: Message) -> None:
        bar, _ = self._meter.add_summary(sent, summary)
        input_tokens, output_tokens = bar.total, bar.summary_tokens
        self.score.summary_calls += 1
        self.score.summary_input_tokens += input_tokens
        self.score.summary_output_tokens += output_tokens
        self._summary_input += input_tokens
        self._summary_output += output_tokens

    def add_call(self, sent: Sequence[Message]) -> None:
        expected, call = self._expected, len(self._calls)
        history = _without_prompt(sent, expected.script.system_prompt)
        self._calls.append(self._tokens_of(sent, history))
        self._summary_input = self._summary_output = 0
        if violations(sent):
            self.score.invalid += 1
            if not expected.is_invalid[call]:
                self.score.broken += 1
        recorded = expected.script.replies[call]
        is_uncut = len(history) == recorded == shared_start(history, expected.unchanged)
        if not is_uncut:
            self.score.changed = 1
        self._check_needed(call, history, is_uncut=is_uncut)
        used = expected.watched_used.get(call, [])
        for fact in set(used).difference(_mentioned(history, used)):
            self._missed_at.setdefault(fact, call)
        if call == len(expected.script.replies) - 1:
            self._check_watched(call, history, is_uncut=is_uncut)

    def add_probe(self, at: int, sent: Sequence[Message]) -> None:
        expected, probe = self._expected, self._expected.probes[at]
        history = _without_prompt(sent, expected.script.system_prompt)
        whole = expected.tool_tokens + count_tokens(sent)
        self.score.largest_call = max(self.score.largest_call, count_tokens(history))
        self.score.largest_prompt = max(self.score.largest_prompt, whole)
        if missing := _missing(sent, probe):
            call = len(expected.script.replies)
            self._losses.append(LostValue(expected.position, call, missing[0], ask=probe.ask))
            return
        self.score.probes_kept += 1
        is_uncut = shared_start(history, expected.unchanged) == len(expected.unchanged)
        if is_uncut and not expected.is_given_away[at]:
            self.score.uncut_probes += 1

    def finish(self) -> None:
        _count_calls(self.score, self._calls)
        self.score.losses = self._losses
        self.score.bars = self._meter.bars

    def _tokens_of(self, sent: Sequence[Message], history: Sequence[Message]) -> CallTokens:
        bar, _ = self._meter.add_reply(sent)
        # The two lists differ at most in their first message.
        history_tokens = bar.total - bar.parts.tools - sum(map(message_tokens, sent[:1]))
        if history and len(history) == len(sent):
            history_tokens += message_tokens(history[0])
        return CallTokens(history_tokens, bar.reuse, self._summary_input, self._summary_output)

    def _check_needed(self, call: int, history: Sequence[Message], *, is_uncut: bool) -> None:
        needed = self._expected.needed[call]
        if not needed:
            return
        held = self._expected.finder.held(history)
        lost = [loss for loss in needed if loss.value not in held]
        self.score.kept += len(needed) - len(lost)
        self._losses += lost
        in_turn = self._expected.in_turn[call]
        self.score.kept_in_turn += len(in_turn & held)
        if is_uncut:
            self.score.uncut_values += len(needed) - len(in_turn)

    def _check_watched(self, call: int, history: Sequence[Message], *, is_uncut: bool) -> None:
        # The recorded tool call repeats a fact that the model could not have known.
        sent = _mentioned(history, self._expected.watched)
        kept = [fact for fact in sent if fact not in self._missed_at]
        self.score.watched_kept = len(kept)
        self.score.watched_kept_in_turn = len(set(kept) & set(self._expected.watched_in_turn))
        if is_uncut:
            self.score.uncut_facts = self.score.watched_earlier
        for fact in self._expected.watched:
            if fact not in kept:
                lost_at = self._missed_at.get(fact, call)
                self._losses.append(LostValue(self._expected.position, lost_at, fact, watched=True))


def probes_for(conversation: Conversation, typed: Sequence[Probe]) -> tuple[Probe, ...]:
    """Return the conversation's own probes, and the typed ones whose answer it holds."""
    said = list(dropwhile(lambda message: message.role == "system", conversation.messages))
    added = [p for p in typed if p not in conversation.probes and not _missing(said, p)]
    return (*conversation.probes, *added)


def _missing(messages: Iterable[Message], probe: Probe) -> list[str]:
    found = _mentioned(messages, probe.expect)
    return [text for text in probe.expect if text not in found]


def _mentioned(messages: Iterable[Message], facts: Sequence[str]) -> list[str]:
    missing = list(facts)
    for text in texts(messages):
        if not missing:
            break
        missing = [fact for fact in missing if not mentions(text, fact)]
    return [fact for fact in facts if fact not in missing]


def _as_a_model_gets_it(message: Message) -> Message:
    """Return the message after its trip through LangChain, which respells some tool arguments."""
    if message.thinking:
        # Thinking that follows what was recorded is never stale, so it need not be checked.
        message = replace(message, thinking=None)
    return to_message(to_langchain(message)) if message.tool_calls else message


def _invalid_calls(messages: Sequence[Message], replies: Sequence[int]) -> list[bool]:
    """Return, for each call, whether the recording itself breaks a provider's rule."""
    invalid = []
    start = 0
    for at in replies:
        invalid.append(bool(violations(messages[start:at])))
        # What was valid up to a user's message has no bearing on the calls after that message.
        if not invalid[-1] and messages[at - 1].role == "user":
            start = at - 1
    return invalid


def _count_calls(score: Score, calls: Sequence[CallTokens]) -> None:
    histories = [call.history for call in calls]
    reuses = [call.reuse for call in calls]
    score.calls = len(calls)
    score.longest = calls
    score.history_tokens = sum(histories)
    score.largest_call = max([score.largest_call, *histories])
    score.largest_prompt = max([score.largest_prompt, *(reuse.whole for reuse in reuses)])
    score.usage = {cache: cache.usage(*reuses) for cache in CACHES}


def _without_prompt(sent: Sequence[Message], prompt: str) -> Sequence[Message]:
    if not (prompt and sent and sent[0].role == "system"):
        return sent
    # What a middleware adds to the system prompt is memory like any other.
    added = sent[0].text.replace(prompt, "", 1)
    return [replace(sent[0], text=added), *sent[1:]] if added else sent[1:]
