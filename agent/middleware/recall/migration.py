"""Moving a thread's `recall_archive` (version 1) back into its messages, at its next model call.

That field holds the last page of what a trimmer had removed, and names the checkpoint that holds
the page before it. It also holds what was deleted on purpose, which must stay deleted: the
thread's checkpoints show which step removed each message. This is the only code of `recall`'s
that reads checkpoints or writes state, and it runs once for such a thread.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any, NamedTuple, NotRequired, cast

from langchain.agents.middleware import AgentState, ModelRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from ..values import ARCHIVE_FIELD, CHECKPOINTER_KEY

_HOOK = re.compile(r".+\.(before|after)_(model|agent)")
_TRIMMER = re.compile(r"(Trim|NaiveTrim|Summarization|PinFacts)Middleware\d*\.before_model")


class StateWithArchive(AgentState[Any]):
    recall_archive: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]


class _Row(NamedTuple):
    id: str
    role: str
    name: str
    text: str


class _Checkpoint(NamedTuple):
    parent: str | None
    seen: Mapping[str, Any]
    """The versions seen, by node. The nodes that differ from the parent's made this checkpoint."""
    ids: list[str | None] | None
    page: dict[str, Any] | None


class _Removal(NamedTuple):
    nodes: list[str]
    ids: set[str | None]
    took_oldest: bool
    is_clearing: bool


class Migration:
    """Call `read` or `aread`, then send `request()` to the model, and then call `save`."""

    def __init__(self, request: ModelRequest[Any]) -> None:
        self._request = request
        self._archive = cast(dict[str, Any], request.state.get(ARCHIVE_FIELD))
        if self._archive["version"] != 1:
            raise ValueError("A newer Threadglass wrote this thread's recall archive. Upgrade it.")
        self._config = get_config()["configurable"]
        if any(map(_TRIMMER.fullmatch, self._hooks())):
            raise ValueError(
                "This thread has a recall archive, which the trimmer or summarizer before"
                " RecallMiddleware would now remove for good. Take that middleware out."
            )
        self._checkpoints: dict[str, _Checkpoint] = {}
        self._restored: list[AnyMessage] = []

    def read(self) -> None:
        if saver := self._config.get(CHECKPOINTER_KEY):
            for found in saver.list(self._address()):
                self._note(found)

    async def aread(self) -> None:
        if saver := self._config.get(CHECKPOINTER_KEY):
            async for found in saver.alist(self._address()):
                self._note(found)

    def request(self) -> ModelRequest[Any]:
        """Add the restored messages to the request, unless a redactor may not have seen them."""
        request, stored = self._request, self._request.state["messages"]
        rows = self._rows()
        deleted = self._deleted(rows)
        self._restored = _merged([r for r in rows if r.id not in deleted], stored)
        state: Any = {**request.state, ARCHIVE_FIELD: None}
        is_edited = list(map(id, request.messages)) != list(map(id, stored))
        if is_edited or self._has_new_hook():
            return request.override(state=state)
        return request.override(state=state, messages=self._restored)

    def save(self) -> None:
        # A returned update would be applied after the model's reply, and so would undo it.
        messages = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *self._restored]
        self._config["__pregel_send"]([("messages", messages), (ARCHIVE_FIELD, None)])

    def _address(self) -> RunnableConfig:
        # The last part names the node that is running.
        namespace = self._config["checkpoint_ns"].rpartition("|")[0]
        return {
            "configurable": {"thread_id": self._config["thread_id"], "checkpoint_ns": namespace}
        }

    def _note(self, found: CheckpointTuple) -> None:
        values = found.checkpoint["channel_values"]
        stored, page = values.get("messages"), values.get(ARCHIVE_FIELD)
        ids = None
        if isinstance(stored, list):
            ids = [m.id for m in stored if getattr(m, "type", "system") != "system"]
        self._checkpoints[found.checkpoint["id"]] = _Checkpoint(
            found.parent_config["configurable"]["checkpoint_id"] if found.parent_config else None,
            found.checkpoint["versions_seen"],
            ids,
            page if page and page["id"] == self._archive["id"] else None,
        )

    def _rows(self) -> list[_Row]:
        """Return the archived messages, oldest first. A pruned page ends the archive."""
        pages = [self._archive]
        unread = dict(self._checkpoints)
        earlier = unread.pop(self._archive["earlier"], None)
        while earlier and earlier.page:
            pages.append(earlier.page)
            earlier = unread.pop(earlier.page["earlier"], None)
        # A message that was edited is on several pages, and its last wording wins.
        rows = {row[0]: _Row(*row) for page in reversed(pages) for row in page["messages"]}
        return [row for row in rows.values() if row.text]

    def _deleted(self, rows: Sequence[_Row]) -> set[str | None]:
        """Return the ids of the messages that anything but the trimmer removed."""
        removals = list(self._removals())
        trimmers = {
            node for c in self._checkpoints.values() for node in c.seen if _TRIMMER.fullmatch(node)
        }
        if not trimmers:
            # The user's own trimmer is the hook that most often removed just the oldest messages.
            nodes = (node for removal in removals if removal.took_oldest for node in removal.nodes)
            trimmers = {node for node, _ in Counter(filter(_HOOK.fullmatch, nodes)).most_common(1)}
        places = {row.id: at for at, row in enumerate(rows)}
        deleted: set[str | None] = set()
        for removal in removals:
            if trimmers.isdisjoint(removal.nodes):
                deleted.update(removal.ids)
                if removal.is_clearing:
                    # A chat that was cleared takes all that came before with it.
                    end = max(places.get(id_ or "", 0) for id_ in removal.ids)
                    deleted.update(row.id for row in rows[:end])
        return deleted

    def _removals(self) -> Iterator[_Removal]:
        for child in self._checkpoints.values():
            parent = self._checkpoints.get(child.parent or "")
            if not parent or parent.ids is None or child.ids is None:
                continue
            if ids := set(parent.ids) - set(child.ids):
                nodes = [node for node, seen in child.seen.items() if seen != parent.seen.get(node)]
                took_oldest = ids == set(parent.ids[: len(ids)])
                # A hook that clears a chat may leave the message that asked for it.
                is_clearing = took_oldest and len(ids) >= len(parent.ids) - 1
                yield _Removal(nodes, ids, took_oldest, is_clearing)

    def _hooks(self) -> list[str]:
        """Return the nodes of this graph that run before the model."""
        channels = self._config["__pregel_read"].args[1]
        return [name.removeprefix("branch:to:") for name in channels if ".before_" in name]

    def _has_new_hook(self) -> bool:
        """Return whether a hook has been added before the model since the archive was begun."""
        checkpoints = (self._checkpoints[key] for key in sorted(self._checkpoints))
        first = next((c.seen for c in checkpoints if c.page and c.page["messages"]), {})
        return any(node not in first for node in self._hooks())


