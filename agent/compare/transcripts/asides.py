"""Find what a graph had a model write for its own use, such as a summary.

A graph may store that among its messages, so later calls are sent it just as they are sent a reply.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise

from .exchanges import Exchange, Said, final_replies
from .side_calls import NEIGHBOURS


def mark_asides(exchanges: list[Exchange]) -> list[Exchange]:
    """Return a session's exchanges, with such messages moved to `asides` and in no input."""
    marked = _mark_stored_summaries(_mark_instructed_calls(exchanges))
    unsaid = {said.key for exchange in marked for said in exchange.asides}
    unsaid -= {said.key for exchange in marked for said in exchange.output}
    if not unsaid:
        return marked
    return [
        replace(exchange, input=[said for said in exchange.input if said.key not in unsaid])
        for exchange in marked
    ]


def _mark_instructed_calls(exchanges: list[Exchange]) -> list[Exchange]:
    """Find the calls that were sent the history and then an instruction in the user's role.

    A trace is one turn, so the user does not speak between two of its calls. And what a user says
    stays in the history, while an instruction is only ever a call's last message.
    """
    history = _Histories(exchanges)
    marked = list(exchanges)
    revising: set[Hashable] = set()
    for at, later in _pairs_in_a_trace(exchanges):
        first, second = marked[at], marked[later]
        replies = final_replies(first.output)
        if not replies or not first.input:
            continue
        question, reply = first.input[-1], replies[-1]
        if history.may_be_instructed(first, second) and _stands_in(reply, question, second):
            # A summary may have replaced even the user's question.
            marked[at] = _as_aside(first)
            marked[later] = replace(second, input=second.input or first.input[:-1])
        elif history.may_be_instructed(second, first) and second.input[-2].key == reply.key:
            instruction = second.input[-1].key
            if history.shows_as_answer(second.output, question):
                revising.add(instruction)
            if instruction in revising:  # The first call wrote only a draft.
                marked[at], marked[later] = _as_aside(first), replace(second, input=first.input)
            else:
                marked[later] = _as_aside(second)
    return marked


class _Histories:
    """What the calls of a session were sent before their last messages."""

    def __init__(self, exchanges: list[Exchange]) -> None:
        self._keys = {said.key for exchange in exchanges for said in exchange.input[:-1]}
        self._questions = {
            reply.key: question.message.text
            for exchange in exchanges
            for question, reply in pairwise(exchange.input)
            if question.role == "user" and reply.role == "assistant"
        }
        self._chat_callers = {each.caller for each in exchanges if self._has_question_of(each)}
        self._has_one_trace = len({exchange.trace for exchange in exchanges}) == 1

    def may_be_instructed(self, exchange: Exchange, beside: Exchange) -> bool:
        sent = exchange.input
        if len(sent) < 2 or sent[-1].role != "user" or self._has_question_of(exchange):
            return False
        if exchange.caller == beside.caller:
            return not self._has_one_trace  # A whole chat may be one trace.
        return exchange.caller not in self._chat_callers or sent[-2].role != "assistant"

    def shows_as_answer(self, output: list[Said], prompt: Said) -> bool:
        """Return whether the output follows the prompt, or a question that the prompt holds."""
        questions = (self._questions.get(said.key) for said in output)
        return any(question and question in prompt.message.text for question in questions)

    def _has_question_of(self, exchange: Exchange) -> bool:
        return any(
            last.key in self._keys or self.shows_as_answer(exchange.output, last)
            for last in exchange.input[-1:]
        )


def _pairs_in_a_trace(exchanges: list[Exchange]) -> Iterator[tuple[int, int]]:
    for at, exchange in enumerate(exchanges):
        for later in range(at + 1, min(at + 1 + NEIGHBOURS, len(exchanges))):
            if exchanges[later].trace == exchange.trace:
                yield at, later


def _stands_in(reply: Said, question: Said, exchange: Exchange) -> bool:
    """Return whether the call was sent the reply as its context, without the question."""
    if any(said.key == question.key for said in exchange.input):
        return False
    text = reply.message.text.strip()
    return any(text in said.message.text for said in exchange.system + exchange.input[:-1])


def _mark_stored_summaries(exchanges: list[Exchange]) -> list[Exchange]:
    """Find what follows the reply, if the graph adds that only when it drops older messages."""
    opening = [said.key for said in exchanges[0].input[:1]]
    marked = []
    for exchange in exchanges:
        replies = final_replies(exchange.output)
        if len(replies) < 2 or not exchange.returns_state:
            marked.append(exchange)
        elif [said.key for said in exchange.input[:1]] == opening:
            return exchanges
        else:
            output = exchange.output[: 1 - len(replies)]
            marked.append(replace(exchange, output=output, asides=[*exchange.asides, *replies[1:]]))
    return marked


def _as_aside(exchange: Exchange) -> Exchange:
    return replace(exchange, input=[], output=[], asides=exchange.output)
