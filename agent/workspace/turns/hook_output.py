"""What sandboxed hooks print during a turn."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.config import get_config

from ...sandbox.hooks import PRINTED

MAX_TURN_PRINTED = 8_000


class HookOutput(BaseCallbackHandler):
    ignore_chain = ignore_llm = ignore_chat_model = True

    def __init__(self, printed: list[Sequence[str]]) -> None:
        self.printed = printed

    def on_custom_event(self, name: str, data: Any, **_: Any) -> None:
        if name == PRINTED:
            hook, text = data
            is_full = sum(len(entry[2]) for entry in self.printed) > MAX_TURN_PRINTED
            parent = get_config()["configurable"]["checkpoint_map"][""]
            self.printed.append([parent, hook, "…" if is_full else text])
