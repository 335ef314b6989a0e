"""What a report holds of a thread. Its findings are made on the stored steps, and then cleaned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ..analysis.audit.losses import Audit, Loss, audit_thread, overwrites_beside
from ..analysis.audit.ranking import rank
from ..analysis.calls import mark_calls
from ..analysis.reasons import Place
from ..analysis.search import Search
from ..analysis.store import store_items_with
from ..analysis.trace import Trace, trace_thread
from ..analysis.window.bars import Bar
from ..checkpoints.backends import StoreItem
from ..checkpoints.diff import changes
from ..checkpoints.reader import History, branch, tips
from ..middleware.values import Message
from ..problems import Problem
from ..values import OFFLINE_MODEL, Step
from ..workspace.database.ledger import Turn
from .calls import CallCell, cells_of
from .picture import heading_of
from .private import keys_in_environment, without_workspace
from .redaction import Redactor
from .thread import measure, places_of, unreadable_turns

_MOST_NAMED_STEPS = 20


class ThreadSource(NamedTuple):
    """A thread to report on. With no `facts`, it is audited."""

    history: History
    thread: str
    facts: Sequence[str] = ()
    tip: str | None = None
    """The last checkpoint of the branch, if it is not the newest."""
    turns: Sequence[Turn] = ()
    """A workspace's own record of the turns."""
    unstored_steps: Sequence[Step] | None = None
    """If the agent has no checkpointer, the steps that stand for its calls."""


class FactFinding(NamedTuple):
    fact: str
    trace: Trace | None
    """It is `None` if the agent has no checkpointer, and so no state to trace."""
    calls: list[CallCell]
    in_store: list[StoreItem]


class ReportedTurn(NamedTuple):
    number: int
    speaker: str
    question: str | None
    reply: str | None
    problem: Problem | None
    steps: list[Step]


@dataclass(frozen=True, slots=True)
class ThreadReport:
    """Every text of the thread in it has been through the `Redactor`."""

    thread: str
    findings: list[FactFinding]
    audit: Audit | None
    """Its losses come worst first."""
    bars: list[Bar]
    checkpoints: list[str]
    """Those of the steps in `turns`, and then of the `steps_aside`."""
    turn_count: int
    turns: Iterator[ReportedTurn]
    """Each is cleaned as it is taken, since all steps' state fields may not fit in memory."""
    deciding_step: Step | None
    named_checkpoints: list[str]
    """Those of the first few steps that the findings name."""
    steps_aside: list[Step]
    """The steps in a subgraph or on another branch that a finding names."""
    last: Step | None
    """The last step, without its state."""
    unreadable_turns: list[int]
    has_gaps: bool
    has_others: bool
    """Whether the thread has other branches or subgraph runs, which are not all in the report."""
    is_offline: bool


def read_reports(sources: Sequence[ThreadSource], redactor: Redactor) -> list[ThreadReport]:
    """Read threads for one file. What any of them redacted is hidden in all."""
    redactor.learn_keys(list(keys_in_environment()), "api_key")
    readings = [_Reading(source, redactor) for source in sources]
    return [reading.cleaned() for reading in readings]


