"""Middleware that sends the newest turns, and quotes the older messages that bear on them."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from itertools import pairwise
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, HumanMessage

from ..messages import text_of
from ..selector import (
    RequestSelector,
    added_message,
    attachments_alone,
    newest_attachment,
    outlines_of,
)
from ..tokens import count_tokens
from ..turns import current_turn, may_continue, prompt_length, turn_starts
from ..values import ARCHIVE_FIELD
from .migration import Migration, StateWithArchive
from .quoting import Quotation, Quoter
from .search import Index
from .window import CLEARED, CLEARED_TOKENS, CallSize, Part, Window, parts_of

_SHORT_REPLY_TOKENS = 20
_NEEDS_A_LIMIT = (
    "RecallMiddleware needs a limit, and now does the trimming itself. Remove the trimmer or"
    " summarizer before it, and write RecallMiddleware(tokens=2000) or"
    " RecallMiddleware(messages=6). Whatever a trimmer removes can no longer be recalled."
)


class RecallMiddleware(RequestSelector):
    """Send the newest turns, and a quotation of the older messages that bear on the current one.

    The stored messages do not change. It can recall only what is in the list that it is handed,
    so use it in place of a trimmer, and put it after any middleware that redacts a request.

    Example:
        ```python
        from langchain.agents import create_agent

        recall = RecallMiddleware(messages=1)
        history = [("user", "My order is 1042."), ("ai", "Noted."), ("user", "What is my order?")]
        quotation, question = recall.shorten(history)
        assert "My order is 1042." in quotation.text

        def build_agent(model, tools):
            return create_agent(model, tools, middleware=[RecallMiddleware(tokens=4000)])
        ```

    Args:
        tokens: The most tokens in a call, apart from the system prompt. Only the current input
            and the newest tool round may pass it.
        messages: The most messages in the newest turns. The current turn stays whole.
        budget: The most tokens in one quotation.
    """

    selector = "recall"
    state_schema = StateWithArchive

    def __init__(
        self, *, tokens: int | None = None, messages: int | None = None, budget: int = 1500
    ) -> None:
        if tokens is None and messages is None:
            raise ValueError(_NEEDS_A_LIMIT)
        if any(limit is not None and limit < 1 for limit in (tokens, messages, budget)):
            raise ValueError("tokens, messages and budget must be at least 1")
        self.tokens, self.messages, self.budget = tokens, messages, budget

    def select(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        return _RequestBuilder(messages, self.tokens, self.messages, self.budget).build()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if not request.state.get(ARCHIVE_FIELD):
            return super().wrap_model_call(request, handler)
        migration = Migration(request)
        migration.read()
        response = super().wrap_model_call(migration.request(), handler)
        migration.save()
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        if not request.state.get(ARCHIVE_FIELD):
            return await super().awrap_model_call(request, handler)
        migration = Migration(request)
        await migration.aread()
        response = await super().awrap_model_call(migration.request(), handler)
        migration.save()
        return response


class _RequestBuilder:
    """Puts one request together: the window, and quotations of what lies outside the window."""

    def __init__(
        self, messages: list[AnyMessage], tokens: int | None, most_messages: int | None, budget: int
    ) -> None:
        self._messages, self._outlines = messages, outlines_of(messages)
        self._prompt, self._starts = prompt_length(messages), turn_starts(messages)
        self._most_messages, self._budget = most_messages, budget
        self._limit = tokens or sys.maxsize
        self._tasks = [0]
        """For each turn, the one that it may be a part of. That is usually itself."""
        for turn, start in enumerate(self._starts, 1):
            self._tasks.append(self._tasks[-1] if may_continue(messages, start) else turn)

    def build(self) -> list[AnyMessage]:
        messages = self._messages
        if self._prompt == len(messages):
            return messages
        window = self._window()
        if not window.is_cut:
            return messages
        shown = {part.start: list(self._shown(part)) for part in window.parts}
        whole = {at for pairs in shown.values() for at, message in pairs if message is messages[at]}
        room = self._limit - window.calls[-1].tokens
        system, attachment = self._carried(whole, min(room, window.least_quotation))
        quotations = self._quotations(window, whole, count_tokens([*system, *attachment]))
        request = [*messages[: self._prompt], *system, *attachment]
        for part in window.parts:
            said = [message for _, message in shown[part.start]]
            # Some providers take system messages only before all others.
            while said and said[0].type == "system":
                request.append(said.pop(0))
            quotation = quotations.pop(part.turn, None)
            if quotation and quotation.text:
                request.append(added_message(quotation.text, "recall"))
            request += said
        return request

    def _window(self) -> Window:
        window = Window(self._outlines, self._limit, self._budget, self._tasks)
        parts = parts_of(self._outlines, self._prompt, self._starts)
        if self._most_messages and self._starts:
            parts = self._within_count(parts, self._most_messages)
            kept = sum(part.end - part.start for part in parts)
            window.is_cut = self._prompt + kept < len(self._messages)
        window.fill(parts)
        return window

    def _within_count(self, parts: list[Part], most: int) -> list[Part]:
        """Return the newest whole turns that fit in `most` messages, and the current turn."""
        end = len(self._messages)
        current, task = current_turn(self._messages, self._starts)
        starts = [self._prompt, *self._starts]
        cut = next(start for start in starts if end - start <= most or start == current)
        kept = [part for part in parts if part.start >= cut or part.start in task]
        # A turn with tool calls may be too long, where its input and its reply alone are not.
        previous = [part for part in parts if part.turn == kept[0].turn - 1]
        if cut == current and not task and len(previous) > 2:
            first, last = previous[0], previous[-1]
            if (first.end - first.start) + (last.end - last.start) + (end - cut) <= most:
                return [first, last, *kept]
        return kept

    def _shown(self, part: Part) -> Iterator[tuple[int, AnyMessage]]:
        """Yield each message that is sent for the part, with its position."""
        for at in range(part.start, part.end):
            message, outline = self._messages[at], self._outlines[at]
            if not part.is_cleared or outline.role == "assistant":
                yield at, message
            elif part.kind == "input":
                yield at, HumanMessage(CLEARED, id=message.id)
                return
            elif outline.role == "tool":
                is_short = outline.tokens <= CLEARED_TOKENS
                yield at, message if is_short else message.model_copy(update={"content": CLEARED})

    def _carried(self, whole: set[int], room: int) -> tuple[list[AnyMessage], list[AnyMessage]]:
        """Return the newest system message and attachment, which no quotation can replace."""
        system: list[AnyMessage] = []
        attachment: list[AnyMessage] = []
        at = newest_attachment(self._outlines)
        if at is not None and at not in whole:
            attachment = [attachments_alone(self._messages[at], "recall")]
        if count_tokens(attachment) > room:
            attachment = []
        later = range(self._prompt, len(self._outlines))
        at = next((at for at in reversed(later) if self._outlines[at].role == "system"), None)
        if at is not None and at not in whole:
            system = [self._messages[at]]
        if count_tokens([*system, *attachment]) > room:
            system = []
        return system, attachment

    def _answered(self, turn: int) -> int | None:
        """Return the position of the reply that the turn answers, unless it is a mere "Got it"."""
        at = self._starts[turn - 1] - 1 if turn else -1
        if at < 0 or self._outlines[at].role != "assistant":
            return None
        is_question = "?" in text_of(self._messages[at].content)
        return at if is_question or self._outlines[at].tokens > _SHORT_REPLY_TOKENS else None

    def _quotations(self, window: Window, whole: set[int], carried: int) -> dict[int, Quotation]:
        """Return each turn's quotation. Earlier ones stay while there is room, for the cache."""
        end = next(at for at in reversed(range(len(self._messages))) if at not in whole) + 1
        index = Index(self._messages, self._outlines, range(self._prompt, end))
        quoter = Quoter(index, self._starts, frozenset(at for at in whole if at < end))
        inputs = {part.turn: part for part in window.parts if part.kind == "input"}

        def quote(turn: int, budget: int, in_place: set[int]) -> Quotation:
            task = self._tasks[turn]
            parts = (inputs[number] for number in sorted({task, turn}) if number in inputs)
            said = (m for part in parts for m in self._messages[part.start : part.end])
            text = "\n".join(text_of(m.content) for m in said if m.type != "system")
            return quoter.quote(turn, text, self._answered(task), budget, in_place)

        calls = window.calls
        if self._most_messages:
            # That limit moves the window at every turn, so no cache would find an old quotation.
            calls = [call for call in calls if call.turn == calls[-1].turn]
        quotations: dict[int, Quotation] = {}
        in_place: set[int] = set()
        spent = 0
        for last, call in pairwise([CallSize(-1, 0), *calls]):
            room = self._limit - call.tokens - carried
            budget = min(self._budget, room)
            if call.turn != last.turn:
                quotation = quotations[call.turn] = quote(call.turn, budget, in_place)
                in_place |= quotation.passages
                spent += quotation.tokens
            else:
                # The turn's tool results need the room, and more of them may come.
                budget = min(window.least_quotation, room)
            if spent > room:
                quotation = quote(call.turn, budget, set())
                quotations, in_place = {call.turn: quotation}, set(quotation.passages)
                spent = quotation.tokens
        return quotations
