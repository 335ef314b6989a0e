"""ChatGPT's and Claude's exports, which keep discarded answers and edits beside the chat."""

from collections.abc import Iterator
from typing import Any

from .fields import Fields, JsonObject
from .notes import Notes


def exported_messages(fields: Fields, notes: Notes) -> list[Any] | None:
    """The messages that the chat showed last, or `None` if the record is no such export."""
    if fields.has("currentnode", "title") and (mapping := fields.take("mapping", of=dict)):
        leaf = fields.take_label("currentnode")
        return list(_from_chatgpt(_branch(mapping, leaf, "parent", notes), notes))
    if fields.has("uuid") and isinstance(listed := fields.peek("chatmessages"), list):
        fields.take("chatmessages")
        if all(isinstance(node, dict) and "parent_message_uuid" in node for node in listed):
            nodes = {str(node.get("uuid")): node for node in listed}
            leaf = fields.take_label("currentleafmessageuuid")
            listed = _branch(nodes, leaf, "parent_message_uuid", notes)
        return list(map(_from_claude, listed))
    return None


def _branch(given: dict[str, Any], leaf: str, link: str, notes: Notes) -> list[JsonObject]:
    nodes = {key: node for key, node in given.items() if isinstance(node, JsonObject)}
    path, key = [], leaf if leaf in nodes else next(reversed(nodes), "")
    while node := nodes.pop(key, None):
        path.append(node)
        key = str(node.get(link))
    for node in nodes.values():
        notes.discarded(node.line)
    return path[::-1]


def _from_chatgpt(path: list[JsonObject], notes: Notes) -> Iterator[JsonObject]:
    for node in path:
        match node.get("message"):
            case None | {"content": {"parts": [""]}, "author": {"role": "system" | "assistant"}}:
                pass
            case {"metadata": {"is_visually_hidden_from_conversation": True}}:
                notes.left_out(node.line, "hidden")
            case {"author": {"role": "tool"}}:
                notes.left_out(node.line, "tool")
            case {"recipient": str(tool)} if tool != "all":
                notes.left_out(node.line, tool)
            case {"author": {"role": role}, "content": {"parts": list(parts)}}:
                for part in parts:
                    if isinstance(part, dict):
                        part["type"] = "text" if "text" in part else part.get("content_type")
                # What the assistant says around the tools that it runs is one reply.
                inner = JsonObject(node.line, id="turn", role=role, content=parts)
                yield JsonObject(node.line, message=inner)
            case {"author": {"role": role}, "content": {"content_type": "code", "text": text}}:
                yield JsonObject(node.line, role=role, content=text)
            case {"content": {"content_type": kind}}:
                notes.left_out(node.line, kind)
            case _:
                yield node


def _from_claude(message: Any) -> Any:
    match message:
        case {"content": [_, *_]}:
            message.pop("text", None)  # It repeats the blocks.
        case {"text": _}:
            message["content"] = [message.pop("text")]
    match message:
        case {"attachments": list(files), "content": list(blocks)}:
            # The model was sent the text of what was pasted or attached.
            blocks[:0] = [f.get("extracted_content") for f in files if isinstance(f, dict)]
            del message["attachments"]
    return message
