"""The exports of particular programs, rewritten as messages that `json_messages.py` can read.

To add a program, write a function like `_chatgpt_chat`, and call it in `exported_messages`.
"""

from typing import Any

from .names import RecordFields
from .notes import Notes


def exported_messages(record: RecordFields, notes: Notes) -> list[Any] | None:
    """Return the messages that the chat showed, or None if this is no known program's export."""
    if record.has("currentnode", "title") and (nodes := record.take("mapping", of=dict)):
        return _chatgpt_chat(record, nodes, notes)
    if record.has("uuid") and isinstance(record.peek("chatmessages"), list):
        return _claude_chat(record, record.take("chatmessages") or [], notes)
    return None


def _chatgpt_chat(record: RecordFields, nodes: dict[str, Any], notes: Notes) -> list[Any]:
    branch = _shown_branch(nodes, record.take_label("currentnode"), "parent", notes)
    messages = [_chatgpt_message(node, notes) for node in branch]
    return [message for message in messages if message is not None]


def _chatgpt_message(node: dict[str, Any], notes: Notes) -> dict[str, Any] | None:
    """Return the node's message, or None if the chat did not show it."""
    match node.get("message"):
        case None | {"content": {"parts": [""]}, "author": {"role": "system" | "assistant"}}:
            pass
        case {"metadata": {"is_visually_hidden_from_conversation": True}}:
            notes.left_out("hidden")
        case {"author": {"role": "tool"}}:
            notes.left_out("tool")
        case {"recipient": str(tool)} if tool != "all":
            notes.left_out(tool)
        case {"author": {"role": role}, "content": {"parts": list(parts)}}:
            for part in parts:
                if isinstance(part, dict):
                    part["type"] = "text" if "text" in part else part.get("content_type")
            # With one id, what the assistant says before and after a tool becomes one reply.
            return {"message": {"id": "turn", "role": role, "content": parts}}
        case {"author": {"role": role}, "content": {"content_type": "code", "text": text}}:
            return {"role": role, "content": text}
        case {"content": {"content_type": kind}}:
            notes.left_out(kind)
        case _:
            return node
    return None


def _claude_chat(record: RecordFields, messages: list[Any], notes: Notes) -> list[Any]:
    if all(isinstance(message, dict) and "parent_message_uuid" in message for message in messages):
        nodes = {str(message.get("uuid")): message for message in messages}
        leaf = record.take_label("currentleafmessageuuid")
        messages = _shown_branch(nodes, leaf, "parent_message_uuid", notes)
    return [_claude_message(message) for message in messages]


def _claude_message(message: Any) -> Any:
    match message:
        case {"content": [_, *_]}:
            message.pop("text", None)  # The text repeats the blocks.
        case {"text": _}:
            message["content"] = [message.pop("text")]
    match message:
        case {"attachments": list(files), "content": list(blocks)}:
            # The model was sent the text of what was pasted or attached.
            pasted = [file.get("extracted_content") for file in files if isinstance(file, dict)]
            message["content"] = pasted + blocks
            del message["attachments"]
    return message


def _shown_branch(
    nodes: dict[str, Any], leaf: str, parent_key: str, notes: Notes
) -> list[dict[str, Any]]:
    """Return the nodes from the root to `leaf`, or to the last node if there is no such leaf.

    The other nodes are messages that were edited or regenerated.
    """
    unvisited = {key: node for key, node in nodes.items() if isinstance(node, dict)}
    key = leaf if leaf in unvisited else next(reversed(unvisited), "")
    branch = []
    while key in unvisited:
        node = unvisited.pop(key)
        branch.append(node)
        key = str(node.get(parent_key))
    for _ in unvisited:
        notes.discarded()
    return branch[::-1]
