"""Measuring calls. Every page, command and bill gets a call's tokens from `Meter`.

A call is compared with the previous one that the same node made to the same model. So a router, a
summarizer or a subagent that calls in between breaks nothing. A call mostly repeats the previous
one, and only the rest of it is read.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from ...middleware.messages import compact_json
from ...middleware.tokens import message_tokens, text_tokens, tool_tokens
from ...middleware.values import Message
from ...values import OFFLINE_MODEL, ModelCall, Step
from ..authors import is_merged
from ..cost import Reuse, digest_of
from ..requests import CLEARED_RESULT, SUMMARY_EVENT, model_reply
from .bars import Bar, Break, CallPlace, Part, Parts
from .edits import Edit, Edits

_SELECTORS = {"recall": "RecallMiddleware", "pin": "PinFactsMiddleware"}
_NO_STEP = Step("", "", None, 0, (), (), ())


class _Piece(NamedTuple):
    """One message of a request. A request's first piece is its tools' definitions."""

    digest: int
    id: str
    tokens: int
    part: Part
    added: int = 0
    """How many of its tokens are added text. The others belong to `part`."""


@dataclass(frozen=True, slots=True)
class _Request:
    """What is remembered of a call, to compare the next one with."""

    bar: Bar
    step_number: int
    reply_id: str
    pieces: list[_Piece]
    starts: list[int]
    """Item n is a hash of the pieces 0 to n."""
    sent: tuple[Message, ...] = ()
    tools: tuple[Any, ...] | None = None
    """These two only save work, and `Meter.copy` leaves them out."""


class Meter:
    """Takes the steps of one branch in order, or bare calls, and returns a bar for each call.

    `subgraph` is the namespace of those steps, and `count` gives a text's tokens.
    """

    def __init__(self, subgraph: str = "", count: Callable[[str], int] = text_tokens) -> None:
        self._subgraph = subgraph
        self._count = count
        self._edits = Edits()
        self._latest: dict[tuple[object, ...], _Request] = {}
        self._in_runs: dict[tuple[object, ...], _Request] = {}
        """The same for each subgraph run of this step, since several can run side by side."""
        self._whole_prompts: set[int] = set()
        self._system_prompts: set[int] = set()
        self._called: set[str] = set()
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

    def add_call(self, call: ModelCall) -> Bar:
        """Measure a call whose step is not at hand. No break is then laid to anybody."""
        return self._measure(call, _NO_STEP, 0)

    def _measure_stored(self, reply: Message, step: Step) -> Bar:
        end = next(at for at in reversed(range(len(step.after))) if step.after[at] is reply)
        node = ", ".join(step.nodes) or None
        bar = self._measure(ModelCall("reply", "", step.after[:end], reply, node=node), step, 0)
        return replace(bar, is_recorded=False, reuse=Reuse(bar.total), broken=None)

    def _measure(self, call: ModelCall, step: Step, at: int) -> Bar:
        lane = _lane_of(call)
        previous = self._in_runs.get((call.subgraph, *lane)) or self._latest.get(lane)
        pieces, shared = self._pieces(call, step, previous)
        parts, added_at = _sum_parts(pieces, shared, previous)

        starts = previous.starts[:shared] if previous else []
        for piece in pieces[shared:]:
            starts.append(hash((starts[-1] if starts else call.model, piece.digest)))
        reuse = self._reuse(pieces, starts, shared, sum(parts))
        broken = None
        if call.continues:
            reuse = Reuse(reuse.whole)  # The start of the prompt is the provider's, and unknown.
        elif previous and shared < len(previous.pieces):
            broken = self._break(call, step, pieces, shared, previous)

        reply = call.reply
        is_summary = reply is not None and call.purpose == "summary"
        bar = Bar(
            place=CallPlace(step.turn, step.checkpoint, at),
            purpose=call.purpose,
            node=call.node,
            subgraph=call.subgraph,
            parts=parts,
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
            added_at=added_at,
            called=self._newly_called(call, shared),
        )
        # A call that failed has left nothing in a cache.
        if reply:
            number = self._edits.step_number
            request = _Request(bar, number, reply.id, pieces, starts, call.sent, call.tools)
            self._latest[lane] = self._in_runs[call.subgraph, *lane] = request
            self._whole_prompts.add(starts[-1])
            self._system_prompts.add(starts[_prompt_end(pieces) - 1])
        return bar

    def _pieces(
        self, call: ModelCall, step: Step, previous: _Request | None
    ) -> tuple[list[_Piece], int]:
        """Return the call's pieces, and how many of them repeat the previous call's."""
        sent = call.sent
        old_pieces, old_sent = (previous.pieces, previous.sent) if previous else ([], ())
        if previous and previous.tools is not None and previous.tools == call.tools:
            pieces = old_pieces[:1]
        else:
            digest, tokens = hash(compact_json(call.tools)), tool_tokens(call.tools, self._count)
            pieces = [_Piece(digest, "", tokens, "tools")]

        if old_sent and pieces == old_pieces[:1] and sent[: len(old_sent)] == old_sent:
            new = (self._piece(call, at, step) for at in range(len(old_sent), len(sent)))
            return [*old_pieces, *new], len(old_pieces)

        known = dict(zip(map(id, old_sent), old_pieces[1:], strict=False))
        for at, message in enumerate(sent):
            piece = known.get(id(message))
            # A system message's part depends on its place.
            if piece is None or message.role == "system":
                piece = self._piece(call, at, step)
            pieces.append(piece)
        pairs = zip(pieces, old_pieces, strict=False)
        shared = len(list(takewhile(lambda pair: pair[0].digest == pair[1].digest, pairs)))
        return old_pieces[:shared] + pieces[shared:], shared

    def _piece(self, call: ModelCall, at: int, step: Step) -> _Piece:
        message = call.sent[at]
        digest, tokens = digest_of(message), message_tokens(message, self._count)
        piece = _Piece(digest, message.id, tokens, part_of(message))
        if message.summary or self._edits.is_note(digest):
            return piece._replace(added=tokens)
        if message.role == "system":
            if any(earlier.role != "system" for earlier in call.sent[:at]):
                return piece._replace(added=tokens)
            quoted = sum(self._count(text) for text, _ in self._edits.fields_in(message, step))
            return piece._replace(added=min(quoted, tokens))
        if message.role != "user" or self._edits.was_stored(digest):
            return piece
        is_own_call = call.subgraph == self._subgraph
        if is_own_call and call.purpose != "reply":
            return piece  # A side call has a prompt of its own making.

        # The state lacks this text. It may have been put around what the user said.
        said = (m for m in reversed(step.before) if m.role == "user" and message.id in ("", m.id))
        own = next(said, None)
        if own and own.text and own.text in message.text and is_own_call:
            return piece._replace(added=max(tokens - message_tokens(own, self._count), 0))
        # The recorder leaves an id only on a message that the call's own graph stores.
        if not message.id and any(map(self._is_stored, reversed(call.sent))):
            return piece._replace(added=tokens)
        return piece

    def _is_stored(self, message: Message) -> bool:
        if message.role == "system":
            return False
        return bool(message.id) or self._edits.was_stored(digest_of(message))

    def _reuse(self, pieces: list[_Piece], starts: list[int], shared: int, whole: int) -> Reuse:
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

    def _break(
        self, call: ModelCall, step: Step, pieces: list[_Piece], shared: int, previous: _Request
    ) -> Break | None:
        """Return who changed the previous request, or `None` if this one only starts afresh."""
        position = shared - 1 if shared else None
        found = Break(call.node, position, previous.bar.place)
        is_answer = call.purpose == "reply" and bool(step.before or step.after)
        is_next_answer = is_answer and previous.step_number < self._edits.step_number
        goes_on = bool(previous.reply_id) and any(p.id == previous.reply_id for p in pieces)
        if not (is_next_answer or goes_on):
            return None

        if position is not None:
            for edit in self._suspects(call, step, pieces, shared, previous):
                if edit and edit.step_number >= previous.step_number:
                    return found._replace(node=edit.node)
        # No step changed the state, so the change was made on the way to the model.
        middleware = self._wrapper(call, step, pieces, shared, previous)
        if call.subgraph != self._subgraph:
            if not goes_on:
                return None  # A subagent was given a new task.
            inner = call.subgraph.removeprefix(self._subgraph).lstrip("|")
            outer = inner.partition("|")[0].partition(":")[0]
            return found._replace(node=outer, middleware=middleware, is_inside_subgraph=True)
        if is_merged(step) and not middleware:
            return found._replace(node=None)
        return found._replace(middleware=middleware)

    def _suspects(
        self, call: ModelCall, step: Step, pieces: list[_Piece], shared: int, previous: _Request
    ) -> Iterator[Edit | None]:
        """Yield the edits that would explain why the messages differ there, the surest first."""
        old = previous.pieces[shared]
        yield self._edits.of_message(old.id, old.digest)
        if shared < len(pieces):
            new, message = pieces[shared], call.sent[shared - 1]
            yield self._edits.of_message(new.id, new.digest)
            if message.role == "system":
                yield from (edit for _, edit in self._edits.fields_in(message, step))
            if old.part == new.part == "system" and not new.added:
                return  # The model's node adds the system prompt itself.
        yield self._edits.of_request()

    def _wrapper(
        self, call: ModelCall, step: Step, pieces: list[_Piece], shared: int, previous: _Request
    ) -> str | None:
        """Return the middleware that edited the request there, if it left its mark."""
        old = previous.pieces[shared]
        if old.part in ("tools", "system") and not old.added:
            return None
        new = call.sent[shared - 1] if shared < len(pieces) else None
        if new and new.role == "tool" and new.text == CLEARED_RESULT:
            return "ContextEditingMiddleware"
        if any(write.field == SUMMARY_EVENT for write in step.returned):
            return "SummarizationMiddleware"
        is_edited_in_place = new and new.id and new.id == old.id
        if call.selected_by == "recall" and is_edited_in_place:
            return None  # `recall` leaves out and quotes, and never edits.
        return _SELECTORS.get(call.selected_by or "")

    def _newly_called(self, call: ModelCall, shared: int) -> tuple[str, ...]:
        messages = [*call.sent[max(shared - 1, 0) :], *([call.reply] if call.reply else [])]
        names = {used.name for message in messages for used in message.tool_calls} - self._called
        self._called |= names
        return tuple(sorted(names))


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


def part_of(message: Message) -> Part:
    """Return the part of a message's own text, as against any that was added."""
    if message.role == "system":
        return "system"
    return "tool_results" if message.role == "tool" else "messages"


