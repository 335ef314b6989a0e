"""Find the conversations in JSON records: lists of messages, logs, requests and their wrappers."""

from collections.abc import Callable
from typing import Any

from ...analysis.probes import checked_probe
from ...middleware.messages import compact_json
from ...problems import Problem
from .builder import TranscriptBuilder
from .definitions import TOOL_KEYS, take_definitions
from .exports import exported_messages
from .json_messages import MessageReader
from .names import (
    CONVERSATION_KEYS,
    RecordFields,
    fold,
    is_message,
    is_program_log,
    spellings,
    unknown_shape,
)
from .notes import Notes, excerpt
from .payloads import parsed
from .telegram import read_telegram
from .trace_formats import spans_in

_NAME_KEYS = spellings("custom_id id name title")
_WRAPPER_KEYS = spellings("body request params values channel_values data conversation chat")
_SYSTEM_KEYS = spellings("system instructions system_prompt system_instruction")
_LIST_KEYS = spellings(
    "messages conversations conversation dialog dialogue chat chat_history chat_messages history "
    "turns contents input items data threads"
)
_REQUEST_KEYS = (
    *_NAME_KEYS,
    *CONVERSATION_KEYS,
    *_SYSTEM_KEYS,
    *TOOL_KEYS,
    "input",
    "output",
    "model",
    "probes",
)


class RecordReader:
    """Reads the values of one file or list: whole conversations, or the lines of a log.

    `name` is for a conversation that does not name itself.
    """

    def __init__(self, builder: TranscriptBuilder, name: str = "") -> None:
        self._builder = builder
        self._notes = builder.notes
        self._name = name
        self._logs: dict[str, MessageReader] = {}
        """The conversations that single messages have gone to, by name."""
        self._prompt_positions: dict[tuple[str, str], int] = {}
        self._has_spans = False
        self._has_program_log = False
        self._first_unknown: tuple[int, Problem] | None = None
        """The line and the refusal of the first object that held no message."""

    def read(self, value: Any) -> None:
        if is_message(value):
            self._read_log_line(value)
        elif not self._logs and (spans := spans_in(value)):
            self._builder.add_spans(spans)
            self._has_spans = True
        elif value == []:
            self._builder.start()
        elif isinstance(value, list):
            _read_list(value, self._builder)
        elif not isinstance(value, dict):
            raise Problem(
                "A conversation or a message was expected, but this is “{text}”.",
                text=excerpt(compact_json(value)),
            )
        elif "content" in value and "type" not in value:
            self._read_log_line(value)  # It is refused there, for its lack of a role.
        elif self._logs and "messages" not in value:
            self._leave_out(value)  # In a log, `input` and `output` are not a conversation.
        elif not _read_object(value, self._builder, self._name):
            self._leave_out(value)

    def close(self) -> None:
        """Refuse an object that held no message, unless it was one of a log's other lines."""
        is_chat_log = bool(self._logs)
        if self._has_program_log:
            messages = (message for log in self._logs.values() for message in log.draft.messages)
            is_chat_log = any(message.parts[0].role == "user" for message in messages)
        if self._first_unknown and not is_chat_log and not self._has_spans:
            self._notes.line, refusal = self._first_unknown
            raise refusal

    def _leave_out(self, value: dict[str, Any]) -> None:
        names = excerpt(", ".join(value)) or "—"
        self._notes.left_out(value.get("type") or names)
        self._has_program_log |= is_program_log(RecordFields(value))
        if self._first_unknown is None:
            self._first_unknown = (self._notes.line, unknown_shape(value))

    def _read_log_line(self, value: Any) -> None:
        """Add one message to the conversation that it names, or else to the last one named."""
        fields = RecordFields(value)
        self._name = fields.take_label(*CONVERSATION_KEYS) or self._name
        name = self._name
        if fields.peek("issidechain") is True:  # A subagent has a history of its own.
            subagent = fields.take_label("agentid") or "subagent"
            name = f"{name} {subagent}".strip()
        if name not in self._logs:
            self._logs[name] = MessageReader(self._builder, name)
        reader = self._logs[name]
        messages = reader.draft.messages
        position = len(messages)
        if isinstance(value, dict):
            reader.read_fields(fields)
        else:
            reader.read(value)
        parent = fields.peek("parentuuid")
        if parent and [message.parts[0].role for message in messages[position:]] == ["user"]:
            # An earlier prompt of the same parent was undone, with all that followed it.
            earlier = self._prompt_positions.setdefault((reader.draft.name, str(parent)), position)
            for message in messages[earlier:position]:
                self._notes.discarded(message.line)
            del messages[earlier:position]


def _read_list(values: list[Any], builder: TranscriptBuilder, name: str = "") -> None:
    reader = RecordReader(builder, name)
    _read_each(values, reader.read)
    reader.close()


def _read_each(items: list[Any], read: Callable[[Any], None]) -> None:
    """Read the items of a list. They have no lines, so a fault gives a number, as 3 or 3.5."""
    for number, item in enumerate(items, 1):
        try:
            read(item)
        except Problem as problem:
            if "item" not in problem.values:
                raise Problem("Item {item}: {cause}", item=number, cause=problem) from None
            problem.values["item"] = excerpt(f"{number}.{problem.values['item']}")
            raise


