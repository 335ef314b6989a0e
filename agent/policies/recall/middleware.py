"""Middleware that quotes, for one call, the removed messages that bear on the current turn."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from ...middleware.thinking import bound_response, without_stale
from ...problems import Problem, Sentence
from ...values import ARCHIVE_FIELD, CHECKPOINTER_KEY
from ..rule import Call, Count, Option, Rule
from .archive import VERSION, Archive, OpenArchive, empty_archive
from .index import Said
from .noting import at_call, at_turn_start, whole_in
from .quoting import quotation


class Recall(Rule):
    kind = "recall"
    description = Sentence(
        "Goes after a trimmer or a summarizer. It keeps what they remove, and quotes for each"
        " call what bears on the turn. No model call."
    )
    position = 6
    sweep = ("budget",)

    budget: Annotated[Count, Option(Sentence("Budget"))] = 1500

    def constructor(self) -> Call:
        return Call(RecallMiddleware, **self.options)


def _newest(_: Archive, written: Archive) -> Archive:
    return written


class RecallState(AgentState[Any]):
    # With a reducer, so that two of these middlewares in one chain can both write it.
    recall_archive: NotRequired[Annotated[Archive, PrivateStateAttr, _newest]]


class RecallMiddleware(AgentMiddleware[RecallState, Any]):
    """Bring back what earlier middleware removed, when the current turn needs it.

    It retains every message in the thread's checkpoints, and adds at most `budget` tokens to a
    request. The stored history does not change.
    """

    state_schema = RecallState

    def __init__(self, *, budget: int = 1500) -> None:
        if budget < 1:
            raise ValueError("budget must be at least 1")
        self.budget = budget

    def before_agent(self, state: RecallState, runtime: Runtime[Any]) -> dict[str, Any]:  # noqa: ARG002
        step = get_config()["metadata"]["langgraph_step"]
        return {ARCHIVE_FIELD: at_turn_start(_archive_in(state), state["messages"], step)}

    async def abefore_agent(self, state: RecallState, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        archive, saver = _opened(request)
        reading, found = archive.read(), None
        with suppress(StopIteration):
            while saver:
                found = saver.get_tuple(_address(reading.send(found)))
        sent = self._with_quotation(request, archive)
        return _response(handler(sent), sent, archive)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        archive, saver = _opened(request)
        reading, found = archive.read(), None
        with suppress(StopIteration):
            while saver:
                found = await saver.aget_tuple(_address(reading.send(found)))
        sent = await asyncio.to_thread(self._with_quotation, request, archive)
        return _response(await handler(sent), sent, archive)

    def _with_quotation(
        self, request: ModelRequest[Any], archive: OpenArchive
    ) -> ModelRequest[Any]:
        step, sent = get_config()["metadata"]["langgraph_step"], request.messages
        archive.add(*at_call(archive.stored, request.state["messages"], sent, step))
        said, whole = archive.messages(), whole_in(sent)
        # Only what precedes the turn is searched, so that all its calls get the same quotation.
        start = next((at for at in reversed(range(len(said))) if said[at].role == "user"), 0)
        earlier = said[:start]
        if all(message.id in whole for message in earlier):
            return request
        place = _place_of(said[start].id, sent)
        # A note of `pin`'s holds users' sentences word for word.
        noted = " ".join(m.text for m in sent[:place] if "lc_source" in m.additional_kwargs)

        def is_sent(source: Said, passage: str) -> bool:
            return source.id in whole or (len(passage) > 20 and passage in noted)

        with archive.index(earlier) as index:
            text = quotation(index, said[start].text, is_sent, self.budget)
        quoted = [HumanMessage(text, additional_kwargs={"lc_source": "recall"})] if text else []
        edited = request.override(messages=[*sent[:place], *quoted, *sent[place:]])
        return without_stale(edited, trusted=place)


def _place_of(question: str, sent: Sequence[AnyMessage]) -> int:
    """Just before it, or before the first reply if a summary has replaced it."""
    replies = (at for at, message in enumerate(sent) if isinstance(message, AIMessage))
    own = (at for at in reversed(range(len(sent))) if sent[at].id == question)
    return next(own, next(replies, len(sent)))


def _archive_in(state: Any) -> Archive:
    archive: Archive = state.get(ARCHIVE_FIELD) or empty_archive()
    if archive["version"] > VERSION:
        raise Problem("A newer Threadglass wrote this thread's recall archive. Upgrade it.")
    return archive


def _opened(request: ModelRequest[Any]) -> tuple[OpenArchive, Any]:
    configurable = get_config()["configurable"]
    archive = OpenArchive(str(configurable.get("thread_id")), _archive_in(request.state))
    return archive, configurable.get(CHECKPOINTER_KEY)


def _address(checkpoint: str | None) -> RunnableConfig:
    configurable = get_config()["configurable"]
    # The last part names the node that is running.
    namespace = configurable["checkpoint_ns"].rpartition("|")[0]
    address = {"thread_id": configurable["thread_id"], "checkpoint_ns": namespace}
    return {"configurable": address | ({"checkpoint_id": checkpoint} if checkpoint else {})}


def _response(
    response: ModelResponse[Any], sent: ModelRequest[Any], archive: OpenArchive
) -> ExtendedModelResponse[Any]:
    update: Command[Any] = Command(update={ARCHIVE_FIELD: archive.stored})
    return ExtendedModelResponse(bound_response(response, sent), update)
