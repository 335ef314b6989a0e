"""Whether a call was sent a text, and if it was not, which step lost that text."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..analysis.probes import Probe
from ..analysis.requests import Answer, answers_of
from ..analysis.search import Search
from ..analysis.trace import Trace, follow, trace_thread
from ..checkpoints.reader import branch
from ..values import ModelCall, Step
from ..workspace.database.memory import Memory


@dataclass(frozen=True, slots=True)
class Miss:
    """An expected text that the answering call was not sent, or is not known to have been sent."""

    text: str
    trace: Trace | None
    """It is `None` if it is unknown whether the call was sent the text."""

    def __str__(self) -> str:
        trace = self.trace
        if trace is None:
            return (
                f"It is unknown whether “{self.text}” was sent: the model failed, the reply is"
                " from no recorded call, or the provider changed the request."
            )
        if loss := trace.loss:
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
    misses: Sequence[Miss]
    """The certain ones come first."""
    call: ModelCall | None = None
    """The call that answered, if one did."""

    @property
    def is_kept(self) -> bool | None:
        """Whether the call was sent every expected text, or `None` if that is unknown."""
        if not self.misses:
            return True
        return False if self.misses[0].trace else None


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
    call = answer.call if answer else None
    # A call of an earlier line is no evidence, and nor is one that failed.
    if not (call and call.reply and call.id >= asked_at):
        return ProbeResult(thread, probe, [Miss(text, None) for text in probe.expect])
    misses = []
    for text in probe.expect:
        had = was_sent(answer, text)
        if had is None:
            misses.append(Miss(text, None))
        elif not had:
            misses.append(Miss(text, _trace(memory, thread, text, line)))
    misses.sort(key=lambda miss: miss.trace is None)
    return ProbeResult(thread, probe, misses, call)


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
