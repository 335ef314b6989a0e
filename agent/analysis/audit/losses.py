"""The steps of a thread that lost a value, read off the same tables as a trace.

A value that is gone for good is a loss. One that is only out of sight, or that was put aside on
purpose, is a loss if it was then needed: what `recall` or a Store holds, what a subagent did not
report, and what an edit left on another branch.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...checkpoints.reader import History, branch
from ...middleware.values import Message
from ...values import INPUT_NODE, UPDATE_NODE, Step
from ..asides import Aside, abandoned_branches, subgraph_runs, unstored_states
from ..reasons import Place, Reason, culprit
from ..requests import Answer, answers_of
from ..search import Search
from ..store import ever_in_store, writes_of_user
from ..table import Table
from .doubts import UNCHECKED, Doubt, doubts_of
from .needs import Absence, Blame, Dialogue, Need, Suspect
from .overwrites import overwritten
from .statements import Spotter, Statement, arrivals
from .unsent import left_in_fields, left_in_store
from .wording import is_correction

_REDACTOR = "PIIMiddleware"
_ROLE_ORDER = {"user": 0, "system": 1, "assistant": 2, "tool": 3}


@dataclass(frozen=True, slots=True)
class Loss:
    """The values that one step dropped or hid."""

    place: Place
    reason: Reason
    values: tuple[str, ...]
    """The values that were needed come first, and then the user's own."""
    need: Need
    from_user: bool
    subgraph: str
    asked_for: tuple[tuple[int, str], ...] = ()
    """Each value that a turn of this thread asked for, after that turn's number."""

    @property
    def asked(self) -> bool:
        return self.need > Need.NONE


@dataclass(frozen=True, slots=True)
class Audit:
    losses: Sequence[Loss] = ()
    """The oldest comes first. `ranking.py` orders them by how much they matter."""
    doubts: frozenset[Doubt] = frozenset()
    """The reasons for which there may be more."""

    @property
    def is_unchecked(self) -> bool:
        return not self.doubts.isdisjoint(UNCHECKED)


def audit_thread(history: History, thread: str) -> Audit:
    """Follow the newest branch, and all that lies beside it."""
    return _Auditor(history, thread).run()


def overwrites_beside(history: History, thread: str) -> Iterator[tuple[str, Audit]]:
    """Yield the user's other threads that took a needed value out of the Store, with the loss."""
    writers = dict.fromkeys(w.thread for w in writes_of_user(history, thread).all if w.before)
    for other in writers:
        if other != thread:
            losses = audit_thread(history, other).losses
            if needed := [e for e in losses if e.reason == "store_overwritten" and e.asked]:
                yield other, Audit(needed)


