"""Join the exchanges of each session into one conversation, in which nothing is said twice."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from ...problems import Problem
from .asides import mark_asides
from .builder import TranscriptBuilder
from .exchanges import Exchange, ExchangeReader, Said, final_replies, has_reply, last_position
from .notes import Notes, excerpt
from .side_calls import SHORTEST_SUMMARY, split_side_calls

_RECENT_SIDE_CALLS = 5


def read_sessions(builder: TranscriptBuilder) -> None:
    """Add a conversation for each session among the spans that the file has given."""
    notes = builder.notes
    reader = ExchangeReader(builder)
    recorded = builder.spans.by_trace()
    traces = []
    for trace, spans in recorded.items():
        if exchanges := reader.read(trace, spans):
            traces.append(exchanges)
        else:
            notes.add(Problem("A trace with no messages was left out."), spans[0].line)
    traces.sort(key=lambda exchanges: exchanges[0].time)

    chats = {trace for trace, spans in recorded.items() if any(span.shows_chat for span in spans)}
    replied = []
    for session in _sessions(traces):
        if any(exchange.trace in chats for exchange in session):
            replied.append(_add_conversation(session, builder))
        else:
            notes.add(Problem("A trace that may be no chat was left out."), session[0].line)
    if traces and not replied:
        span = recorded[traces[0][0].trace][0]
        notes.line = span.line
        raise Problem(
            "Nothing shows that the trace “{name}” is a chat: it has no session, no roles and no"
            " model call. Export the traces with their sessions or their model calls.",
            name=excerpt(span.name or traces[0][0].trace),
        )
    if recorded and not any(replied):
        notes.line = next(iter(recorded.values()))[0].line
        raise Problem(
            "These traces hold no message with its reply. Export them with their inputs and"
            " outputs, and with their model calls. The fields found there: {names}.",
            names=builder.spans.first_fields or "—",
        )


def _sessions(traces: list[list[Exchange]]) -> list[list[Exchange]]:
    """Group the traces. One with no session continues the trace whose whole history it was sent."""
    sessions: list[list[Exchange]] = []
    named: dict[str, list[Exchange]] = {}
    by_history: defaultdict[int, list[list[Exchange]]] = defaultdict(list)
    for trace in traces:
        for exchange in trace:
            if exchange.session:
                if exchange.session not in named:
                    named[exchange.session] = []
                    sessions.append(named[exchange.session])
                named[exchange.session].append(exchange)
        if trace[0].session:
            continue
        chat = split_side_calls(trace)[0] or trace
        sent = chat[0].input
        earlier = by_history.get(_digest(sent[: last_position(sent, "assistant") + 1]))
        session = earlier.pop() if earlier else []
        if not session:
            sessions.append(session)
        session += trace
        by_history[_digest(chat[-1].input + chat[-1].output)].append(session)
    return [sorted(session, key=lambda exchange: exchange.time) for session in sessions]


def _digest(messages: Iterable[Said]) -> int:
    return hash(tuple(said.key for said in messages))


def _add_conversation(session: list[Exchange], builder: TranscriptBuilder) -> bool:
    """Add the session's conversation. Return False if nothing was answered in it."""
    notes = builder.notes
    session = mark_asides(session)
    chat, side = split_side_calls(session)
    # Data alone does not show that this is a chat.
    if not any(
        has_reply(each.input) or (has_reply(each.output) and not each.replies_with_data)
        for each in chat
    ):
        notes.add(Problem("A trace with no reply was left out."), session[0].line)
        return False
    for exchange in side:
        note = Problem("A call that was no part of the chat, such as a router's, was left out.")
        notes.add(note, exchange.line)

    notes.line = chat[0].line
    draft = builder.start(session[0].session or session[0].trace)
    system = next((exchange.system for exchange in chat if exchange.output), chat[0].system)
    for said in system:
        builder.add(draft, said.message)
    draft.tools = next((exchange.tools for exchange in chat if exchange.tools), ())
    history = _History(notes)
    in_chat = set(map(id, chat))
    for exchange in session:
        history.note_asides(exchange.asides)
        if id(exchange) not in in_chat:
            history.note_asides(exchange.output)
            continue
        notes.line = exchange.line
        for note in _doubts(exchange):
            notes.add(note)
        if exchange.system and _digest(exchange.system) != _digest(system):
            notes.add(Problem("The system prompt changes. Only the first one was read."))
        if exchange.tools and exchange.tools != draft.tools:
            notes.add(Problem("The tools change. Only the first definitions were read."))
        for said in history.extend(exchange):
            # The Responses API lists a reply's calls as items of their own.
            joins = draft.last_role == "assistant" and not said.message.text
            builder.add(draft, said.message, joins=joins)
    return True


