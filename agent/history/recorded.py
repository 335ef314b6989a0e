"""Reading the calls that a `CallRecorder` stored for somebody's own program."""

from bisect import bisect_left
from contextlib import suppress

from ..middleware.values import Message
from ..problems import Problem
from ..values import ModelCall
from .decode import UNDECODABLE, DataOnlySerializer, as_message
from .sql import Sql

FORMAT = 1
TABLE = "threadglass_recorder"
"""A row is a call, a message, or a list of the names of messages and of other such lists."""
_DIGEST_BYTES = 8
"""A call's name is longer."""
_MOST_MESSAGES = 1_000_000
"""In one call. Parts that name each other twice could otherwise fill any memory."""


class RecordedCalls:
    """It holds one thread's records at a time."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._thread: str | None = None
        self._rows: dict[bytes, bytes] = {}
        self._places: list[tuple[str, str, bytes]] = []
        """Each call's namespace, parent checkpoint and name, in that order."""
        self._expanded: dict[bytes, tuple[Message, ...]] = {}

    def between(
        self, thread: str, namespace: str, first: str, end: str, serde: DataOnlySerializer
    ) -> list[ModelCall]:
        """The calls of the steps that started from `first`, or from a later checkpoint < `end`."""
        if thread != self._thread:
            self._load(thread, serde)
        start, stop = (bisect_left(self._places, (namespace, limit)) for limit in (first, end))
        calls = []
        for *_, name in self._places[start:stop]:
            with suppress(*UNDECODABLE):
                record = serde.loads_typed(("msgpack", self._rows[name]))
                sent, reply = (self._messages(record[part], serde) for part in ("sent", "reply"))
                model, answer = str(record["model"]), next(iter(reply), None)
                calls.append(ModelCall(record["purpose"], model, sent, answer))
        return calls

    def forget(self) -> None:
        """After the keeper has been cleared, which counts what is held here."""
        self._expanded = {}

    def _load(self, thread: str, serde: DataOnlySerializer) -> None:
        rows = self._sql(f"SELECT name, content, format FROM {TABLE} WHERE thread = ?", (thread,))
        if newer := {version for *_, version in rows} - {FORMAT}:
            raise Problem(
                "A newer Threadglass wrote this database (format {version}). Upgrade to open it.",
                version=newer.pop(),
            )
        self._rows = {name: content for name, content, _ in rows if isinstance(name, bytes)}
        self._thread, self._expanded, self._places = thread, {}, []
        for name in (name for name in self._rows if len(name) > _DIGEST_BYTES):
            with suppress(*UNDECODABLE):
                parents = serde.loads_typed(("msgpack", self._rows[name]))["parents"].items()
                self._places += ((str(inner), str(parent), name) for inner, parent in parents)
        self._places.sort()

    def _messages(self, digests: list[bytes], serde: DataOnlySerializer) -> tuple[Message, ...]:
        messages: list[Message] = []
        for digest in digests:
            if digest not in self._expanded:
                part = serde.loads_typed(("msgpack", self._rows[digest]))
                self._expanded[digest] = (
                    (serde.keeper.message(as_message(part)),)
                    if isinstance(part, dict)
                    else self._messages(part, serde)
                )
                serde.keeper.count(8 * len(self._expanded[digest]))
            messages += self._expanded[digest]
            if len(messages) > _MOST_MESSAGES:
                raise ValueError("too many messages")
        return tuple(messages)
