"""Telegram Desktop's export of a chat with a bot, or of a whole account."""

from typing import Any

from ...problems import Problem
from .builder import TranscriptBuilder
from .json_messages import MessageReader
from .names import RecordFields
from .notes import Notes, excerpt

_MEDIA = {
    "sticker": "image",
    "voice_message": "audio",
    "audio_file": "audio",
    "animation": "video",
    "video_file": "video",
    "video_message": "video",
}
_UNREAD_PARTS = (
    "location_information",
    "contact_information",
    "poll",
    "inline_bot_buttons",
    "rich_message",
)


def read_telegram(record: dict[str, Any], builder: TranscriptBuilder) -> bool:
    """Read each chat with a bot as a conversation. Return False if this is not Telegram's."""
    match record:
        case {"chats": {"list": list(listed)}}:
            chats = [chat for chat in listed if isinstance(chat, dict)]
        case {"type": "bot_chat", "messages": list()}:
            chats = [record]
        case {"type": str(), "messages": [{"date": _} as first, *_]} if _has_sender(first):
            chats = [record]
        case _:
            return False
    kinds = dict.fromkeys(excerpt(chat.get("type")) for chat in chats)
    if "bot_chat" not in kinds:
        raise Problem(
            "This Telegram export has no chat with a bot, so no side is the assistant."
            " Its chats are of type: {kinds}.",
            kinds=", ".join(list(kinds)[:10]) or "—",
        )
    for chat in chats:
        if chat.get("type") == "bot_chat":
            _read_chat(RecordFields(chat), builder)
        else:
            builder.notes.left_out(chat.get("type"))
    return True


def _has_sender(entry: dict[str, Any]) -> bool:
    return "from_id" in entry or "actor_id" in entry


def _read_chat(chat: RecordFields, builder: TranscriptBuilder) -> None:
    bot_id = _user_id(chat.take_label("id"))
    if not bot_id:
        raise Problem("This Telegram chat has no “id”, which tells the bot from the user.")
    messages: list[tuple[str, list[Any]]] = []
    for entry in chat.take("messages", of=list) or []:
        if not isinstance(entry, dict) or entry.get("type") == "service":
            builder.notes.left_out("service")
            continue
        is_bot = _user_id(entry.get("from_id")) == bot_id
        role = "assistant" if is_bot else "user"
        parts = _parts(entry, builder.notes)
        if not parts:
            builder.notes.add(Problem("A message with no text was left out."))
        elif is_bot and messages and messages[-1][0] == role:
            messages[-1][1].extend(parts)  # A bot may send one reply as several messages.
        else:
            messages.append((role, parts))
    reader = MessageReader(builder, chat.take_label("name") or bot_id)
    for role, parts in messages:
        reader.read([role, parts])


def _user_id(value: object) -> str:
    """Return the number in `user42`. Older exports give it bare, and pandas writes `42.0`."""
    return str(value).removeprefix("user").removesuffix(".0")


def _parts(entry: dict[str, Any], notes: Notes) -> list[Any]:
    """Return a block for the entry's attachment, and its text."""
    parts: list[Any] = []
    if "photo" in entry:
        parts.append({"type": "image"})
    elif "file" in entry or "media_type" in entry:
        parts.append({"type": _MEDIA.get(str(entry.get("media_type")), "file")})
    for key in _UNREAD_PARTS:
        if key in entry:
            notes.left_out(key)
    # A text with links or bold words is a list of strings and entities.
    text = entry.get("text")
    pieces = text if isinstance(text, list) else [text]
    texts = (piece.get("text") if isinstance(piece, dict) else piece for piece in pieces)
    if joined := "".join(piece for piece in texts if isinstance(piece, str)):
        parts.append(joined)
    return parts