class _Auditor:
    def __init__(self, history: History, thread: str) -> None:
        self._history = history
        self._thread = thread
        self._steps = history.steps(thread)
        self._line = branch(self._steps)
        self._answers = answers_of(self._line)
        self._messages = [message for _, message in arrivals(self._line)]
        self._spotter = Spotter()
        self._dialogue = Dialogue(self._spotter, self._line, self._answers)
        self._doubts = doubts_of(history, self._line, self._answers)
        self._losses: list[Loss] = []
        self._reported: set[str] = set()

    def run(self) -> Audit:
        put_aside: list[Suspect] = []
        for run in subgraph_runs(self._history, self._thread, self._steps, self._line):
            messages = [message for _, message in arrivals(run.steps)]
            if run.can_lose:
                ends = run.is_over and bool(self._messages)
                lapses = self._lapses(run.steps, answers_of(run.steps), messages, ends=ends)
                self._judge(lapses, run.subgraph)
            if any(step.uncertain for step in run.steps):
                self._doubts |= {"unreadable"}
            if self._messages:
                put_aside += self._left_in(run, messages)
            elif run.can_lose and messages:
                self._doubts -= {"no_messages"}  # The conversation itself is in the subgraph.
        self._judge(self._lapses(self._line, self._answers, self._messages))
        for left in (*abandoned_branches(self._steps, self._line), *unstored_states(self._line)):
            put_aside += self._left_in(left, [m for _, m in arrivals(left.steps)])
        self._judge(self._never_on_line(put_aside))
        self._judge(left_in_fields(self._line, self._answers, self._dialogue))
        user = writes_of_user(self._history, self._thread)
        self._judge(left_in_store(user, self._line, self._answers, self._dialogue))
        self._report(overwritten(self._history, self._thread, self._steps, self._spotter), "")
        return Audit(sorted(self._losses, key=lambda loss: loss.place.checkpoint), self._doubts)

    @cached_property
    def _on_line(self) -> set[Message]:
        return set(self._messages)

    def _lapses(
        self,
        steps: Sequence[Step],
        answers: list[Answer],
        messages: list[Message],
        *,
        ends: bool = False,
    ) -> Iterator[Suspect]:
        """Yield each time that a line of steps dropped or hid a value.

        If the line `ends` for good, as a subagent's does, a drop after its last call harms nobody.
        """
        statements = self._spotter.in_dialogue(messages, _ever_missing(steps, answers, messages))
        if not statements:
            return
        table = Table(steps, self._search(statements), answers)
        has_recall = any(answer.is_from_recall for answer in answers)
        corrected = self._corrected(steps, statements)
        for statement in statements:
            row = table.row(statement.text)
            if row.is_guessed(len(steps)):
                self._doubts |= {"unreadable"}
            for lapse in row.lapses():
                step = culprit(row, lapse)
                if lapse.is_bridged or step.uncertain or (not lapse.hidden_from and _redacts(step)):
                    continue
                if ends and not lapse.hidden_from and answers and answers[-1].state <= lapse.state:
                    continue
                is_in_reach = has_recall if lapse.hidden_from else row.is_archived
                absence = Absence(statement, step.turn, lapse.back_in_turn, is_in_reach)
                is_harm = not is_in_reach and statement not in corrected
                yield Suspect(absence, step.checkpoint, Blame(table, row.fact, lapse), is_harm)

    def _corrected(self, steps: Sequence[Step], statements: list[Statement]) -> set[Statement]:
        """Return the values for which the user then gave another, in a correction or in an edit."""
        latest: dict[tuple[str | None, bool], tuple[int, Statement]] = {}
        positions: dict[Message | None, int] = {}
        for at, (step, message) in enumerate(arrivals(steps)):
            positions.setdefault(message, at)
            if (
                message.role == "user"
                and not message.summary
                and (_is_an_edit(step) or is_correction(message.text))
            ):
                latest.update((new.thing, (at, new)) for new in self._spotter.in_message(message))
        corrected = set()
        for old in statements if latest else ():
            at, new = latest.get(old.thing, (-1, old))
            if old.noun and at > positions[old.source] and new.fact.key != old.fact.key:
                corrected.add(old)
        return corrected

    def _left_in(self, aside: Aside, messages: list[Message]) -> Iterator[Suspect]:
        verdict = aside.place, aside.reason
        # To send one of an abandoned branch's messages again is to start that branch over.
        earlier_texts = set() if aside.subgraph else {message.text for message in messages}
        if aside.subgraph and not self._dialogue.asked_terms:
            return
        # An aside's texts are read only here, so the thread's spotter need not keep them.
        for statement in Spotter().in_dialogue(messages, set(messages) - self._on_line):
            if aside.subgraph and statement.role == "user":
                statement = replace(statement, role="system")  # The caller wrote that message.
            may_count = aside.is_accident or statement.role == "user"
            if not may_count and statement.label.isdisjoint(self._dialogue.asked_terms):
                continue
            absence = Absence(statement, aside.place.turn, None, not aside.is_over, earlier_texts)
            yield Suspect(absence, aside.place.checkpoint, lambda: verdict, aside.is_accident)

    def _never_on_line(self, suspects: list[Suspect]) -> Iterator[Suspect]:
        """Yield those whose value the line did not have by the end of their turn."""
        if not suspects:
            return
        table = Table(self._line, self._search(each.statement for each in suspects), self._answers)
        for suspect in suspects:
            row = table.row(suspect.statement.text)
            bounds = row.stored.bounds
            back = self._line[max(bounds[0] - 1, 0)].turn if bounds else None
            if back is None or back > suspect.absence.first_turn:
                yield replace(suspect, absence=suspect.absence._replace(last_turn=back))

    def _judge(self, found: Iterable[Suspect], subgraph: str = "") -> None:
        # A nested agent is handed the whole list each time, and so loses the same values again.
        suspects = [each for each in found if each.statement.text not in self._reported]
        if not suspects:
            return
        in_store = ever_in_store(
            self._history, self._thread, self._search(e.statement for e in suspects)
        )
        for suspect in suspects:
            if suspect.statement.text in in_store:
                suspect.absence, suspect.is_harm = suspect.absence._replace(is_in_reach=True), False
            # Most of what is in reach is rightly not sent, and a tool's keys are common words.
            is_common = suspect.is_harm and suspect.statement.role != "user"
            is_strict = suspect.absence.is_in_reach or is_common
            suspect.absence = suspect.absence._replace(is_strict=is_strict)
        signs = self._dialogue.needs([suspect.absence for suspect in suspects])
        for suspect, sign in zip(suspects, signs, strict=True):
            suspect.need, suspect.needed_in = sign
        self._report(suspects, subgraph)

    def _report(self, suspects: Iterable[Suspect], subgraph: str) -> None:
        """Add one loss for each step. Its node and reason are those of its first value."""
        groups: dict[str, list[Suspect]] = {}
        last: dict[str, Absence] = {}
        for suspect in suspects:
            earlier = last.get(suspect.statement.text)
            # A value that is hidden and then dropped is lost once.
            is_still_missing = earlier and earlier.last_turn == suspect.absence.last_turn
            if suspect.counts and not is_still_missing:
                last[suspect.statement.text] = suspect.absence
                groups.setdefault(suspect.checkpoint, []).append(suspect)
        self._reported.update(last)
        for group in groups.values():
            group.sort(key=lambda each: (-each.need, _ROLE_ORDER[each.statement.role]))
            place, reason = group[0].blame()
            values = tuple(dict.fromkeys(each.statement.text for each in group))
            from_user = any(each.statement.role == "user" for each in group)
            asked_for = tuple(
                (each.needed_in, each.statement.text)
                for each in group
                if each.needed_in and each.need >= Need.ASKED
            )
            loss = Loss(place, reason, values, group[0].need, from_user, subgraph, asked_for)
            self._losses.append(loss)

    def _search(self, statements: Iterable[Statement]) -> Search:
        return Search((statement.fact for statement in statements), self._spotter.index)


def _ever_missing(
    steps: Sequence[Step], answers: Sequence[Answer], messages: list[Message]
) -> set[Message]:
    """Return the messages that left the state, or that a request lacked while they were stored."""
    missing = set(messages).difference(*(step.after for step in steps[-1:]))
    for answer in answers:
        if answer.input.possible is None:
            continue
        stored = steps[answer.state - 1].after if answer.state else steps[0].before
        offered = answer.input.offered
        if offered[-len(stored) :] != stored:
            missing.update(set(stored).difference(offered))
    return missing


def _is_an_edit(step: Step) -> bool:
    """Return whether a step from outside the graph replaced the user's last message."""
    if step.nodes not in ((INPUT_NODE,), (UPDATE_NODE,)):
        return False
    last = next((message for message in reversed(step.before) if message.role == "user"), None)
    is_replaced = last is not None and last not in step.after
    # An input that leaves nothing of a longer list has replaced it for want of a reducer.
    return is_replaced and (step.nodes == (UPDATE_NODE,) or step.before[0] in step.after)


def _redacts(step: Step) -> bool:
    return bool(step.nodes) and all(node.startswith(_REDACTOR) for node in step.nodes)
