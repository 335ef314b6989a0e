"""A long invented chat with probes in each of the page's languages. A model wrote both."""

from functools import cache
from pathlib import Path

from ..policies.spec import parse_policy
from .transcripts.conversation import Conversation
from .transcripts.read import read_transcript

SAMPLE_POLICIES = tuple(
    map(
        parse_policy,
        ("none", "trim", "summarize:tokens=2000", "pin", "recall:tokens=2000"),
    )
)
SAMPLE_BUDGET = 2000


@cache
def sample_conversations(language: str) -> tuple[Conversation, ...]:
    content = Path(__file__).with_suffix(f".{language}.jsonl").read_bytes()
    return read_transcript(content).conversations
