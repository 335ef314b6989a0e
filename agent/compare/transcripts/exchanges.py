"""Reduce the spans of one trace to exchanges, in which each message of the trace occurs once.

The outermost span that holds messages says what the user asked and was answered. The model calls
inside it add only what it lacks: the system prompt, the tool calls and the earlier history.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from ...middleware.values import Message, Role
from ...problems import Problem
from .builder import TranscriptBuilder
from .conversation import Definitions
from .json_messages import MessageReader
from .spans import Span


class Said(NamedTuple):
    """A message, and what it has in common with its copies in other spans."""

    key: Hashable
    message: Message

    @property
    def role(self) -> Role:
        return self.message.role


@dataclass(frozen=True, slots=True)
class Exchange:
    """What an agent or a model was sent, and what it answered."""

    line: int
    trace: str
    session: str
    time: float
    caller: tuple[str, str]
    """The step's name and the start of its system prompt, which tell a router from an agent."""
    system: list[Said]
    input: list[Said]
    output: list[Said]
    asides: Sequence[Said] = ()
    """What was written for the program's own use, such as a summary."""
    returns_state: bool = False
    """Whether the output was cut from a graph's whole list of messages."""
    replies_with_data: bool = False
    tools: Definitions = ()


def last_position(messages: Sequence[Said], role: Role) -> int:
    """Return the position of the role's last message, or -1 if there is none."""
    positions = (at for at in reversed(range(len(messages))) if messages[at].role == role)
    return next(positions, -1)


def has_reply(messages: Sequence[Said]) -> bool:
    return last_position(messages, "assistant") >= 0


def final_replies(messages: Sequence[Said]) -> list[Said]:
    """Return the assistant's messages at the end that call no tool."""
    texts = takewhile(
        lambda said: said.role == "assistant" and not said.message.tool_calls, reversed(messages)
    )
    return list(texts)[::-1]


def parents_of(exchanges: Sequence[Exchange]) -> list[int | None]:
    """For each exchange, return the position of the one whose reply it was sent last."""
    parents = []
    authors: dict[Hashable, int] = {}
    for position, exchange in enumerate(exchanges):
        keys = (said.message.tool_call_id or said.key for said in reversed(exchange.input))
        parents.append(next((authors[key] for key in keys if key in authors), None))
        for said in exchange.output:
            if said.role == "assistant":
                authors[said.key] = position
                # Where the provider keeps the history, the next call is sent only the results.
                authors.update((call.id, position) for call in said.message.tool_calls)
    return parents


class ExchangeReader:
    """Reads traces. A message that many spans repeat is parsed once."""

    def __init__(self, builder: TranscriptBuilder) -> None:
        self._builder = builder
        self._parsed: dict[str, list[Said]] = {}

    def read(self, trace: str, spans: list[Span]) -> list[Exchange]:
        """Return the trace's exchanges in the order of time."""
        # Exports that overlap give a span twice.
        distinct = {(span.id or at, span.time, span.input): span for at, span in enumerate(spans)}
        spans = sorted(distinct.values(), key=lambda span: span.time)
        tops, children = _tree(spans)
        exchanges = []
        any_session = next((span.session for span in spans if span.session), "")
        # A span is alone if no other span stands beside it, or beside one above it.
        pending = [(span, len(tops) == 1, "") for span in reversed(tops)]
        while pending:
            span, is_alone, session = pending.pop()
            session = session or span.session
            if span.kind == "side" or (span.kind == "tool" and not is_alone):
                continue
            if exchange := self._outer_exchange(span, is_alone, children):
                exchanges.append(replace(exchange, trace=trace, session=session or any_session))
                continue
            inner = children.pop(span.id, [])
            pending += [(each, is_alone and len(inner) == 1, session) for each in reversed(inner)]
        return sorted(exchanges, key=lambda exchange: exchange.time)

    def _outer_exchange(
        self, span: Span, is_alone: bool, children: dict[str, list[Span]]
    ) -> Exchange | None:
        """Return the exchange that stands for the span and all inside it, if there is one."""
        if span.kind == "model":
            exchange = self._exchange(span)
            if exchange.input or exchange.system:
                return self._with_data(exchange, span)
            self._builder.notes.add(Problem("A model call with no readable input was left out."))
            return None
        if span.kind == "tool" or (span.is_bare and not is_alone):
            return None
        outer = _split_state(self._exchange(span))
        if all(said.role == "assistant" for said in outer.input):
            return None
        if not has_reply(outer.output) and not is_alone:
            return None
        calls = [self._exchange(call) for call in _model_calls(span, children)]
        calls = [call for call in calls if call.output]
        if not calls:
            return self._with_data(outer, span)
        if not has_reply(outer.output):
            return None
        lacks_history = span.is_bare and not has_reply(outer.input)
        return _completed(_without_asides(outer, calls), calls, lacks_history)

    def _with_data(self, exchange: Exchange, span: Span) -> Exchange:
        """Where an output holds no message, its data is all that the user was answered."""
        if span.data is None:
            note = Problem("An output with no readable reply was left out.")
            self._builder.notes.add(note, span.line)
        if not span.data:
            return exchange
        reply = Message("", "assistant", span.data)
        return replace(exchange, output=[Said(_key(reply), reply)], replies_with_data=True)

    def _exchange(self, span: Span) -> Exchange:
        self._builder.notes.line = span.line
        sent, returned = self._messages(span.input), self._messages(span.output)
        if span.kind == "model" and len(final_replies(returned)) == len(returned) > 1:
            self._builder.notes.add(Problem("An alternative answer was left out."))
            returned = returned[:1]
        system = [said for said in sent if said.role == "system"]
        prompt = system[0].message.text.strip()[:200] if system and span.kind == "model" else ""
        return Exchange(
            line=span.line,
            trace="",
            session="",
            time=span.time,
            # A prompt often gives the date, and ends with what changes from call to call.
            caller=(_letters(span.name), _letters(prompt.partition("\n")[0])),
            system=system,
            input=[said for said in sent if said.role != "system"],
            output=[said for said in returned if said.role != "system"],
            tools=span.tools,
        )

    def _messages(self, items: tuple[str, ...]) -> list[Said]:
        messages: list[Said] = []
        for item in items:
            if item not in self._parsed:
                self._parsed[item] = self._parse(item)
            messages += self._parsed[item]
        return messages

    def _parse(self, item: str) -> list[Said]:
        reader = MessageReader(self._builder.scratch(), "")
        try:
            reader.read(json.loads(item))
        except Problem as cause:
            self._builder.notes.add(Problem("A message was left out. {cause}", cause=cause))
            return []
        messages = [part for message in reader.draft.messages for part in message.parts]
        # Nobody said a summary, and reasoning by itself is no message.
        return [
            Said(_key(message), replace(message, id=""))
            for message in messages
            if not message.summary and (message.full_text or not message.thinking)
        ]


