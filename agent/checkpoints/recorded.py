"""Reading the table of model calls. `middleware/recorder/table.py` describes it."""

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..middleware.recorder.table import DIGEST_BYTES, FORMAT, TABLE, call_name, select
from ..middleware.sql import Sql
from ..middleware.values import Message
from ..problems import Problem
from ..values import ModelCall
from .decode import UNDECODABLE, DataOnlySerializer, as_message

_MOST_MESSAGES = 1_000_000
"""The limit for one call. Parts that each name another twice could otherwise fill any memory."""
_IN_RANGE = f"SELECT content FROM {TABLE} WHERE thread = ? AND name >= ? AND name < ? ORDER BY name"
_OF_OTHER_FORMATS = (
    f"SELECT name, content, format FROM {TABLE}"
    f" WHERE thread = ? AND format <> {FORMAT} AND length(name) > {DIGEST_BYTES}"
)


class RecordedCalls:
    """A reader of the recorder's table. It caches the decoded parts of one thread at a time.

    Finding calls in another format takes a scan of the thread's rows. A workspace has no such
    calls, so `is_workspace` skips the scan.
    """

    def __init__(self, sql: Sql, *, is_workspace: bool = False) -> None:
        self._sql, self._is_workspace = sql, is_workspace
        self._thread: str | None = None
        self._format_1: list[tuple[str, str, bytes, bytes]] = []
        """The namespace, parent checkpoint, name and content of each call in format 1, sorted."""
        self.forget()

    def between(
        self, thread: str, namespace: str, first: str, end: str | None, serde: DataOnlySerializer
    ) -> list[ModelCall]:
        """Return the calls made from `first`, and from any later checkpoint before `end`."""
        if thread != self._thread:
            self._open(thread, serde)
        end = end or f"{first}\1"  # This sorts just after `first`.
        start = bisect_left(self._format_1, (namespace, first))
        stop = bisect_left(self._format_1, (namespace, end))
        contents = [content for *_, content in self._format_1[start:stop]]
        names = call_name(namespace, first), call_name(namespace, end)
        contents += (content for (content,) in self._sql(_IN_RANGE, (thread, *names)))
        calls = []
        for content in contents:
            with suppress(*UNDECODABLE):
                calls.append(self._call(thread, serde.loads_typed(("msgpack", content)), serde))
        return calls

    def forget(self) -> None:
        self._parts: dict[bytes, Any] = {}
        self._expanded: dict[bytes, tuple[Message, ...]] = {}

    def _open(self, thread: str, serde: DataOnlySerializer) -> None:
        rows = [] if self._is_workspace else self._sql(_OF_OTHER_FORMATS, (thread,))
        if newer := {version for *_, version in rows} - {1}:
            raise Problem(
                "A newer Threadglass wrote this database (format {version}). Upgrade to open it.",
                version=newer.pop(),
            )
        self.forget()
        self._thread, self._format_1 = thread, []
        for name, content, _ in rows:
            with suppress(*UNDECODABLE):
                for inner, parent in serde.loads_typed(("msgpack", content))["parents"].items():
                    self._format_1.append((str(inner), str(parent), bytes(name), content))
        self._format_1.sort()

    def _call(self, thread: str, record: dict[str, Any], serde: DataOnlySerializer) -> ModelCall:
        tools = record.get("tools")
        self._load(thread, [*record["sent"], *record["reply"], *(tools or ())], serde)
        if tools is not None:
            tools = tuple(tool for digest in tools for tool in self._parts[digest]["tools"])
        usage = record.get("usage")
        return ModelCall(
            purpose=record["purpose"],
            model=str(record["model"]),
            sent=self._messages(record["sent"]),
            reply=next(iter(self._messages(record["reply"])), None),
            tools=tools,
            usage=usage if isinstance(usage, dict) else None,
        )

    def _load(self, thread: str, digests: Iterable[bytes], serde: DataOnlySerializer) -> None:
        """Read those parts and all that are in them, with one query for each level of the tree."""
        while wanted := {d for d in digests if isinstance(d, bytes)} - self._parts.keys():
            digests = []
            for name, content in select(self._sql, "name, content", thread, wanted):
                part = serde.loads_typed(("msgpack", content))
                if isinstance(part, list):
                    digests += part
                elif "content" in part:
                    part = serde.shared_message(as_message(part))
                self._parts[name] = part

    def _messages(self, digests: list[bytes]) -> tuple[Message, ...]:
        """Return the messages that the digests name. A part is a message, or a list of parts."""
        messages: list[Message] = []
        for digest in digests:
            part = self._parts[digest]
            if isinstance(part, Message):
                messages.append(part)
                continue
            if digest not in self._expanded:
                self._expanded[digest] = self._messages(part)
            messages += self._expanded[digest]
            if len(messages) > _MOST_MESSAGES:
                raise ValueError("too many messages")
        return tuple(messages)
