"""Running a student's code in the demo agent, up to the first requirement that it breaks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from ...demo.agent import DemoAgent
from ...middleware.values import Message
from ...policies.spec import Policy, parse_policy
from ...problems import Problem, Sentence
from ...values import INPUT_NODE, Step
from ...workspace.database.ledger import Turn
from ...workspace.database.sqlite import InProcessDatabase
from ...workspace.turns.request import Request
from ...workspace.turns.turns import reply_of, run_turn
from ...workspace.turns.workspace import Workspace
from ..translated import Language
from .catalog import GeneratedChat, exercises, generate_chats
from .rules import RULES, Fault, Observed, Rule, provider_faults

_THREAD = "check"
_MAX_STEPS = 40
"""The longest turn under the most hooks fits in this. A model that loops is ended early."""


class _CheckedAgent(DemoAgent):
    def config(self, address: RunnableConfig) -> RunnableConfig:
        return address | {"recursion_limit": _MAX_STEPS}


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The result of a check, with the conversation that failed, or else with the last one."""

    reason: Sentence | None
    """Why the code failed, or `None` if it passed."""
    turns: Sequence[Turn] = ()
    steps: Sequence[Step] = ()
    facts: Sequence[str] = ()
    shown_by: int | None = None
    """The index of the step that shows the reason."""
    is_in_request: bool = False
    """Whether the reason shows in what that step sent, rather than in what it stored."""


def check(name: str, code: str, language: Language) -> CheckResult:
    """Check `code` as a solution of the exercise `name`.

    The code is also the random seed, so an edit meets new conversations and a second try does not.
    """
    try:
        policy = parse_policy("code", code=code)
        for chat in generate_chats(exercises(language)[name], language, seed=code):
            result = _play(policy, chat, *RULES[name])
            if result.reason:
                break
    except Problem as problem:
        return CheckResult(problem.with_traceback(None))
    return result


def _play(
    policy: Policy, chat: GeneratedChat, request_rule: Rule, stored_rule: Rule
) -> CheckResult:
    # A check has its own workspace, which counts against none of the visitor's limits.
    workspace = Workspace(InProcessDatabase())
    turns: list[Turn] = []
    steps: list[Step] = []
    for line in chat.lines:
        turn = run_turn(workspace, Request(_THREAD, line, _CheckedAgent(policy)))
        assert turn is not None
        turns.append(turn)
        first_new = len(steps)
        steps += workspace.memory().steps(_THREAD, turn)

        for index in range(first_new, len(steps)):
            for fault in _faults_in_calls(request_rule, chat, steps[:index], steps[index]):
                shown_by = _step_to_show(fault, steps[: index + 1])
                is_in_request = shown_by == index
                return CheckResult(fault.reason, turns, steps, chat.facts, shown_by, is_in_request)
        for fault in _faults_at_end(stored_rule, chat, turn, steps):
            return CheckResult(fault.reason, turns, steps, chat.facts, _step_to_show(fault, steps))
    return CheckResult(None, turns, steps, chat.facts)


def _faults_in_calls(
    rule: Rule, chat: GeneratedChat, earlier: Sequence[Step], step: Step
) -> Iterator[Fault]:
    for call in step.calls or ():
        prompt, sent = "", call.sent
        # A stored system message is no prompt.
        if sent and sent[0].role == "system" and sent[0] not in step.before:
            prompt, sent = sent[0].text, sent[1:]
        yield from rule(Observed(chat, _said(earlier), sent, prompt))
        yield from provider_faults(call.sent)


def _faults_at_end(
    rule: Rule, chat: GeneratedChat, turn: Turn, steps: Sequence[Step]
) -> Iterator[Fault]:
    if turn.problem:
        yield Fault(Problem.from_data(turn.problem))
    said, reply = _said(steps), reply_of(steps)
    if not reply or said[-1].role != "assistant" or reply.text != said[-1].text:
        yield Fault(Sentence("The turn did not end with the model's answer."))
    yield from rule(Observed(chat, said, steps[-1].after))


def _said(steps: Sequence[Step]) -> list[Message]:
    """Return what the user, the model and the tools said, as it was before any hook changed it."""
    said: list[Message] = []
    for step in steps:
        if step.calls:
            if reply := step.calls[-1].reply:
                said.append(reply)
        elif INPUT_NODE in step.nodes or "tools" in step.nodes:
            said += step.after[len(step.before) :]
    return said


def _step_to_show(fault: Fault, steps: Sequence[Step]) -> int | None:
    """Return the index of the step that removed the missing message, or else of the last step."""
    if not steps:
        return None
    if fault.is_missing:
        for index in reversed(range(len(steps))):
            if any(fault.is_missing(message) for message in steps[index].after):
                break
            if any(fault.is_missing(message) for message in steps[index].before):
                return index
    return len(steps) - 1
