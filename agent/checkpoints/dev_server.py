"""The threads of a running `langgraph dev`, read through its API. Its pickles are never loaded."""

from collections.abc import Iterator
from contextlib import suppress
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
_CAUSE_CHARS = 500

State = dict[str, Any]


class _Refusal(Exception):
    """The server answered with an error, or not as LangGraph's API does."""

    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        detail = response.reason_phrase if response.is_error else ""
        with suppress(*UNDECODABLE):
            detail = str(response.json()["detail"])
        self.cause = f"{self.status} {detail}".strip()[:_CAUSE_CHARS]


class DevServer(Backend):
    """Makes checkpoints again from the states and tasks that the API gives.

    A thread's head is the time of its last change, since a listing names no checkpoint.
    A thread that the server refuses, as when its graph was renamed, is one unreadable checkpoint.
    """

    def __init__(self, url: str) -> None:
        try:
            # A proxy from the environment would not reach this machine.
            self.client = httpx.Client(base_url=url, timeout=_TIMEOUT, trust_env=False)
        except httpx.InvalidURL as error:
            raise Problem("The URL is not valid: {cause}.", cause=error) from None
        self._heads: dict[str, str] | None = None
        self._thread = ""
        self._states: dict[str, dict[str, State] | None] = {}
        self._refusals: dict[str, Problem] = {}

    def heads(self) -> dict[str, str]:
        if self._heads is None:
            query = {"select": ["thread_id", "updated_at"], "sort_by": "thread_id"}
            try:
                threads = list(self._pages("/threads/search", query))
            except _Refusal as refusal:
                raise _no_listing(refusal) from None
            self._heads = {thread["thread_id"]: thread["updated_at"] for thread in threads}
        return self._heads

    def head(self, thread: str) -> str | None:
        return self.heads().get(thread)

    def parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        states = self._read_history(thread, namespace)
        if states is None:
            return {self.head(thread) or "": None}
        return {id_: _parent(state) for id_, state in states.items()}

    def subgraphs(self, thread: str) -> list[str]:
        found = [""]
        for namespace in found:  # The list grows, since a subgraph can have subgraphs.
            for state in self._history(thread, namespace).values():
                for task in state["tasks"]:
                    if task.get("checkpoint") and task["checkpoint"]["checkpoint_ns"] not in found:
                        found.append(task["checkpoint"]["checkpoint_ns"])
        return [namespace for namespace in found[1:] if self._history(thread, namespace)]

    def hides_subgraphs(self, thread: str) -> bool:
        """The API names a subgraph's run only in a stored task of a node that is known to have one.

        So it names no subagent that a tool calls, and no run at all under `durability="exit"`.
        """
        main = self._history(thread, "")
        listed = len(main) + sum(len(self._history(thread, run)) for run in self.subgraphs(thread))
        with suppress(_Refusal, *UNDECODABLE):
            storage = self._get(f"{_path(thread)}/storage")
            return bool(storage["checkpoints"]["count"] > listed)
        # This server does not count a thread's checkpoints, and any tool may have had a subagent.
        return any(_has_tool_result(state) for state in main.values())

    def refusals(self) -> list[Problem]:
        return list(self._refusals.values())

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
        writes = tuple(_writes(state))
        return StoredCheckpoint(
            _parent(state), state["metadata"], checkpoint, writes, state["starts_turn"]
        )

    def store_items(self) -> Iterator[StoreItem]:
        query = {"namespace_prefix": [], "refresh_ttl": False}
        try:
            for item in self._pages("/store/items/search", query, "items"):
                yield StoreItem(".".join(item["namespace"]), item["key"], item["value"])
        except _Refusal as refusal:
            self._note(
                Problem("The server refused to list its Store: {cause}", cause=refusal.cause)
            )

    def _note(self, problem: Problem) -> None:
        self._refusals[str(problem)] = problem

    def _history(self, thread: str, namespace: str) -> dict[str, State]:
        """Return the states by checkpoint, oldest first. A refused thread has none."""
        return self._read_history(thread, namespace) or {}

    def _read_history(self, thread: str, namespace: str) -> dict[str, State] | None:
        """Return the states, or `None` if the server refuses. One thread is cached at a time."""
        if thread != self._thread:
            self._thread, self._states = thread, {}
        if namespace not in self._states:
            try:
                self._states[namespace] = self._download(thread, namespace)
            except _Refusal as refusal:
                self._states[namespace] = None
                cause = refusal.cause
                self._note(Problem("The server refused a thread's steps: {cause}", cause=cause))
        return self._states[namespace]

    def _download(self, thread: str, namespace: str) -> dict[str, State]:
        query: dict[str, Any] = {"checkpoint": {"checkpoint_ns": namespace}}
        newest_first = []
        while page := self._post(f"{_path(thread)}/history", query):
            newest_first += page
            if len(page) < _PAGE:
                break
            query["before"] = {"configurable": page[-1]["checkpoint"]}
        states: dict[str, State] = {}
        for state in reversed(newest_first):
            parent = states.get(_parent(state) or "")
            state["seen"] = _seen_after(parent, state)
            state["starts_turn"] = self._starts_turn(thread, parent, state)
            states[state["checkpoint"]["checkpoint_id"]] = state
        return states

    def _starts_turn(self, thread: str, parent: State | None, state: State) -> bool:
        """Return whether an input came among the unstored steps just before this state."""
        if not _follows_gap(parent, state):
            return False
        if parent is None or not parent["tasks"]:
            return True
        # The graph had paused or failed. Only the run tells whether it resumed or had a new input.
        with suppress(_Refusal, *UNDECODABLE):
            run = self._get(f"{_path(thread)}/runs/{quote(state['metadata']['run_id'], safe='')}")
            return run["kwargs"]["input"] is not None
        return False

    def _pages(self, path: str, query: dict[str, Any], key: str | None = None) -> Iterator[Any]:
        for offset in count(0, _PAGE):
            page = self._post(path, query | {"offset": offset}, key)
            yield from page
            if len(page) < _PAGE:
                return

    def _post(self, path: str, query: dict[str, Any], key: str | None = None) -> list[Any]:
        response = self._request("POST", path, query | {"limit": _PAGE})
        with suppress(*UNDECODABLE):
            page = response.json()[key] if key else response.json()
            if isinstance(page, list):
                return page
        raise _Refusal(response)

    def _get(self, path: str) -> Any:
        return self._request("GET", path).json()

    def _request(self, method: str, path: str, body: Any = None) -> httpx.Response:
        try:
            response = self.client.request(method, path, json=body)
        except httpx.RequestError:
            raise Problem("No server answers at that URL. Is `langgraph dev` running?") from None
        if not response.is_success:
            raise _Refusal(response)
        return response


