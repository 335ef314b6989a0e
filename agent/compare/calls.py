"""A replay's model calls, as the picture of the context window has them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..analysis.window.bars import Bar
from ..analysis.window.contents import OpenCall
from ..analysis.window.meter import Meter
from ..middleware.messages import to_message
from ..middleware.values import Message
from ..policies.rule import Rule
from ..policies.spec import Policy
from ..problems import Problem
from ..values import ModelCall
from .player import Player, Script, StopReplay, script_of
from .summaries import SummaryCallback
from .transcripts.conversation import Conversation, Definitions

# The server reads a picture's bars at each rerun, and a worker holds those of every policy.
MOST_BARS = 1000


class CallMeter:
    """Takes the calls of one replay in order, the summaries' too, and measures each."""

    def __init__(self, script: Script, tools: Definitions, policy: Policy) -> None:
        self.bars: list[Bar] = []
        """The bars of the first `MOST_BARS` calls."""
        self._script = script
        self._tools = tools or None
        kinds = (rule.kind if isinstance(rule, Rule) else str(rule) for rule in policy.rules)
        self._name = "+".join(kinds) or None
        self._meter = Meter()
        self._count = 0
        self._replies = 0
        self._turn = 1

    def add_reply(self, sent: Sequence[Message]) -> tuple[Bar, ModelCall]:
        reply = self._script.messages[self._script.replies[self._replies]]
        added = self._add(ModelCall("reply", "", tuple(sent), reply, self._tools, node=self._name))
        self._replies += 1
        if not reply.tool_calls:
            self._turn += 1
        return added

    def add_summary(self, sent: Sequence[Message], summary: Message) -> tuple[Bar, ModelCall]:
        return self._add(ModelCall("summary", "", tuple(sent), summary, (), node=self._name))

    def _add(self, call: ModelCall) -> tuple[Bar, ModelCall]:
        bar = self._meter.add_call(call, self._turn, self._count)
        self._count += 1
        if len(self.bars) < MOST_BARS:
            self.bars.append(bar)
        return bar, call


def call_behind(
    bar: Bar, conversation: Conversation, policy: Policy, summarizer: BaseChatModel
) -> OpenCall:
    """Return the texts of a bar, by replaying its conversation up to that call."""
    script = script_of(conversation.messages)
    meter = CallMeter(script, conversation.tools, policy)
    found: OpenCall | None = None
    previous: ModelCall | None = None
    stored: Sequence[Any] = ()

    def take(again: Bar, call: ModelCall) -> None:
        nonlocal found, previous
        if bar.broken and again.place == bar.broken.previous:
            previous = call
        if again.place.at == bar.place.at:
            if again == bar:
                found = OpenCall(call, tuple(map(to_message, stored)), previous)
            raise StopReplay

    def on_event(mode: str, event: Any) -> None:
        nonlocal stored
        if mode == "values":
            stored = event.get("messages", stored)

    summaries = SummaryCallback([], lambda *call: take(*meter.add_summary(*call)))
    player = Player.of(policy, summarizer)
    try:
        with suppress(StopReplay):
            player.play(script, lambda sent: take(*meter.add_reply(sent)), [summaries], on_event)
    except MemoryError:
        raise
    except (Exception, SystemExit):
        pass  # The comparison got past this point, so the policy has acted otherwise this time.
    if not found:
        raise Problem("Replayed again, the policy did not make the same call.")
    return found
