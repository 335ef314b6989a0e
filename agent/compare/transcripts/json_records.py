"""Finding the conversations in JSON: lists of messages, logs, requests and their wrappers."""

from typing import Any

from ...middleware.messages import compact_json
from ...problems import Problem
from .assembly import Assembly, drained
from .exports import exported_messages
from .fields import Fields, JsonObject
from .json_messages import MessageReader, is_message
from .names import CONVERSATION_KEYS, spellings
from .notes import at_line, excerpt
from .probes import read_probes

_NAME_KEYS = spellings("custom_id id name title")
_WRAPPER_KEYS = spellings("body request params values channel_values data conversation chat")
_LIST_KEYS = spellings(
    "messages conversations conversation dialog dialogue chat chat_history chat_messages history "
    "turns contents input items data threads"
)


class Collection:
    """Either loose messages, among which a log has other lines, or several conversations."""

    def __init__(self, assembly: Assembly, name: str = "") -> None:
        self._assembly = assembly
        self._name = name
        self._readers: dict[str, MessageReader] = {}
        self._prompts: dict[str, int] = {}
        self._fault: Problem | None = None

    def add(self, line: int, value: Any) -> None:
        assembly = self._assembly
        is_in_log = self._readers and isinstance(value, dict) and "messages" not in value
        if is_message(value):
            self._loose_message(line, value)
        elif value == []:
            assembly.start(line)
        elif isinstance(value, list):
            _read_all(value, line, assembly, "")
        elif not isinstance(value, JsonObject):
            cause = Problem(
                "A conversation or a message was expected, but this is “{text}”.",
                text=excerpt(compact_json(value)),
            )
            raise at_line(line, cause)
        elif "content" in value and "type" not in value:
            self._loose_message(line, value)  # To be refused for its lack of a role.
        elif is_in_log or not _record(value, assembly, self._name):
            fields = excerpt(", ".join(value)) or "—"
            assembly.notes.left_out(line, value.get("type") or fields)
            cause = Problem(
                "The object has no “messages” list and is not a message. Its fields: {names}.",
                names=fields,
            )
            self._fault = self._fault or at_line(line, cause)

    def close(self) -> None:
        if self._fault and not self._readers:
            raise self._fault

    def reader(self, line: int, name: str) -> MessageReader:
        if name not in self._readers:
            self._readers[name] = MessageReader(self._assembly, line, name)
        return self._readers[name]

    def _loose_message(self, line: int, value: Any) -> None:
        """It may say which conversation it belongs to."""
        fields = Fields(value if isinstance(value, JsonObject) else JsonObject(line))
        name = self._name = fields.take_label(*CONVERSATION_KEYS) or self._name
        if fields.peek("issidechain") is True:  # A subagent has a history of its own.
            name = f"{name} {fields.take_label('agentid') or 'subagent'}".strip()
        reader = self.reader(line, name)
        entries, start = reader.draft.entries, len(reader.draft.entries)
        reader.read(fields if fields.source else value, line)
        parent = fields.peek("parentuuid")
        if parent and [parts[0].role for _, parts in entries[start:]] == ["user"]:
            # Two prompts after one message: the user went back, and the first was undone.
            undone = self._prompts.setdefault(f"{name} {parent}", start)
            for undone_line, _ in entries[undone:start]:
                self._assembly.notes.discarded(undone_line)
            del entries[undone:start]


def _read_all(values: list[Any], line: int, assembly: Assembly, name: str) -> None:
    collection = Collection(assembly, name)
    for value in drained(values):
        collection.add(getattr(value, "line", line), value)
    collection.close()


def _record(source: JsonObject, assembly: Assembly, name: str) -> bool:
    """Whether the object held any conversation."""
    layers = [Fields(source)]
    while not _list_key(layers[-1]) and (inner := layers[-1].take_object(*_WRAPPER_KEYS)):
        layers.append(inner)
    outer, fields, line = layers[0], layers[-1], layers[-1].line
    items = exported_messages(fields, assembly.notes)
    key = _list_key(fields) if items is None else "messages"
    if items is None:
        items = fields.take(key) or [] if key else []
        name = outer.take_label(*CONVERSATION_KEYS, *_NAME_KEYS) or name
    else:
        name = outer.take_label("title", "name")
    question = fields.take_label("input") if key is None else ""
    replies = [reply for layer in layers for reply in _replies(layer, assembly)]

    if key is None and not (question or replies):
        # Such as `{"anna-1": [...], "boris-1": [...]}`.
        if not _are_conversations(list(source.values())):
            return False
        for thread, value in source.items():
            _read_all(value if isinstance(value, list) else [value], source.line, assembly, thread)
        return True
    if key != "messages" and _are_conversations(items):
        _read_all(items, line, assembly, "")
    else:
        reader = MessageReader(assembly, source.line, name)
        if system := fields.take("system", "instructions", "systemprompt", "systeminstruction"):
            parts = system.get("parts") if isinstance(system, dict) else None
            reader.read(["system", parts or system], line)
        items += [["user", question]] * bool(question) + replies
        for item in drained(items):
            reader.read(item, getattr(item, "line", line))
        if probes := fields.take("probes") or outer.take("probes"):
            reader.draft.probes = read_probes(probes, line, assembly)
    for layer in layers:
        layer.report_rest(assembly.notes)
    return True


def _replies(fields: Fields, assembly: Assembly) -> list[Any]:
    """The model's answer, where it is stored beside the request."""
    if response := fields.take_object("response"):
        if response.has("role"):
            return [response]
        body = response.take_object("body") or response
        found = _replies(body, assembly)
        response.report_rest(assembly.notes)
        body.report_rest(assembly.notes)
        return found
    if choices := fields.take("choices", "candidates", of=list):
        for _ in choices[1:]:
            assembly.notes.add(fields.line, Problem("An alternative answer was left out."))
        match choices[0]:
            case {"content": {"parts": _} as answer}:
                return [answer]
        return [choices[0]]
    output = fields.take("output", of=(list, str)) or []
    return [["assistant", output]] if isinstance(output, str) else output


def _list_key(fields: Fields) -> str | None:
    return next((key for key in _LIST_KEYS if isinstance(fields.peek(key), list)), None)


def _are_conversations(values: list[Any]) -> bool:
    return bool(values) and all(
        isinstance(value, list | JsonObject) and not is_message(value) for value in values
    )