def _no_listing(refusal: _Refusal) -> Problem:
    if refusal.status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        return Problem(
            "The server refused to list its threads: {cause}. Threadglass sends no token, so start"
            " the server without `auth` in langgraph.json.",
            cause=refusal.cause.removesuffix("."),
        )
    if httpx.codes.is_server_error(refusal.status):
        return Problem("The server refused to list its threads: {cause}", cause=refusal.cause)
    return Problem(
        "The server did not answer {path} as LangGraph's API does (status {status}). Give the"
        " address that `langgraph dev` prints after “API”.",
        path="/threads/search",
        status=refusal.status,
    )


def _path(thread: str) -> str:
    return f"/threads/{quote(thread, safe='')}"


def _parent(state: State) -> str | None:
    return (state.get("parent_checkpoint") or {}).get("checkpoint_id")


def _number(state: State) -> int:
    """LangGraph counts a thread's steps from -1, also those that it does not store."""
    return int(state["metadata"].get("step", 0))


def _follows_gap(parent: State | None, state: State) -> bool:
    """Return whether nodes ran before this state unstored, as under `durability="exit"`."""
    previous = _number(parent) if parent else -2
    return state["metadata"].get("source") == "loop" and _number(state) > previous + 1


def _version(state: State) -> str:
    return f"{_number(state) + 2:032}.0"


def _trigger(node: str) -> str:
    return node if node == INPUT_NODE else f"branch:to:{node}"


def _seen_after(parent: State | None, state: State) -> dict[str, Any]:
    """Return a `versions_seen` in which the nodes that led to this state have a new version.

    After a gap it is empty, since the API does not tell which nodes ran.
    """
    if parent is None or _follows_gap(parent, state):
        return {}
    seen = dict(parent["seen"])
    if state["metadata"].get("source") == "loop":
        for task in parent["tasks"]:
            seen[task["name"]] = {_trigger(task["name"]): _version(parent)}
    return seen


def _has_tool_result(state: State) -> bool:
    fields = state["values"].values() if isinstance(state["values"], dict) else ()
    items = (item for value in fields if isinstance(value, list) for item in value)
    return any(isinstance(item, dict) and "tool_call_id" in item for item in items)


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
