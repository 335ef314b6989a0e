"""The threads of a running `langgraph dev`, read through its API. Its pickles are never loaded."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx

from ..problems import Problem
from ..values import INPUT_NODE
from .backends import Address, Backend, StoredCheckpoint, StoreItem
from .decode import UNDECODABLE, DataOnlySerializer, as_message, is_message

_PAGE = 200
_TIMEOUT = httpx.Timeout(60, connect=5)

State = dict[str, Any]


class DevServer(Backend):
    """Makes checkpoints again from the states and tasks that the API gives.

    A thread's head is the time of its last change, since a listing names no checkpoint.
    """

    def __init__(self, url: str) -> None:
        try:
            # A proxy from the environment would not reach this machine.
            self.client = httpx.Client(base_url=url, timeout=_TIMEOUT, trust_env=False)
        except httpx.InvalidURL as error:
            raise Problem("The URL is not valid: {cause}.", cause=error) from None
        self._heads: dict[str, str] | None = None
        self._thread = ""
        self._states: dict[str, dict[str, State]] = {}

    def heads(self) -> dict[str, str]:
        if self._heads is None:
            query = {"select": ["thread_id", "updated_at"], "sort_by": "thread_id"}
            threads = self._pages("/threads/search", query)
            self._heads = {thread["thread_id"]: thread["updated_at"] for thread in threads}
        return self._heads

    def head(self, thread: str) -> str | None:
        return self.heads().get(thread)

    def parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        return {id_: _parent(state) for id_, state in self._history(thread, namespace).items()}

    def subgraphs(self, thread: str) -> list[str]:
        found = [""]
        for namespace in found:  # The list grows, since a subgraph can have subgraphs.
            for state in self._history(thread, namespace).values():
                for task in state["tasks"]:
                    if task.get("checkpoint") and task["checkpoint"]["checkpoint_ns"] not in found:
                        found.append(task["checkpoint"]["checkpoint_ns"])
        return [namespace for namespace in found[1:] if self._history(thread, namespace)]

    def task_nodes(self, address: Address) -> dict[str, str]:
        state = self._history(address.thread_id, address.checkpoint_ns).get(address.checkpoint_id)
        return {task["id"]: task["name"] for task in state["tasks"]} if state else {}

    def fetch(self, address: Address, serde: DataOnlySerializer) -> StoredCheckpoint:  # noqa: ARG002
        return self.as_json(address).with_values(_with_messages)

    def as_json(self, address: Address) -> StoredCheckpoint:
        """Return a checkpoint whose values are still the API's JSON."""
        thread, namespace, wanted = address
        states = self._history(thread, namespace)
        if wanted == self.head(thread):
            wanted = max(states, default="")
        state = states.get(wanted)
        if state is None:
            return StoredCheckpoint()
        values = state["values"] if isinstance(state["values"], dict) else {}
        due = [task["name"] for task in state["tasks"]]
        channels = values | {_trigger(node): None for node in due}
        checkpoint = {
            "v": 4,
            "id": state["checkpoint"]["checkpoint_id"],
            "ts": state["created_at"],
            "channel_values": channels,
            "channel_versions": dict.fromkeys(channels, _version(state)),
            "versions_seen": state["seen"],
        }
        return StoredCheckpoint(
            _parent(state), state["metadata"], checkpoint, tuple(_writes(state))
        )

    def store_items(self) -> Iterator[StoreItem]:
        query = {"namespace_prefix": [], "refresh_ttl": False}
        for item in self._pages("/store/items/search", query, "items"):
            yield StoreItem(".".join(item["namespace"]), item["key"], item["value"])

    def _history(self, thread: str, namespace: str) -> dict[str, State]:
        """Return the states by checkpoint, oldest first. One thread is cached at a time."""
        if thread != self._thread:
            self._thread, self._states = thread, {}
        if namespace not in self._states:
            query: dict[str, Any] = {"checkpoint": {"checkpoint_ns": namespace}}
            path = f"/threads/{quote(thread, safe='')}/history"
            newest_first = []
            while page := self._post(path, query):
                newest_first += page
                if len(page) < _PAGE:
                    break
                query["before"] = {"configurable": page[-1]["checkpoint"]}
            states = self._states[namespace] = {}
            for state in reversed(newest_first):
                state["seen"] = _seen_after(states.get(_parent(state) or ""), state)
                states[state["checkpoint"]["checkpoint_id"]] = state
        return self._states[namespace]

    def _pages(self, path: str, query: dict[str, Any], key: str | None = None) -> Iterator[Any]:
        for offset in count(0, _PAGE):
            page = self._post(path, query | {"offset": offset}, key)
            yield from page
            if len(page) < _PAGE:
                return

    def _post(self, path: str, query: dict[str, Any], key: str | None = None) -> list[Any]:
        try:
            response = self.client.post(path, json=query | {"limit": _PAGE})
            answer = response.raise_for_status().json()
            page = answer[key] if key else answer
            if isinstance(page, list):
                return page
        except httpx.TransportError:
            raise Problem("No server answers at that URL. Is `langgraph dev` running?") from None
        except (httpx.HTTPError, *UNDECODABLE):
            pass
        raise Problem(
            "The server did not answer {path} as LangGraph's API does (status {status}). Give the"
            " address that `langgraph dev` prints after “API”.",
            path=path,
            status=response.status_code,
        )


def _parent(state: State) -> str | None:
    return (state.get("parent_checkpoint") or {}).get("checkpoint_id")


def _version(state: State) -> str:
    return f"{state['metadata'].get('step', 0) + 2:032}.0"


def _trigger(node: str) -> str:
    return node if node == INPUT_NODE else f"branch:to:{node}"


def _seen_after(parent: State | None, state: State) -> dict[str, Any]:
    """Return a `versions_seen` in which the nodes that led to this state have a new version."""
    if parent is None:
        return {}
    seen = dict(parent["seen"])
    if state["metadata"].get("source") == "loop":
        for task in parent["tasks"]:
            seen[task["name"]] = {_trigger(task["name"]): _version(parent)}
    return seen


def _writes(state: State) -> Iterator[tuple[str, str, Any]]:
    for task in state["tasks"]:
        result = task.get("result")
        if isinstance(result, dict):
            for name, value in result.items():
                yield task["id"], name, value
        if task.get("error"):
            yield task["id"], "__error__", task["error"]
        if task.get("interrupts") and result is None:
            asked = [{"id": each.get("id"), "value": each["value"]} for each in task["interrupts"]]
            yield task["id"], "__interrupt__", asked


def _with_messages(value: Any) -> Any:
    """Return the value with a `Message` in place of each message's JSON."""
    if isinstance(value, list):
        return [as_message(item) if is_message(item) else item for item in value]
    return as_message(value) if is_message(value) else value
