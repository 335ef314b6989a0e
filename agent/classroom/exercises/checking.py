"""Judging a student's code by the cases of an exercise, up to the first rule that it breaks."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from langgraph.store.memory import InMemoryStore

from ...demo.agent import SYSTEM_PROMPTS
from ...middleware.tokens import count_tokens, is_estimated
from ...middleware.values import Message
from ...policies.spec import parse_policy
from ...problems import Problem, Sentence
from ...values import INPUT_NODE, Step
from ...workspace.turns.turns import reply_of
from ..translated import Language
from .cases import cases, seed_of
from .catalog import Tokens, exercises
from .playing import PlayedCase, build_graph, play_turns
from .rules import RULES, Fault, Observed, Rules, provider_faults

_COUNTED_NAME = "Anna"


@dataclass(frozen=True, slots=True)
class CheckResult:
    reason: Sentence | None
    """Why the code failed, or `None` if it passed."""
    played: Sequence[PlayedCase] = ()
    """The cases of one language, in order. If the code failed, it failed in the last of them."""
    shown_by: int | None = None
    """The index of the last case's step that shows the reason."""
    is_in_request: bool = False
    """Whether the reason shows in what that step sent, rather than in what it stored."""
    tokens: Tokens | None = None
    """Only a pass has these."""

    @property
    def breaks_rule(self) -> bool:
        """Whether the code ran and was wrong. An error may instead be the busy server's."""
        return self.reason is not None and not isinstance(self.reason, Problem)


def check(name: str, code: str, language: Language, seed: str | None = None) -> CheckResult:
    """Check `code` as a solution of the exercise `name`.

    The code must be right in both languages, or in either if the task quotes words to look for.
    So `language` chooses only which conversations are shown, and never the verdict or the tokens.
    """
    if seed is None:
        seed = seed_of(code)

    @cache
    def result_in(each: Language) -> CheckResult:
        return _judge(name, code, each, seed)

    shown = result_in(language)
    counted: Language = "en"
    if exercises(language)[name].quotes_words:
        if result_in("en").reason:
            counted = "ru"
        if result_in(counted).reason:
            # A failure in a language whose words the code does not know hides its real bug.
            return max(shown, result_in("en"), result_in("ru"), key=_reactions)
        if shown.reason:
            shown = result_in(counted)
    else:
        for each in (language, "en", "ru"):
            if result_in(each).reason:
                return result_in(each)

    try:
        best = _sent_by_best(name, counted)
    except Problem:
        return shown  # The sandbox was busy, which must not cost the student their pass.
    sent = _sent(result_in(counted))
    return replace(shown, tokens=Tokens(count_tokens(sent), count_tokens(best), is_estimated()))


def _reactions(result: CheckResult) -> list[tuple[float, ...]]:
    """Return how much the code saved, kept and sent at each step, to compare two languages by.

    Their cases are alike, so the lists first differ where the code knows the words of only one.
    There it does more: it writes to the Store, spares a message, changes the prompt, or raises.
    """
    reactions: list[tuple[float, ...]] = []
    prompts: set[str] = set()
    for played in result.played:
        for step in played.steps:
            sent = [message for call in step.calls or () for message in call.sent]
            prompts.update(message.text for message in sent if message.role == "system")
            reactions.append((len(step.store_writes), len(step.after), len(sent), len(prompts)))
    if isinstance(result.reason, Problem):
        reactions.append((math.inf,))
    return reactions


@cache
def _sent_by_best(name: str, language: Language) -> list[Message]:
    result = _judge(name, exercises(language)[name].best, language, seed="")
    if result.reason:  # A failure is raised, so that it is not cached.
        raise Problem("{error}", error=result.reason)
    return _sent(result)


def _sent(result: CheckResult) -> list[Message]:
    """Return all that any model call was sent, with one name in place of those that vary.

    Digits need no such care, since the tokens of a number depend only on its length.
    """
    names = [fact for played in result.played for fact in played.case.facts if fact.isalpha()]
    steps = [step for played in result.played for step in played.steps]
    sent = [message for step in steps for call in step.calls or () for message in call.sent]
    if not names:
        return sent
    any_name = re.compile("|".join(names), re.IGNORECASE)
    return [replace(message, text=any_name.sub(_COUNTED_NAME, message.text)) for message in sent]


def _judge(name: str, code: str, language: Language, seed: str) -> CheckResult:
    """Play one language's cases in order, with one Store, up to the first fault."""
    with_tools = exercises(language)[name].has_tools
    try:
        graph = build_graph(parse_policy("code", code=code), language, with_tools=with_tools)
    except Problem as problem:
        return CheckResult(problem.with_traceback(None))
    rules, all_cases = RULES[name], cases(name, language, seed)
    store = InMemoryStore()
    played: list[PlayedCase] = []
    for at, case in enumerate(all_cases):
        played.append(PlayedCase(case))
        steps, judged = played[-1].steps, 0
        nothing_seen = Observed(case, all_cases[:at], SYSTEM_PROMPTS[language], (), ())
        for failure in play_turns(graph, store, played[-1]):
            for index in range(judged, len(steps)):
                seen = replace(nothing_seen, said=_said(steps[:index]))
                for fault in _faults_in_calls(rules, seen, steps[index]):
                    shown_by = _step_to_show(fault, steps[: index + 1])
                    return CheckResult(fault.reason, played, shown_by, shown_by == index)
            judged = len(steps)
            if failure:
                return CheckResult(failure.with_traceback(None), played, len(steps) - 1)
            writes = [write for step in steps for write in step.store_writes]
            seen = replace(nothing_seen, said=_said(steps), messages=steps[-1].after, writes=writes)
            for fault in _faults_at_end(rules, seen, steps):
                return CheckResult(fault.reason, played, _step_to_show(fault, steps))
    return CheckResult(None, played)


def _faults_in_calls(rules: Rules, seen: Observed, step: Step) -> Iterator[Fault]:
    for call in step.calls or ():
        if call.purpose != "reply":
            continue
        prompt, sent = "", call.sent
        # A stored system message is no prompt.
        if sent and sent[0].role == "system" and sent[0] not in step.before:
            prompt, sent = sent[0].text, sent[1:]
        request = replace(seen, messages=sent, prompt=prompt)
        yield from rules.request(request)
        yield from rules.prompt(request)
        yield from provider_faults(call.sent)


def _faults_at_end(rules: Rules, seen: Observed, steps: Sequence[Step]) -> Iterator[Fault]:
    last, reply = seen.said[-1], reply_of(steps)
    if not reply or last.role != "assistant" or reply.text != last.text:
        yield Fault(Sentence("The turn did not end with the model's answer."))
    yield from rules.stored(seen)


def _said(steps: Sequence[Step]) -> list[Message]:
    """Return what the user, the model and the tools said, as it was before any hook changed it."""
    said = list(steps[0].before) if steps else []
    for step in steps:
        replies = [call.reply for call in step.calls or () if call.purpose == "reply"]
        if replies and replies[-1]:
            said.append(replies[-1])
        elif INPUT_NODE in step.nodes or "tools" in step.nodes:
            said += step.after[len(step.before) :]
    return said


def _step_to_show(fault: Fault, steps: Sequence[Step]) -> int:
    """Return the index of the step that removed the missing message, or else of the last step."""
    if fault.is_missing:
        for index in reversed(range(len(steps))):
            if any(fault.is_missing(message) for message in steps[index].after):
                break
            if any(fault.is_missing(message) for message in steps[index].before):
                return index
    return len(steps) - 1
