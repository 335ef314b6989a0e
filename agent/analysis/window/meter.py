"""Measuring calls. Every page, command and bill gets a call's tokens from `Meter`.

A call is compared with the previous one that the same node made to the same model. So a router, a
summarizer or a subagent that calls in between breaks nothing. A call mostly repeats the previous
one, and only the rest of it is read.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ...middleware.tokens import message_tokens, text_tokens
from ...middleware.values import Message
from ...values import OFFLINE_MODEL, ModelCall, Step
from ..cost import Reuse
from ..requests import model_reply
from .bars import Bar, CallPlace, Graph, Parts, graph_of
from .breaks import Difference
from .edits import Edits
from .pieces import Piece, PieceReader, PreviousCall

_NO_STEP = Step("", "", None, 0, (), (), ())


class Meter:
    """Takes the steps of one branch in order, or bare calls, and returns a bar for each call.

    `subgraph` is the namespace of those steps, and `count` gives a text's tokens.
    """

    def __init__(self, subgraph: str = "", count: Callable[[str], int] = text_tokens) -> None:
        self._subgraph = subgraph
        self._count = count
        self._edits = Edits()
        self._latest: dict[tuple[object, ...], PreviousCall] = {}
        self._in_runs: dict[tuple[object, ...], PreviousCall] = {}
        """The same for each subgraph run of this step, since several can run side by side."""
        self._whole_prompts: set[int] = set()
        self._system_prompts: set[int] = set()
        self._called: set[tuple[Graph, str]] = set()
        self._has_records = False

    def copy(self) -> "Meter":
        """Return a meter that goes on from here by itself. It holds no message."""
        other = Meter(self._subgraph, self._count)
        other._edits = self._edits.copy()
        for lane, request in self._latest.items():
            other._latest[lane] = replace(request, sent=(), tools=None)
        other._whole_prompts = set(self._whole_prompts)
        other._system_prompts = set(self._system_prompts)
        other._called = set(self._called)
        other._has_records = self._has_records
        return other

    def add_steps(self, steps: Iterable[Step]) -> list[Bar]:
        return [bar for step in steps for bar in self.add_step(step)]

    def add_step(self, step: Step) -> list[Bar]:
        """Return a bar for each of `step.all_calls`, or one for a reply that nobody recorded."""
        changed = self._edits.begin(step)
        places = {id(call): at for at, call in enumerate(step.all_calls)}
        bars = [self._measure(call, step, places[id(call)]) for call in step.calls or ()]
        if places or step.records_store:
            self._has_records = True
        elif not self._has_records and (reply := model_reply(step)):
            bars.append(self._measure_stored(reply, step))
        self._edits.end(step, changed)

        if step.unfinished_calls:
            # The attempt started from the state after this step.
            self._edits.step_number += 1
            attempt = replace(step, before=step.after, fields_before=step.fields_after)
            bars += [self._measure(c, attempt, places[id(c)]) for c in step.unfinished_calls]
        self._in_runs.clear()
        return sorted(bars, key=lambda bar: bar.place.at)

    def add_call(self, call: ModelCall, turn: int = 0, at: int = 0) -> Bar:
        """Measure a call whose step is not at hand. A break is then laid to the call's own node."""
        return self._measure(call, replace(_NO_STEP, turn=turn), at, is_bare=True)

    def _measure_stored(self, reply: Message, step: Step) -> Bar:
        end = next(at for at in reversed(range(len(step.after))) if step.after[at] is reply)
        node = ", ".join(step.nodes) or None
        bar = self._measure(ModelCall("reply", "", step.after[:end], reply, node=node), step, 0)
        unknown = Reuse(bar.total)
        return replace(bar, is_recorded=False, repeated=Parts(), reuse=unknown, broken=None)

    def _measure(self, call: ModelCall, step: Step, at: int, *, is_bare: bool = False) -> Bar:
        lane = _lane_of(call)
        previous = self._in_runs.get((call.subgraph, *lane)) or self._latest.get(lane)
        reader = PieceReader(call, step, call.subgraph == self._subgraph, self._edits, self._count)
        pieces, shared = reader.read(previous)
        if previous and shared == len(previous.pieces):
            repeated = previous.bar.parts
        else:
            repeated = _add_up(pieces[:shared], Parts())
        parts = _add_up(pieces[shared:], repeated)

        starts = previous.starts[:shared] if previous else []
        for piece in pieces[shared:]:
            starts.append(hash((starts[-1] if starts else call.model, piece.digest)))
        reuse = self._reuse(pieces, starts, shared, sum(parts))
        broken = None
        if call.continues:
            # The start of the prompt is the provider's, and unknown.
            repeated, reuse = Parts(), Reuse(reuse.whole)
        elif previous and shared < len(previous.pieces):
            difference = Difference(call, step, pieces, shared, previous)
            if not is_bare:
                broken = difference.blame(self._edits, self._subgraph)
            elif call.purpose == "reply":
                broken = difference.laid_to_caller()

        reply = call.reply
        is_summary = reply is not None and call.purpose == "summary"
        bar = Bar(
            place=CallPlace(step.turn, step.checkpoint, at),
            purpose=call.purpose,
            node=call.node,
            subgraph=call.subgraph,
            parts=parts,
            repeated=repeated,
            reuse=reuse,
            broken=broken,
            has_tools_recorded=call.tools is not None,
            is_continued=bool(call.continues),
            has_failed=reply is None,
            limit=call.context_limit,
            limit_skips_tools=call.model == OFFLINE_MODEL,
            reported_input=reply.reported_input if reply else None,
            cache_read=reply.cache_read if reply else None,
            summary_tokens=message_tokens(reply, self._count) if reply and is_summary else 0,
            called=self._newly_called(call, shared),
        )
        # A call that failed has left nothing in a cache.
        if reply:
            request = PreviousCall(
                bar=bar,
                step_number=self._edits.step_number,
                reply_id=reply.id,
                pieces=pieces,
                starts=starts,
                is_only_selected=call.is_only_selected,
                sent=call.sent,
                tools=call.tools,
            )
            self._latest[lane] = self._in_runs[call.subgraph, *lane] = request
            self._whole_prompts.add(starts[-1])
            self._system_prompts.add(starts[_prompt_end(pieces) - 1])
        return bar

    def _reuse(self, pieces: list[Piece], starts: list[int], shared: int, whole: int) -> Reuse:
        resent = len(pieces)
        while resent and starts[resent - 1] not in self._whole_prompts:
            resent -= 1
        prompt = _prompt_end(pieces)
        if starts[prompt - 1] not in self._system_prompts:
            prompt = 0

        def tokens_before(end: int) -> int:
            if 2 * end < len(pieces):
                return sum(piece.tokens for piece in pieces[:end])
            return whole - sum(piece.tokens for piece in pieces[end:])

        return Reuse(whole, tokens_before(shared), tokens_before(resent), tokens_before(prompt))

    def _newly_called(self, call: ModelCall, shared: int) -> tuple[str, ...]:
        messages = [*call.sent[max(shared - 1, 0) :], *([call.reply] if call.reply else [])]
        graph = graph_of(call.subgraph)
        calls = {(graph, used.name) for message in messages for used in message.tool_calls}
        new = calls - self._called
        self._called |= new
        return tuple(sorted(name for _, name in new))


