"""Steps that are built from a running graph's stream, for a run that stores no checkpoints."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage

from ...middleware.messages import to_message
from ...middleware.recorder.table import RecordedCall, RecordedWrite
from ...middleware.values import Message
from ...values import INPUT_NODE, ModelCall, Step, StoreWrite, Write


class StepBuilder:
    """Takes a graph's `values` and `tasks` streams, and before each turn its `input` messages.

    The checkpoint reader cannot serve here. A checkpoint for each step would serialize the whole
    history each time, while these steps share their messages.
    """

    def __init__(
        self, thread: str, on_step: Callable[[Step], None], earlier: tuple[Message, ...] = ()
    ) -> None:
        self._on_step = on_step
        self._last = Step(thread, "", None, 0, (), (), earlier)
        self._count = 0
        self._state: dict[str, Any] = {}
        self._tasks: list[dict[str, Any]] = []
        self._calls: list[ModelCall] = []
        self._store_writes: list[StoreWrite] = []
        # For each stored message, by its `id()`: the message, its content and its parsed form.
        self._parsed: dict[int, tuple[BaseMessage, object, Message]] = {}

    def add_call(self, call: RecordedCall) -> None:
        reply = to_message(call.reply) if call.reply else None
        sent = tuple(map(self._message, call.sent))
        self._calls.append(ModelCall(call.purpose, call.model, sent, reply))

    def add_store_write(self, write: RecordedWrite) -> None:
        place = (self._last.thread, write.node, write.namespace, write.key)
        self._store_writes.append(StoreWrite(write.order.hex(), *place, write.before, write.after))

    def add_probe(self, _: int, sent: list[Message]) -> None:
        """Add a step for the probe's call. The graph reports none, as the call gets no reply."""
        self.close_step()
        self._tasks = [{"name": "model", "result": {}}]
        self._calls = [ModelCall("reply", "", tuple(sent), Message("", "assistant", ""))]

    def add_event(self, mode: str, event: Any) -> None:
        if mode == "values":
            self._state = event
        elif mode == "tasks" and "result" in event:
            if event["error"] is None:
                self._tasks.append(event)
        else:
            # A node or a turn starts, so the nodes before it have finished their step.
            self.close_step()
            if mode == "input":
                self._tasks = [{"name": INPUT_NODE, "result": {"messages": event}}]

    def close_step(self) -> None:
        if not self._tasks:
            return
        stored = self._state.get("messages", ())
        after = tuple(map(self._message, stored))
        self._parsed = {
            id(message): (message, message.content, parsed)
            for message, parsed in zip(stored, after, strict=True)
        }
        nodes = tuple(dict.fromkeys(task["name"] for task in self._tasks))
        last = self._last
        self._count += 1
        self._last = Step(
            thread=last.thread,
            checkpoint=str(self._count),
            parent=last.checkpoint or None,
            turn=last.turn + 1 if INPUT_NODE in nodes else last.turn,
            nodes=nodes,
            before=last.after,
            after=after,
            fields_before=last.fields_after,
            fields_after={name: v for name, v in self._state.items() if name != "messages"},
            returned=tuple(
                Write(task["name"], name, self._written(value))
                for task in self._tasks
                for name, value in task["result"].items()
            ),
            calls=tuple(self._calls),
            store_writes=tuple(self._store_writes),
        )
        self._tasks, self._calls, self._store_writes = [], [], []
        self._on_step(self._last)

    def _written(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._written, value))
        return self._message(value) if isinstance(value, BaseMessage) else value

    def _message(self, message: BaseMessage) -> Message:
        """Parse a message. An unchanged message gives the same object, which the steps share."""
        if id(message) in self._parsed:
            _, content, parsed = self._parsed[id(message)]
            if content is message.content:
                return parsed
        return to_message(message)