def _merged(rows: Sequence[_Row], stored: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return the stored messages, with the rows that they lack in their old places."""
    places = {row.id: at for at, row in enumerate(rows)}
    merged: list[AnyMessage] = []
    done = 0
    for message in stored:
        if message.type != "system" and "lc_source" not in message.additional_kwargs:
            place = places.get(message.id or "", len(rows))
            merged += _as_messages(rows[done:place])
            done = max(done, place + 1)
        merged.append(message)
    return merged


def _as_messages(rows: Sequence[_Row]) -> list[AnyMessage]:
    messages: list[AnyMessage] = []
    for are_results, run in groupby(rows, lambda row: row.role == "tool"):
        if are_results:
            reply = messages.pop() if messages and messages[-1].type == "ai" else AIMessage("")
            messages += _tool_round(reply, list(run))
        else:
            for row in run:
                kind = AIMessage if row.role == "assistant" else HumanMessage
                messages.append(kind(row.text, id=row.id, name=row.name or None))
    return messages


def _tool_round(reply: AnyMessage, results: Sequence[_Row]) -> Iterator[AnyMessage]:
    """Rebuild a reply's calls from its archived lines, `name(arguments)`, and add the results."""
    lines, calls = reply.text.split("\n"), []
    for at, result in enumerate(results):
        arguments = {}
        if line := next((line for line in lines if line.startswith(f"{result.name}({{")), None):
            with suppress(ValueError):
                arguments = json.loads(line[len(result.name) + 1 : -1])
                lines.remove(line)
        call_id = re.sub(r"\W", "", f"call_{at}{result.id}")[:40]
        calls.append({"name": result.name or "tool", "args": arguments, "id": call_id})
    yield AIMessage("\n".join(lines), id=reply.id, name=reply.name, tool_calls=calls)
    for call, result in zip(calls, results, strict=True):
        yield ToolMessage(result.text, id=result.id, name=call["name"], tool_call_id=call["id"])
