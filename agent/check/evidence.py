"""Whether a call was sent a text, and if it was not, which step lost that text."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..analysis.probes import Probe
from ..analysis.requests import Answer, answers_of
from ..analysis.search import Search
from ..analysis.trace import Trace, follow, trace_thread
from ..checkpoints.reader import branch
from ..values import Step
from ..workspace.database.memory import Memory


@dataclass(frozen=True, slots=True)
class Miss:
    """An expected text that the answering call was not sent, or is not known to have been sent."""

    text: str
    is_certain: bool
    trace: Trace

    def __str__(self) -> str:
        trace, loss = self.trace, self.trace.loss
        if not self.is_certain:
            return (
                f"It is unknown whether “{self.text}” was sent. No LangChain chat model answered"
                " the probe, or its provider changed the request."
            )
        if loss:
            where = f"in turn {loss.turn} at {loss.node or 'an unknown node'}"
            if loss.other_thread:
                where += f" of thread {loss.other_thread}"
            sentence = f"“{self.text}” was lost {where} ({trace.reason})."
            if inner := trace.inner_loss:
                sentence += f" Inside that subgraph, the node was {inner.node or 'unknown'}."
            return sentence
        if trace.status == "never_seen":
            return f"“{self.text}” was not sent, and this thread never stored it."
        return f"“{self.text}” was not sent, and no step can be named for that."


@dataclass(frozen=True, slots=True)
class ProbeResult:
    thread: str
    probe: Probe
    reply: str
    misses: Sequence[Miss]
    """The certain ones come first."""

    @property
    def is_kept(self) -> bool | None:
        """Whether the call was sent every expected text, or `None` if that is unknown."""
        if not self.misses:
            return True
        return False if self.misses[0].is_certain else None


def judge(memory: Memory, thread: str, probe: Probe, asked_at: str) -> ProbeResult:
    """Judge the thread's last answer. `asked_at` is when the probe was asked, as a call's id."""
    turn = memory.ledger.last_turn(thread)
    assert turn is not None
    line = memory.steps(thread, turn)
    answers = answers_of(line)
    if any(answer.input.is_continued for answer in answers):
        # The provider keeps the history, so the earlier calls tell what this one read.
        answers = answers_of(line_of(memory, thread))
    answer = answers[-1] if answers else None
    if answer and (answer.call is None or answer.call.id < asked_at):
        answer = None  # A call of an earlier turn is no evidence.
    misses = []
    for text in probe.expect:
        had = was_sent(answer, text)
        if not had:
            misses.append(Miss(text, had is False, _trace(memory, thread, text, line)))
    misses.sort(key=lambda miss: not miss.is_certain)
    return ProbeResult(thread, probe, answer.reply.text if answer and answer.reply else "", misses)


def line_of(memory: Memory, thread: str) -> list[Step]:
    """Return the thread's steps. Without a checkpointer, each model call stands for one."""
    history = memory.history()
    if memory.checkpoints:
        return branch(history.steps(thread))
    turns = memory.ledger.turns(thread)
    return [step for turn in turns for step in memory.steps(thread, turn, history)]


def was_sent(answer: Answer | None, text: str) -> bool | None:
    if answer is None:
        return None
    return answer.input.had(Search.for_one(text).holds(text))


def _trace(memory: Memory, thread: str, text: str, line: Sequence[Step]) -> Trace:
    if memory.checkpoints:
        return trace_thread(memory.history(), thread, text)
    return follow(text, line)
