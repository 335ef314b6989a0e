"""What `RecallMiddleware` has archived, as a thread's steps show it."""

from collections.abc import Mapping
from typing import Any

from ..middleware.values import ARCHIVE_FIELD


def archived_in(fields: Mapping[str, Any]) -> dict[str, list[str]]:
    """The page that one state holds, by message id. A message's text comes last."""
    match fields.get(ARCHIVE_FIELD):
        case {"messages": list(rows)}:
            whole = (row for row in rows if isinstance(row, list) and len(row) == 4)
            return {row[0]: row for row in whole if all(isinstance(part, str) for part in row)}
    return {}
