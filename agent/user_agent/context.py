"""What a simulated user tells the agent beside their messages, such as a `user_id`."""

import json
from typing import Any

from ..problems import Problem


def parse_context(text: str) -> dict[str, Any]:
    try:
        context = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError):
        context = None
    if not isinstance(context, dict) or None in context.values():
        raise Problem(
            "A context is a JSON object without nulls, such as {example}.",
            example='{"user_id": "anna"}',
        )
    return context


def with_user_id(context: dict[str, Any], user: str) -> dict[str, Any]:
    # A Store's namespace cannot hold a dot.
    return {"user_id": user.replace(".", "-")} | context
