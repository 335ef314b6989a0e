"""Code that is too long to run is not stored either."""

from agent.problems import Problem
from agent.sandbox.source import MAX_CHARS


def check_size(code: str) -> str:
    if len(code) > MAX_CHARS:
        raise Problem(
            "The code has {size} characters, and the limit is {limit}.",
            size=len(code),
            limit=MAX_CHARS,
        )
    return code
