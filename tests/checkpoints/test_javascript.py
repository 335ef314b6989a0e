"""LangGraph.js writes the same tables, in JSON, and names a message's kind only by its class."""

import json

from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import alter, read_file
from threadglass.agent.analysis.trace import follow


def built(name, **fields):
    path = ["langchain_core", "messages", name]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


def test_messages_removals_and_interrupts(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        saver.setup()
    call = {"id": "c", "name": "seat", "args": {"row": 12}}
    messages = [
        built("SystemMessage", id="0", content="Be brief."),
        built("HumanMessage", id="1", content="My flight is 4410."),
        built("AIMessageChunk", id="2", content="", tool_calls=[call]),
        built("ToolMessage", id="3", content="taken", tool_call_id="c"),
        built("ChatMessage", id="4", content="Sorry.", role="assistant"),
    ]
    for step, stored in enumerate([messages, messages[2:]]):
        checkpoint = {
            "channel_values": {"messages": stored, "mood": {"lc": 2, "type": "undefined"}},
            "channel_versions": {"messages": step},
            "versions_seen": {"cut": {"messages": step}},
        }
        row = (f"c{step}", "c0" if step else None, json.dumps(checkpoint), '{"source":"loop"}')
        alter(path, "INSERT INTO checkpoints VALUES ('t', '', ?, ?, 'json', ?, ?)", *row)
    insert = "INSERT INTO writes (thread_id, checkpoint_id, task_id, idx, channel, type, value)"
    for after, field, value in (
        ("c0", "messages", [built("RemoveMessage", id="1")]),
        ("c1", "__interrupt__", {"id": "i", "value": "Rebook?"}),
    ):
        alter(
            path, f"{insert} VALUES ('t', ?, 'x', 0, ?, 'json', ?)", after, field, json.dumps(value)
        )

    first, second = steps = read_file(path)
    assert [(message.role, message.full_text) for message in first.after] == [
        ("system", "Be brief."),
        ("user", "My flight is 4410."),
        ("assistant", 'seat({"row":12})'),
        ("tool", "taken"),
        ("assistant", "Sorry."),
    ]
    assert [(message.role, message.id) for message in second.returned[0].value] == [("remove", "1")]
    assert (second.fields_after, second.interrupts) == ({"mood": None}, ("Rebook?",))
    assert (follow("4410", steps).reason, follow("4410", steps).loss.node) == ("trimmed", "cut")