def _read_object(source: dict[str, Any], builder: TranscriptBuilder, name: str) -> bool:
    """Read the conversations in an object. Return False if it holds none."""
    if read_telegram(source, builder):
        return True
    notes = builder.notes
    # The list of messages may lie within wrappers, such as `body`.
    layers = [RecordFields(source)]
    while not _list_key(layers[-1]) and (wrapped := layers[-1].take_object(*_WRAPPER_KEYS)):
        layers.append(wrapped)
    outer, inner = layers[0], layers[-1]

    key = _list_key(inner)
    exported = exported_messages(inner, notes)
    if exported is not None:
        _read_conversation(exported, inner.take_label("title", "name"), outer, inner, builder)
    else:
        own_name = outer.take_label(*CONVERSATION_KEYS, *_NAME_KEYS)
        items: list[Any] = []
        if key:
            items = inner.take(key) or []
            if key == "data" and not items:
                return True  # An API's last page may be empty.
            if items and key != "messages" and not _holds_chat(items):
                return False
        elif inner.has("input"):
            if not _is_responses_request(inner):
                return False
            items = [["user", inner.take_label("input")]]
        replies = [reply for layer in layers for reply in _take_replies(layer, notes, bool(items))]
        if not key and not items and not _holds_chat(replies):
            return _read_named_conversations(source, builder)
        if key != "messages" and _are_conversations(items):
            _read_list(items, builder)
        else:
            _read_conversation(items + replies, own_name or name, outer, inner, builder)
    for layer in layers:
        layer.report_rest(notes)
    return True


def _is_responses_request(fields: RecordFields) -> bool:
    """Tell a request whose `input` is one text from any other record that has an `input`."""
    if not isinstance(fields.peek("input"), str):
        return False
    output = fields.peek("output")
    if isinstance(output, list):
        return any(map(is_message, output))
    if not isinstance(parsed(fields.peek("input")), str):
        return False
    if output is None:
        return fields.has("model", "instructions", "response")
    has_only_known_fields = all(fold(name) in _REQUEST_KEYS for name in fields.source)
    return has_only_known_fields and isinstance(parsed(output), str)


def _read_named_conversations(source: dict[str, Any], builder: TranscriptBuilder) -> bool:
    """Read an object such as `{"anna-1": [...], "boris-1": [...]}`. Return False for any other."""
    values = list(source.values())
    if not _are_conversations(values) or not _holds_chat(values):
        return False
    for name, value in source.items():
        _read_list(value if isinstance(value, list) else [value], builder, name)
    return True


def _read_conversation(
    messages: list[Any],
    name: str,
    outer: RecordFields,
    inner: RecordFields,
    builder: TranscriptBuilder,
) -> None:
    """Read the messages, and the system prompt, tools and probes that stand beside them."""
    reader = MessageReader(builder, name)
    if system := inner.take(*_SYSTEM_KEYS):
        if isinstance(system, dict) and system.get("parts"):
            system = system["parts"]
        reader.read(["system", system])
    reader.draft.tools = builder.shared(take_definitions(inner) or take_definitions(outer))
    _read_each(messages, reader.read)
    probes = inner.take("probes") or outer.take("probes") or []
    for item in probes if isinstance(probes, list) else [probes]:
        fields = RecordFields(item)
        probe = checked_probe(fields.take("ask"), fields.take("expect"))
        builder.count(len(probe.expect))
        reader.draft.probes.append(probe)
        fields.report_rest(builder.notes)


def _list_key(fields: RecordFields) -> str | None:
    """Return the key of the list of messages or conversations, if the object has one."""
    return next((key for key in _LIST_KEYS if isinstance(fields.peek(key), list)), None)


def _take_replies(fields: RecordFields, notes: Notes, has_request: bool) -> list[Any]:
    """Take the model's answer, where it is stored beside the request."""
    if response := fields.take_object("response"):
        if response.has("role"):
            return [response.source]
        body = response.take_object("body") or response
        replies = _take_replies(body, notes, has_request)
        response.report_rest(notes)
        body.report_rest(notes)
        return replies
    if choices := fields.take("choices", "candidates", of=list):
        for _ in choices[1:]:
            notes.add(Problem("An alternative answer was left out."))
        match choices[0]:
            case {"content": {"parts": _} as gemini_answer}:
                return [gemini_answer]
        return [choices[0]]
    output = parsed(fields.peek("output"))
    if has_request and output and isinstance(output, str):
        return [["assistant", fields.take("output")]]
    return fields.take("output", of=list) or []


def _holds_chat(value: Any) -> bool:
    """Return whether there is a message, a request or a span anywhere in the value."""
    if isinstance(value, list):
        return is_message(value) or any(map(_holds_chat, value))
    if not isinstance(value, dict):
        return False
    if is_message(value) or _is_responses_request(RecordFields(value)) or spans_in(value):
        return True
    return any(map(_holds_chat, value.values()))


def _are_conversations(values: list[Any]) -> bool:
    return bool(values) and all(
        isinstance(value, list | dict) and not is_message(value) for value in values
    )