def bars_of_every_branch(steps: Iterable[Step]) -> Iterator[tuple[Step, list[Bar]]]:
    """Yield each step with its bars. A step's parent must come before it."""
    steps = list(steps)
    children = Counter(step.parent for step in steps)
    meters: dict[str | None, Meter] = {}
    for step in steps:
        children[step.parent] -= 1
        if step.parent not in meters:
            meter = Meter()
        elif children[step.parent]:
            meter = meters[step.parent].copy()
        else:
            meter = meters.pop(step.parent)
        yield step, meter.add_step(step)
        if children[step.checkpoint]:
            meters[step.checkpoint] = meter


def _lane_of(call: ModelCall) -> tuple[object, ...]:
    """Return what a call has in common with those that it is compared with."""
    # Only a subagent's last call can be the reply, so the purpose does not tell its calls apart.
    purpose = call.purpose == "summary" if call.subgraph else call.purpose
    return graph_of(call.subgraph), call.node, call.model, purpose, call.tools is None


def _prompt_end(pieces: Sequence[Piece]) -> int:
    """Return the number of pieces that the tools and the system prompt take."""
    return 2 if len(pieces) > 1 and pieces[1].part == "system" else 1


def _add_up(pieces: Sequence[Piece], start: Parts) -> Parts:
    totals = start._asdict()
    for piece in pieces:
        totals[piece.part] += piece.tokens - piece.added
        totals["added"] += piece.added
    return Parts(**totals)
