"""The names of the files that a visitor is inspecting, which outlive the files and the server."""

import json
from collections.abc import Sequence

from ...workspace.database.faults import if_there_is_room
from ...workspace.database.memory import Memory

_DOCUMENT = "upload"


def note_upload(memory: Memory, names: Sequence[str]) -> None:
    with if_there_is_room():
        memory.ledger.save_document(_DOCUMENT, json.dumps({"format": 1, "names": names}))


def noted_upload(memory: Memory) -> list[str]:
    return memory.ledger.parsed(_DOCUMENT, lambda stored: json.loads(stored)["names"]) or []
