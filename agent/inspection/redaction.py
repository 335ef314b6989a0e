"""The one place where a thread is cleaned before it leaves in a report.

A `Redactor` first learns from all the steps what is to be hidden. It then hides that wherever it
occurs, so a value that was redacted in one message is also gone from every earlier copy of it.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..analysis.matching import parse_fact
from ..analysis.search import Search
from ..checkpoints.decode import as_list, as_message, as_text, is_message, is_message_list, is_pair
from ..checkpoints.diff import changes
from ..checkpoints.steps import REQUEST_FIELDS
from ..middleware.values import Message
from ..problems import Problem
from ..values import INPUT_NODE, ModelCall, Step, StoreWrite, Write
from .masks import SHAPES, MaskFinder, shaped_values
from .private import (
    ADDRESSES,
    KEYS,
    MACHINE_PATHS,
    NAMED_KEY,
    SHORTEST_KEY,
    TOLD_PASSWORD,
    is_private_name,
)

HIDDEN = "█████"
PII_HASHES = "pii_input_fingerprints"
"""The state field in which `PIIMiddleware` keeps a hash of each message that it has checked."""

# These are the words of LangChain's `PIIDetectionError`, and of our own message about it.
_BLOCKED = re.compile(r"Detected \d+ instance\(s\) of (\S+) in|holds personal data \((.+?)\)")
_LONGEST_FIELD = 20_000
_SEPARATORS = re.compile(r"[\s()-]+")
_ERROR_RESULT = re.compile(r"\s*(?:\w*(?:Error|Exception)\b|Traceback)")


class Redactor:
    """Hides redacted values, keys and paths. Let it `learn` from everything before it cleans."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._masks = MaskFinder()
        self._keys = set(filter(None, known))
        self._users_paths: set[str] = set()
        self._texts: dict[str, str] = {}
        self._messages: dict[int, tuple[Message, Message]] = {}
        self._last_list: tuple[tuple[Message, ...], tuple[Message, ...]] = ((), ())

    def learn(self, step: Step) -> None:
        """Note what the step masked or blocked, and the keys in its fields."""
        compare = self._masks.compare
        compare(step.before, step.after)
        if step.nodes != (INPUT_NODE,):  # An input may replace the whole list.
            self._masks.compare_guarded(step.before, step.after)
        new = [change.after for change in changes(step.before, step.after) if change.after]
        for call in step.calls or ():
            compare(step.before, call.sent)
            if call.reply:
                compare([call.reply], new)
        for call in step.unfinished_calls:
            compare(step.after, call.sent)
        for write in step.returned:
            self.learn_keys(write.value, write.field)
            if write.field in REQUEST_FIELDS:
                items = as_list(write.value)
                compare(step.after, [as_message(i) for i in items if is_message(i) or is_pair(i)])
        self._learn_fields(step, new)
        for name in step.changed_fields:
            self.learn_keys(step.fields_after.get(name), name)
        for written in (*step.store_writes, *step.unfinished_store_writes):
            self.learn_keys([written.before, written.after], written.key)
        for message in new:
            if message.role == "user" and not message.summary:
                self._users_paths.update(MACHINE_PATHS.findall(message.text))
        for error in step.errors:
            self._learn_block(as_text(error), step.after, step.unfinished_calls)

    def learn_turn(self, typed: str, problem: Problem | None, steps: Sequence[Step]) -> None:
        """Learn from a workspace's turn. With no checkpointer, no step has the text as typed."""
        said = [Message("typed", "user", typed)]
        calls = [call for step in steps if not step.after for call in step.all_calls]
        for call in calls:
            self._masks.compare(said, call.sent)
        if problem:
            self._learn_block(str(problem), said, calls)

    def learn_keys(self, value: Any, name: object = "") -> None:
        """Note each text in the value that stands under a name such as `api_key`."""
        if isinstance(value, str):
            if len(value) >= SHORTEST_KEY and is_private_name(name):
                self._keys.add(value)
        elif isinstance(value, Mapping):
            for inner_name, inner in value.items():
                # A stored object, such as a `SecretStr`, keeps its text under `value`.
                self.learn_keys(inner, name if inner_name == "value" else inner_name)
        elif isinstance(value, list) and not is_message_list(value):
            for item in value:
                self.learn_keys(item, name)

    def _learn_fields(self, step: Step, new: Sequence[Message]) -> None:
        """Note what the step masked of a text field, in a field, a message or a request."""
        before, after = step.fields_before, step.fields_after
        for name in step.changed_fields:
            self._masks.compare(_as_messages([before.get(name)]), _as_messages([after.get(name)]))
        # A field of one word would pass for the original of any text that is only a mask.
        sentences = [message for message in _as_messages(before.values()) if " " in message.text]
        if not sentences:
            return
        sent = (message for call in step.all_calls for message in call.sent[-1:])
        copies = [after.get(name) for name in step.changed_fields]
        copies += [message.text for message in (*new, *sent)]
        for copy in _as_messages(copies):
            self._masks.compare(sentences, [copy])

    def _learn_block(
        self, error: str, stored: Sequence[Message], calls: Sequence[ModelCall]
    ) -> None:
        """A block edits nothing, so the value is looked for by the type that the error names."""
        blocked = _BLOCKED.search(error)
        if not blocked:
            return
        replies = [call.reply for call in calls if call.reply]
        newest = replies[-1:] or stored[-1:]
        if shape := SHAPES.get(blocked[1] or blocked[2]):
            for message in (*stored, *replies):
                self._masks.values.update(shape.findall(message.full_text))
            # The block kept the detectors after it from running.
            for message in newest:
                self._masks.values.update(shaped_values(message.full_text))
        else:
            # Nothing tells what a detector of the user's own found, so the whole message goes.
            self._masks.values.update(message.text for message in newest if message.text)

    @cached_property
    def _values(self) -> list[tuple[str, str]]:
        """Each value to hide, the longest first, after the form in which it is looked for."""
        # A detector of URLs also takes the comma after one, which its other copies lack.
        masked = {value.rstrip(".,;:!?)") or value for value in self._masks.values}
        values = sorted(masked | self._keys, key=lambda value: (-len(value), value))
        return [(_folded(value), value) for value in values]

    def text(self, text: str) -> str:
        if text not in self._texts:
            self._texts[text] = self._hide(text)
        return self._texts[text]

    def _hide(self, text: str) -> str:
        folded = _folded(text)
        for clue, value in self._values:
            if clue in folded:
                text = re.sub(_pattern_of(value), HIDDEN, text)
        text = NAMED_KEY.sub(rf"\g<1>{HIDDEN}", KEYS.sub(HIDDEN, text))
        text = TOLD_PASSWORD.sub(rf"\g<1>{HIDDEN}", text)
        # A path that the user typed is a part of the conversation, and may be the lost fact.
        return MACHINE_PATHS.sub(lambda at: at[0] if at[0] in self._users_paths else HIDDEN, text)

    def error(self, text: str) -> str:
        return ADDRESSES.sub(HIDDEN, self._hide(text))

    def problem(self, problem: Problem) -> Problem:
        values: dict[str, object] = {}
        for name, value in problem.values.items():
            if isinstance(value, Problem):
                values[name] = self.problem(value).to_data()
            else:
                values[name] = HIDDEN if name == "path" else self.error(str(value))
        return Problem.from_data({"template": problem.template, "values": values})

    def facts(self, facts: Collection[str], texts: Collection[str]) -> dict[str, str]:
        """Clean facts or lost values, each of which may be only a part of what is hidden.

        Such a part stays if the thread's `texts` show it anyway.
        """
        with_hidden = [text for text in texts if self.text(text) != text]
        with_hidden += [value for _clue, value in self._values]
        parts = Search(map(parse_fact, facts)).in_value(with_hidden)
        if parts:
            parts -= Search(map(parse_fact, parts)).in_value([self.text(text) for text in texts])
        return {fact: HIDDEN if fact in parts else self.text(fact) for fact in facts}

    def step(self, step: Step) -> Step:
        """Return the cleaned step. Of its state fields it has only those that changed."""
        changed = [name for name in step.changed_fields if name != PII_HASHES]
        before, after = (
            self._value({name: fields[name] for name in changed if name in fields})
            for fields in (step.fields_before, step.fields_after)
        )
        return replace(
            step,
            thread="",
            before=self._list(step.before),
            calls=None if step.calls is None else tuple(map(self._call, step.calls)),
            after=self._list(step.after),
            output=self.message(step.output) if step.output else None,
            fields_before=before,
            fields_after=after,
            returned=tuple(
                Write(write.node, write.field, self._value(write.value, write.field))
                for write in step.returned
                if write.field != PII_HASHES
            ),
            store_writes=tuple(map(self._store_write, step.store_writes)),
            unfinished_calls=tuple(map(self._call, step.unfinished_calls)),
            unfinished_store_writes=tuple(map(self._store_write, step.unfinished_store_writes)),
            interrupts=tuple(map(self._value, step.interrupts)),
            errors=tuple(self.error(as_text(error)) for error in step.errors),
        )

    def message(self, message: Message) -> Message:
        if id(message) not in self._messages:
            is_error = message.role == "tool" and _ERROR_RESULT.match(message.text)
            clean = replace(
                message,
                text=self.error(message.text) if is_error else self.text(message.text),
                tool_calls=tuple(
                    replace(call, arguments=self.text(call.arguments))
                    for call in message.tool_calls
                ),
                # Its digest is of the earlier messages as they were, so it would now seem stale.
                thinking=None,
            )
            # Keeping the message keeps its `id()` from being given to another.
            self._messages[id(message)] = (message, clean)
        return self._messages[id(message)][1]

    def _list(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Clean a stored list. Most only add to the previous one, and the rest is not read."""
        last, start = self._last_list
        if messages[: len(last)] != last:
            start = ()
        clean = start + tuple(map(self.message, messages[len(start) :]))
        self._last_list = (messages, clean)
        return clean

    def _call(self, call: ModelCall) -> ModelCall:
        return replace(
            call,
            model=self.error(call.model),
            sent=tuple(map(self.message, call.sent)),
            reply=self.message(call.reply) if call.reply else None,
        )

    def _store_write(self, write: StoreWrite) -> StoreWrite:
        return replace(
            write,
            thread="",
            namespace=self.text(write.namespace),
            key=self.text(write.key),
            before=self._value(write.before, write.key),
            after=self._value(write.after, write.key),
        )

    def _value(self, value: Any, name: object = "") -> Any:
        if isinstance(value, Message):
            return self.message(value)
        if value and is_private_name(name):
            return HIDDEN
        if isinstance(value, Mapping):
            return {self._value(key): self._value(inner, key) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if isinstance(value, str):
            # A long text is not remembered, since a field may hold a new one at each step.
            return self.text(value) if len(value) < 1_000 else self._hide(value)
        if isinstance(value, int | bytes) and (clean := self._hide(repr(value))) != repr(value):
            return clean
        return value


def _as_messages(values: Iterable[object]) -> list[Message]:
    texts = (value for value in values if isinstance(value, str))
    return [Message("", "user", text) for text in texts if 0 < len(text) <= _LONGEST_FIELD]


def _folded(text: str) -> str:
    return _SEPARATORS.sub("", text).lower()


def _pattern_of(value: str) -> str:
    """Return a pattern for the value in any letter case, and for a number however it is grouped."""
    digits = _folded(value).removeprefix("+")
    if digits.isdigit() and len(digits) >= SHORTEST_KEY:
        return r"\+?" + r"[\s()-]{0,2}".join(digits)
    if len(value) >= SHORTEST_KEY and not value.isalpha():
        return "(?i)" + re.escape(value)
    # A name or a short number must not eat the middle of a longer one. `\n` is JSON's new line.
    return rf"(?i)(?:(?<![^\W_])|(?<=\\n)){re.escape(value)}(?![^\W_])"
