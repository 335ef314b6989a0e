"""Six invented shop conversations with tools, three of them in Russian."""

from functools import cache
from pathlib import Path

from threadglass.agent.compare.transcripts.read import read_transcript

SHOP_FILE = Path(__file__).with_suffix(".jsonl")
SHOP_POLICIES = ("none", "trim", "summarize:tokens=800,keep=4", "clear-tools", "pin:tokens=100")
# Users say these, and no tool repeats them.
SHOP_WATCH = ("allergic to feathers", "Snowdonia", "широкая стопа", "Алтай")


@cache
def shop_conversations():
    return read_transcript(SHOP_FILE.read_bytes()).conversations