def _aside_note() -> Problem:
    return Problem("A message was taken for a summary or a note, and left out.")


def _doubts(exchange: Exchange) -> Iterator[Problem]:
    if exchange.replies_with_data:
        yield Problem("An output that is data, and no message, was read as a reply in JSON.")
    if exchange.asides:
        yield _aside_note()
    if exchange.returns_state and len(final_replies(exchange.output)) > 1:
        yield Problem("Replies in a row were all read, though one may be a summary or a note.")


class _History:
    """What has been said so far, against which a call's input is matched."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._keys: list[Hashable] = []
        self._known: set[Hashable] = set()
        self._last_reply: Hashable = None
        self._since_reply: list[Hashable] = []
        self._side_replies: list[str] = []

    def note_asides(self, asides: Iterable[Said]) -> None:
        texts = (said.message.text.strip() for said in asides)
        self._side_replies += [text for text in texts if len(text) >= SHORTEST_SUMMARY]
        del self._side_replies[:-_RECENT_SIDE_CALLS]

    def extend(self, exchange: Exchange) -> list[Said]:
        """Add what is new in the exchange, and return that."""
        unseen = self._unseen(exchange.input)
        if self._keys and has_reply(unseen):
            self._notes.add(Problem("A reply that only a later history holds was read as said."))
        new = unseen + exchange.output
        for said in new:
            self._keys.append(said.key)
            self._known.add(said.key)
            if said.role == "assistant":
                self._last_reply, self._since_reply = said.key, []
            else:
                self._since_reply.append(said.key)
        return new

    def _unseen(self, sent: list[Said]) -> list[Said]:
        if _starts_with(sent, self._keys):
            rest = sent[len(self._keys) :]
        else:
            rest = sent[self._end_of_repeat(sent) :]
            if _starts_with(rest, self._since_reply):  # A call that failed was sent these.
                rest = rest[len(self._since_reply) :]
        # Before the newest message there may be a standing instruction, or a summary.
        last_reply = last_position(rest, "assistant")
        return [
            said
            for at, said in enumerate(rest)
            if at == len(rest) - 1
            or said.role == "tool"
            or not ((at > last_reply and said.key in self._known) or self._is_summary(said))
        ]

    def _end_of_repeat(self, sent: list[Said]) -> int:
        """Return the position at which a window of the history ends."""
        positions = range(last_position(sent, "assistant"), -1, -1)
        for at in positions:
            if sent[at].key == self._last_reply:
                return at + 1
        for at in positions:
            if sent[at].key in self._known:
                # A reply to a known message is known too, though the program has reworded it.
                is_answered = sent[at].role != "assistant" and sent[at + 1].role == "assistant"
                return at + 2 if is_answered else at + 1
        # What answers no question stands in the place of the older messages.
        if self._last_reply and not self._since_reply and len(sent) > 1 and final_replies(sent[:1]):
            self._notes.add(_aside_note())
            return 1
        return 0

    def _is_summary(self, said: Said) -> bool:
        return any(reply in said.message.text for reply in self._side_replies)


def _starts_with(messages: list[Said], keys: list[Hashable]) -> bool:
    return [said.key for said in messages[: len(keys)]] == keys
