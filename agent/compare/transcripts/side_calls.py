"""Tell the calls of a chat from those of a router, a summarizer, a title writer or a subagent.

This is needed where no outer span says what the user was answered. The best evidence is that a
later call was sent the reply as part of the history.
"""

from collections import Counter

from .exchanges import Exchange, last_position, parents_of

SHORTEST_SUMMARY = 20
NEIGHBOURS = 4
_SHORTEST_QUOTATION = 12
_LONGEST_LABEL_WORDS = 8


def split_side_calls(exchanges: list[Exchange]) -> tuple[list[Exchange], list[Exchange]]:
    """Return a session's exchanges that were part of the chat, and the others."""
    evidence = _Evidence(exchanges)
    chat, side = [], []
    # A call whose history ends with an earlier call's reply shows that nothing was said between.
    resumes_at = len(exchanges)
    for position in reversed(range(len(exchanges))):
        exchange = exchanges[position]
        if (position > resumes_at and exchange.output) or evidence.is_side_call(position):
            side.append(exchange)
            continue
        chat.append(exchange)
        parent = evidence.parents[position]
        if parent is not None:
            resumes_at = min(resumes_at, parent)
    return chat[::-1], side[::-1]


class _Evidence:
    """What a session shows about the calls whose replies were never sent again."""

    def __init__(self, exchanges: list[Exchange]) -> None:
        self._exchanges = exchanges
        self.parents = parents_of(exchanges)
        self._resent = {parent for parent in self.parents if parent is not None}
        self._chat_callers = {exchanges[position].caller for position in self._resent}
        self._keeps_history = any(_reply(exchanges[position]) for position in self._resent)
        self._call_counts = Counter(exchange.caller for exchange in exchanges)
        self._ranks = [self._rank(position) for position in range(len(exchanges))]

    def is_side_call(self, position: int) -> bool:
        exchange = self._exchanges[position]
        if not exchange.input:
            return True
        if self._is_certain(position):
            return False
        # Where a chat keeps its history, an agent that takes over is sent that and a question.
        takes_over = self.parents[position] is not None and exchange.input[-1].role == "user"
        if self._keeps_history and exchange.caller not in self._chat_callers and not takes_over:
            return True
        return any(
            self._ranks[other] > self._ranks[position] and self._serves(position, other)
            for other in self._near(position)
            if self._exchanges[other].input
        )

    def _is_certain(self, position: int) -> bool:
        sent = self._exchanges[position].input
        return bool(sent) and (position in self._resent or sent[-1].role == "tool")

    def _near(self, position: int) -> range:
        end = min(position + NEIGHBOURS + 1, len(self._exchanges))
        return range(max(position - NEIGHBOURS, 0), end)

    def _rank(self, position: int) -> tuple[int, ...]:
        """Of two calls about one message, the one of the higher rank answered the user."""
        exchange = self._exchanges[position]
        others = [self._exchanges[other] for other in self._near(position) if other != position]
        return (
            self._is_certain(position),
            exchange.caller in self._chat_callers,
            not any(_retells(exchange, other) for other in others),
            not _is_label(_reply(exchange)),
            not any(_quotes(exchange, _question(other)) for other in others),
            self._call_counts[exchange.caller],
            position,
        )

    def _serves(self, position: int, other_position: int) -> bool:
        """Return whether the call is about the other's turn, and so is no turn of its own."""
        exchange, other = self._exchanges[position], self._exchanges[other_position]
        question, reply = _question(exchange), _reply(exchange)
        quotes_question = _quotes(exchange, _question(other))
        quotes_reply = _quotes(exchange, _reply(other))
        is_other_caller = exchange.caller != other.caller
        is_same_trace = exchange.trace == other.trace

        # It summarizes the other's turn, or gives that a title.
        if (quotes_question and quotes_reply) or _gives_context(exchange, other):
            return True
        if (quotes_question or quotes_reply) and is_other_caller:
            return True
        if _is_label(reply) and (quotes_reply or _retells(exchange, other)):
            return True
        # It is a first attempt, whose reply was not kept.
        if [said.key for said in exchange.input] == [said.key for said in other.input]:
            was_replaced = position < other_position and other_position in self._resent
            if is_same_trace or (was_replaced and self._keeps_history):
                return True
        if is_same_trace:
            return is_other_caller and exchange.caller not in self._chat_callers
        # It sorts the question that the other answers.
        shares_question = question in _question(other) and not _retells(other, exchange)
        return is_other_caller and _is_label(reply) and shares_question


def _question(exchange: Exchange) -> str:
    position = last_position(exchange.input, "user")
    return exchange.input[position].message.text.strip() if position >= 0 else ""


def _reply(exchange: Exchange) -> str:
    """Return the text of the final reply. A reply that calls a tool is not final."""
    if not exchange.output or exchange.output[-1].message.tool_calls:
        return ""
    return exchange.output[-1].message.text.strip()


def _quotes(exchange: Exchange, text: str) -> bool:
    question = _question(exchange)
    return _SHORTEST_QUOTATION <= len(text) < len(question) and text in question


def _retells(exchange: Exchange, other: Exchange) -> bool:
    """Return whether the question holds the other's question and then its reply, however short."""
    question, reply = _question(other), _reply(other)
    return bool(question and reply) and reply in _question(exchange).partition(question)[2]


def _gives_context(exchange: Exchange, other: Exchange) -> bool:
    """Return whether the other call got this one's reply before its question, as a summary."""
    reply = _reply(exchange)
    context = (said for said in other.system + other.input[:-1] if said.role in ("system", "user"))
    return len(reply) >= SHORTEST_SUMMARY and any(reply in said.message.text for said in context)


def _is_label(reply: str) -> bool:
    """Return whether the reply is data or a few words, and not a sentence."""
    if not reply or reply.startswith(("{", "```json")):
        return True
    is_short = len(reply.split(maxsplit=_LONGEST_LABEL_WORDS)) <= _LONGEST_LABEL_WORDS
    return is_short and reply.rstrip('"')[-1:].isalnum()