def _key(message: Message) -> Hashable:
    """Leave out what services change from copy to copy: ids, spaces and the order of arguments."""
    if not message.tool_calls:
        return message.role, hash("".join(message.text.split()))
    calls = [(call.name, json.loads(call.arguments)) for call in message.tool_calls]
    return message.role, hash(json.dumps(calls, sort_keys=True))


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def _tree(spans: list[Span]) -> tuple[list[Span], dict[str, list[Span]]]:
    """Return the top spans and each span's children. A span without its parent joins the root."""
    ids = {span.id for span in spans}
    roots = [span for span in spans if not span.parent]
    root = roots[0].id if len(roots) == 1 else ""
    tops = []
    children = defaultdict(list)
    for span in spans:
        parent = span.parent if span.parent in ids else root
        if span.parent and parent and parent != span.id:
            children[parent].append(span)
        else:
            tops.append(span)
    return tops, children


def _model_calls(outer: Span, children: dict[str, list[Span]]) -> list[Span]:
    """Return the model calls inside a span in the order of time, without those of its tools."""
    calls = []
    pending, seen = [outer], set()
    while pending:
        span = pending.pop()
        if span.kind == "model":
            calls.append(span)
        elif span.kind == "other" and span.id not in seen:
            seen.add(span.id)
            pending += reversed(children.get(span.id, []))
    return sorted(calls, key=lambda span: span.time)


def _split_state(outer: Exchange) -> Exchange:
    """A graph returns its whole list of messages. Keep only this turn's as the output."""
    sent, returned = outer.input, outer.output
    if not sent:  # A run that resumes after an interrupt is given no message.
        start = max(last_position(returned, "assistant"), 0)
        return replace(outer, input=returned[:start], output=returned[start:])
    copies = [at for at, said in enumerate(returned) if said.key == sent[-1].key]
    start = (copies[-1] if copies else last_position(returned, "user")) + 1
    history = returned[: max(start - 1, 0)]
    if has_reply(history) and len(history) >= len(sent):
        sent = [*history, sent[-1]]
    return replace(outer, input=sent, output=returned[start:], returns_state=start > 0)


def _without_asides(outer: Exchange, calls: list[Exchange]) -> Exchange:
    """If a call answered the user's own words, the texts written for other requests are asides."""
    question = outer.input[-1].message.text.strip()
    shown = {said.key for said in outer.output}
    answers: set[Hashable] = set()
    others: set[Hashable] = set()
    for call in calls:
        asked = [said for said in call.input if said.role == "user"][-1:]
        is_answer = all(question in said.message.text or said.key in shown for said in asked)
        (answers if is_answer else others).update(said.key for said in final_replies(call.output))
    if answers.isdisjoint(shown):
        return outer
    others -= answers
    return replace(
        outer,
        output=[said for said in outer.output if said.key not in others],
        asides=[said for said in outer.output if said.key in others],
    )


def _completed(outer: Exchange, calls: list[Exchange], lacks_history: bool) -> Exchange:
    """Add what only the model calls hold, from the calls that led to the first reply."""
    parents = parents_of(calls)
    first = next(said for said in outer.output if said.role == "assistant")
    position = _last_author(calls, first)
    if position is None:
        # The program reworded the reply of a tool loop's last call, or of the only call.
        answering = [at for at, parent in enumerate(parents) if parent is not None]
        if not answering and len(calls) > 1:
            return outer
        position = max(answering, default=0)

    shown = {said.key for said in outer.output}
    rounds: list[list[Said]] = []
    while (parent := parents[position]) is not None:
        made = calls[parent].output
        if any(said.message.tool_calls and said.key not in shown for said in made):
            rounds.append([*made, *_last_results(calls[position].input)])
        position = parent
    earlier = [said for messages in reversed(rounds) for said in messages]
    # A trimmed list may start with a result whose call is now among the earlier messages.
    output = outer.output[outer.output.index(first) :] if earlier else outer.output

    opening = calls[position]
    history = opening.input[: last_position(opening.input, "assistant") + 1]
    return replace(
        outer,
        system=outer.system or opening.system,
        tools=opening.tools or outer.tools,
        input=history + outer.input if lacks_history else outer.input,
        output=earlier + output,
    )


def _last_author(calls: list[Exchange], reply: Said) -> int | None:
    authors = [at for at, call in enumerate(calls) if reply.key in (s.key for s in call.output)]
    return max(authors, default=None)


def _last_results(messages: list[Said]) -> Iterator[Said]:
    latest = messages[last_position(messages, "assistant") + 1 :]
    return (said for said in latest if said.role == "tool")