def _lane_of(call: ModelCall) -> tuple[object, ...]:
    """Return what a call has in common with those that it is compared with."""
    graph = tuple(part.partition(":")[0] for part in call.subgraph.split("|"))
    # Only a subagent's last call can be the reply, so the purpose does not tell its calls apart.
    purpose = call.purpose == "summary" if call.subgraph else call.purpose
    return graph, call.node, call.model, purpose, call.tools is None


def _prompt_end(pieces: Sequence[_Piece]) -> int:
    """Return the number of pieces that the tools and the system prompt take."""
    return 2 if len(pieces) > 1 and pieces[1].part == "system" else 1


def _sum_parts(
    pieces: Sequence[_Piece], shared: int, previous: _Request | None
) -> tuple[Parts, tuple[tuple[int, int], ...]]:
    """Return `Bar.parts` and `Bar.added_at`. The previous call's serve, if this one extends it."""
    start, totals = 0, Parts()._asdict()
    added_at: tuple[tuple[int, int], ...] = ()
    if previous and shared == len(previous.pieces):
        start, totals, added_at = shared, previous.bar.parts._asdict(), previous.bar.added_at
    for at, piece in enumerate(pieces[start:], start - 1):
        totals[piece.part] += piece.tokens - piece.added
        if piece.added:
            totals["added"] += piece.added
            added_at += ((at, piece.added),)
    return Parts(**totals), added_at
