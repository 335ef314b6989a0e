"""Which messages go into the archive, and in which wording. None that a redactor has changed."""

from collections.abc import Iterator, Sequence
from zlib import crc32

from langchain_core.messages import AnyMessage, SystemMessage

from ...middleware.messages import SUMMARY_SOURCES, to_message
from .archive import Archive
from .index import Said


def at_turn_start(archive: Archive, stored: Sequence[AnyMessage], step: int) -> Archive:
    """Notes what no call has been sent, since a trimmer may remove it before the next."""
    # After a failed call, some still wait. Its node and the next input have taken two more steps.
    present = {message.id for message in stored}
    waiting = [row for row in _unedited(archive, step - 2) if row[0] not in present]
    for message in _spoken(stored):
        if archive["seen"].get(str(message.id), [None])[0] != _digest(message):
            waiting.append(list(_said(message)))
    return archive | {"waiting": waiting, "step": step}


def at_call(
    archive: Archive, stored: Sequence[AnyMessage], sent: Sequence[AnyMessage], step: int
) -> tuple[list[Said], dict[str, list[int]]]:
    """What to add to the archive, and its next `seen`."""
    new: dict[str, Said | None] = dict.fromkeys(row[0] for row in archive["waiting"])
    new |= {row[0]: Said._make(row) for row in _unedited(archive, step)}
    as_sent, seen = whole_in(sent), {}
    for message in _spoken(stored):
        key, digest = str(message.id), _digest(message)
        was_stored, was_archived = archive["seen"].get(key, (None, None))
        if key in as_sent or digest != was_stored:
            wording = as_sent.get(key, message)
            archived = digest if wording is message else _digest(wording)
            new[key] = _said(wording) if archived != was_archived else None
            seen[key] = [digest, archived]
        else:
            seen[key] = archive["seen"][key]
    return [said for said in new.values() if said], seen


def whole_in(sent: Sequence[AnyMessage]) -> dict[str, AnyMessage]:
    """By id. A tool result that `ClearToolUsesEdit` blanked is gone, not redacted."""
    edits = ((m, m.response_metadata.get("context_editing")) for m in sent)
    return {m.id: m for m, edit in edits if m.id and not (edit and edit.get("cleared"))}


def _unedited(archive: Archive, step: int) -> list[list[str]]:
    """The waiting messages, if no hook since then can have edited them unseen."""
    if step - archive["step"] <= 2:
        return archive["waiting"]
    # Of two hooks, one may have redacted a message and the other removed it. If it is already
    # in the archive, its wording there is out of date too.
    return [[*row[:-1], ""] for row in archive["waiting"] if row[0] in archive["seen"]]


def _spoken(messages: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    for message in messages:
        is_stand_in = message.additional_kwargs.get("lc_source") in SUMMARY_SOURCES
        if message.id and not is_stand_in and not isinstance(message, SystemMessage):
            yield message


def _said(message: AnyMessage) -> Said:
    read = to_message(message)
    text, name = (t.encode(errors="replace").decode() for t in (read.full_text, read.name or ""))
    return Said(read.id, read.role, name, text)


def _digest(message: AnyMessage) -> int:
    is_plain = isinstance(message.content, str) and not getattr(message, "tool_calls", None)
    text = str(message.content) if is_plain else to_message(message).full_text
    return crc32(text.encode(errors="replace"))
