"""Running a solution in the demo agent, up to its first fault."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from ...analysis.validity import Violation, violations
from ...demo.agent import DemoAgent
from ...middleware.values import Message
from ...policies.spec import Policy, parse_policy
from ...problems import Problem, Sentence
from ...values import INPUT_NODE, Step
from ...workspace.database.in_process import InProcessStore
from ...workspace.database.ledger import Turn
from ...workspace.turns.request import Request
from ...workspace.turns.turns import reply_of, run_turn
from ...workspace.turns.workspace import Workspace
from ..translated import Language
from .catalog import exercises
from .conversations import Conversation, conversations
from .rules import RULES, Fault, Rules

_THREAD = "check"
_MAX_STEPS = 40
"""Enough for the longest turn under the most hooks. A model that loops is ended early."""


class _CheckedAgent(DemoAgent):
    def config(self, address: RunnableConfig) -> RunnableConfig:
        return address | {"recursion_limit": _MAX_STEPS}


@dataclass(frozen=True, slots=True)
class Verdict:
    """With the conversation that failed, or else the last one."""

    reason: Sentence | None
    """Why it failed."""
    turns: Sequence[Turn] = ()
    steps: Sequence[Step] = ()
    shown_by: int | None = None
    """The position of the step that shows the reason."""
    facts: Sequence[str] = ()
    is_in_request: bool = False
    """Whether it shows in what that step sent, rather than in what it stored."""


def check(name: str, code: str, language: Language) -> Verdict:
    """The code is also the seed: an edit meets new conversations, and a second try does not."""
    try:
        policy = parse_policy("code", code=code)
        for conversation in conversations(exercises(language)[name].outlines, language, code):
            verdict = _play(policy, conversation, RULES[name](conversation))
            if verdict.reason:
                break
    except Problem as problem:
        return Verdict(problem.with_traceback(None))
    return verdict


def _play(policy: Policy, conversation: Conversation, rules: Rules) -> Verdict:
    # A workspace of its own, which counts against no limit of the visitor's.
    workspace = Workspace(InProcessStore())
    turns: list[Turn] = []
    steps: list[Step] = []
    facts = [*filter(None, [conversation.name]), *conversation.cards]
    for line in conversation.lines:
        turn = run_turn(workspace, Request(_THREAD, line, _CheckedAgent(policy)))
        assert turn is not None
        turns.append(turn)
        steps += workspace.memory().steps(_THREAD, turn)
        for fault, seen_at in _faults(rules, turn, steps):
            at = _cause(fault, steps if seen_at is None else steps[: seen_at + 1])
            return Verdict(fault.reason, turns, steps, at, facts, is_in_request=at == seen_at)
    return Verdict(None, turns, steps, None, facts)


def _faults(rules: Rules, turn: Turn, steps: Sequence[Step]) -> Iterator[tuple[Fault, int | None]]:
    """Those of the last turn, in their order, each with the step whose request has it, if any."""
    said: list[Message] = []
    for at, step in enumerate(steps):
        for call in step.calls or () if step.turn == turn.number else ():
            has_prompt = call.sent and call.sent[0].role == "system"
            start = 1 if has_prompt and call.sent[0] not in step.before else 0
            prompt = call.sent[0].text if start else ""
            yield from ((fault, at) for fault in rules.request(said, call.sent[start:], prompt))
            yield from ((_rejection(found), at) for found in violations(call.sent))
        said += _said_in(step)
    if turn.problem:
        yield Fault(Problem.from_data(turn.problem)), None
    reply = reply_of(steps)
    if not reply or said[-1].role != "assistant" or reply.text != said[-1].text:
        yield Fault(Sentence("The turn did not end with the model's answer.")), None
    yield from ((fault, None) for fault in rules.stored(said, steps[-1].after))


def _said_in(step: Step) -> list[Message]:
    if step.calls:
        return [call.reply for call in step.calls[-1:] if call.reply]
    is_speaker = INPUT_NODE in step.nodes or "tools" in step.nodes
    return list(step.after[len(step.before) :]) if is_speaker else []


def _rejection(found: Violation) -> Fault:
    if found.rule == "result_without_call" and (result := found.message):
        reason = Sentence("The model was sent a tool's result without its call.")
        return Fault(reason, lambda m: any(c.id == result.tool_call_id for c in m.tool_calls))
    if found.rule == "call_without_result":
        return Fault(Sentence("The model was sent a tool call without its result."))
    return Fault(Sentence("A provider would reject this request."))


def _cause(fault: Fault, steps: Sequence[Step]) -> int | None:
    """The step that removed what is missing. Failing that, the last."""
    if lost := fault.lost:
        for at, step in reversed(list(enumerate(steps))):
            if any(map(lost, step.after)):
                break
            if any(map(lost, step.before)):
                return at
    return len(steps) - 1 if steps else None