class _Reading:
    """Reads a thread and its findings, and has the redactor learn from all its steps."""

    def __init__(self, source: ThreadSource, redactor: Redactor) -> None:
        history, thread = source.history, source.thread
        self._source, self._redactor = source, redactor
        self._audit = None
        if source.unstored_steps is None:
            if not source.facts:
                # The audit reads the steps too. It comes first, so that only one copy is held.
                self._audit = _audit(history, thread)
            self._steps = history.steps(thread)
            is_tip = any(end.checkpoint == source.tip for end in tips(self._steps))
            self._line = branch(self._steps, source.tip if is_tip else None)
        else:
            self._steps = self._line = list(source.unstored_steps)
        self._findings = [self._finding(fact) for fact in source.facts]
        self._by_turn: dict[int, list[Step]] = defaultdict(list)
        for step in self._line:
            self._by_turn[step.turn].append(step)

        named = dict.fromkeys(place.checkpoint for place in self._places())
        self._named: dict[str, Step] = {}
        self._texts: set[str] = set()
        self._runs = history.subgraphs(thread)
        inner = (step for run in self._runs for step in history.steps(thread, run))
        for step in chain(self._steps, inner):
            redactor.learn(step)
            self._texts.update(each.message.full_text for each in changes(step.before, step.after))
            if step.checkpoint in named:
                self._named[step.checkpoint] = step
        self._named = {name: self._named[name] for name in named if name in self._named}
        for turn in source.turns:
            redactor.learn_turn(turn.text, _problem_of(turn), self._by_turn[turn.number])
        redactor.learn_keys(history.configurable(thread))

    def _finding(self, fact: str) -> FactFinding:
        history, thread = self._source.history, self._source.thread
        if self._source.unstored_steps is not None:
            marks = mark_calls(self._line, self._line, Search.for_one(fact).holds(fact))
            return FactFinding(fact, None, cells_of(marks), [])
        tip = self._line[-1].checkpoint if self._line else None
        trace = trace_thread(history, thread, fact, steps=self._steps, tip=tip, with_calls=True)
        in_store = store_items_with(history, thread, fact)
        return FactFinding(fact, replace(trace, calls=()), cells_of(trace.calls), in_store)

    def _places(self) -> Iterator[Place]:
        """Yield the steps that the findings name. The deciding one is first."""
        if self._audit:
            yield from (loss.place for loss in self._audit.losses if not loss.place.other_thread)
        traces = [finding.trace for finding in self._findings if finding.trace]
        for trace in sorted(traces, key=lambda trace: not (trace.loss or trace.inner_loss)):
            if trace.inner_loss and not trace.loss:
                yield trace.inner_loss
            yield from places_of(trace)
            if trace.inner_loss:
                yield trace.inner_loss

    def cleaned(self) -> ThreadReport:
        clean, line = self._redactor, self._line
        on_line = [step.checkpoint for step in line]
        named = list(self._named.values())
        off_line = self._named.keys() - on_line
        aside = [step for step in named if step.checkpoint in off_line][:_MOST_NAMED_STEPS]
        audit = self._audit
        if audit:
            audit = replace(audit, losses=[self._clean_loss(loss) for loss in audit.losses])
        return ThreadReport(
            thread=clean.text(without_workspace(self._source.thread)),
            findings=[self._clean_finding(finding) for finding in self._findings],
            audit=audit,
            bars=measure(line)[0],
            checkpoints=on_line + [step.checkpoint for step in aside],
            turn_count=len(self._by_turn),
            turns=self._clean_turns(),
            deciding_step=clean.step(named[0]) if named else None,
            named_checkpoints=list(self._named)[:_MOST_NAMED_STEPS],
            steps_aside=[clean.step(step) for step in aside],
            last=heading_of(clean.step(line[-1])) if line else None,
            unreadable_turns=unreadable_turns(line),
            has_gaps=any(step.follows_gap for step in line),
            has_others=bool(self._runs) or len(line) < len(self._steps),
            is_offline=any(c.model == OFFLINE_MODEL for step in line for c in step.all_calls),
        )

    @cached_property
    def _clean_facts(self) -> dict[str, str]:
        losses = self._audit.losses if self._audit else ()
        facts = {*self._source.facts, *(value for loss in losses for value in loss.values)}
        return self._redactor.facts(facts, self._texts)

    def _clean_finding(self, finding: FactFinding) -> FactFinding:
        text, trace = self._redactor.text, finding.trace
        if trace and trace.loss:
            trace = replace(trace, loss=self._clean_place(trace.loss))
            if trace.first_loss:
                trace = replace(trace, first_loss=self._clean_place(trace.first_loss))
        items = [StoreItem(text(i.namespace), text(i.key), None) for i in finding.in_store]
        return FactFinding(self._clean_facts[finding.fact], trace, finding.calls, items)

    def _clean_loss(self, loss: Loss) -> Loss:
        values = (self._clean_facts[value] for value in loss.values)
        place = self._clean_place(loss.place)
        return replace(loss, place=place, values=tuple(values), asked_for=())

    def _clean_place(self, place: Place) -> Place:
        other = self._redactor.text(without_workspace(place.other_thread))
        return replace(place, other_thread=other)

    def _clean_turns(self) -> Iterator[ReportedTurn]:
        clean = self._redactor
        recorded = {turn.number: turn for turn in self._source.turns}
        for number in sorted(self._by_turn):
            steps = [clean.step(step) for step in self._by_turn[number]]
            question, reply = _question_and_reply(steps)
            speaker, problem = "", None
            if turn := recorded.get(number):
                speaker, question = clean.text(turn.speaker), clean.text(turn.text)
                if problem := _problem_of(turn):
                    problem = clean.problem(problem)
            yield ReportedTurn(number, speaker, question, reply, problem, steps)


def _audit(history: History, thread: str) -> Audit:
    """Return what `threadglass audit --thread` lists, in its order."""
    own = audit_thread(history, thread)
    losses = list(own.losses)
    for other, found in overwrites_beside(history, thread):
        losses += [replace(e, place=replace(e.place, other_thread=other)) for e in found.losses]
    losses.sort(key=lambda loss: rank(loss.place.other_thread or thread, loss))
    return Audit(losses, own.doubts)


def _problem_of(turn: Turn) -> Problem | None:
    return Problem.from_data(turn.problem) if turn.problem else None


def _question_and_reply(steps: Sequence[Step]) -> tuple[str | None, str | None]:
    """Return the last thing that the user said at the turn's start, and the agent's last text."""
    question = reply = None
    for step in steps:
        changed = changes(step.before, step.after)
        if question is None:
            question = _last_text((c.after for c in changed if not c.before), "user")
        if step.output:
            reply = step.output.text
            continue
        if step.after:
            # A hook may have rewritten the reply, but an edit of an older one is not this turn's.
            newest = [c.after for c in changed if not c.before or c.after is step.after[-1]]
        else:
            newest = [call.reply for call in step.calls or () if call.purpose == "reply"]
        if step.after and step.after[-1].role == "user":
            continue  # An input may bring earlier replies with it.
        reply = _last_text(newest, "assistant") or reply
    return question, reply


def _last_text(messages: Iterable[Message | None], role: str) -> str | None:
    said = [m for m in messages if m and m.role == role and not m.summary and not m.tool_calls]
    return said[-1].text if said else None
