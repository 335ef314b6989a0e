"""How fast a replay is: `python -m benchmarks.replay [FILE]`, by default on six shop chats.

It times a replay against a bare graph, and sixty conversations against six. It fails if either
ratio passes its target.
"""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool

from threadglass.agent.compare.compare import compare
from threadglass.agent.compare.player import RecordedModel, script_of
from threadglass.agent.compare.transcripts.conversation import Conversation
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.middleware import tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.build import build_middleware
from threadglass.agent.policies.spec import Policy, parse_policy
from threadglass.agent.to_langchain import to_langchain

SHOP_FILE = Path(__file__).parents[1] / "tests" / "compare" / "shop.jsonl"
OVERHEAD_TARGET = 1.3
SCALING_TARGET = 11
OVERHEAD_ROUNDS = 41
SCALING_ROUNDS = 5


def bare_graph(conversations: Sequence[Conversation], policy: Policy) -> None:
    """Make the same calls through `create_agent`, with plain tools and no checkpoints or scores."""
    scripts = [script_of(conversation.messages) for conversation in conversations]
    replies: list[Any] = []
    results: list[str] = []
    model = RecordedModel(answer=lambda _: replies.pop())
    names = {call.name for s in scripts for message in s.messages for call in message.tool_calls}
    schema = {"type": "object", "properties": {}}
    tools = [
        StructuredTool(
            name=name, description=name, args_schema=schema, func=lambda **_: results.pop()
        )
        for name in names
    ]
    middleware = build_middleware(policy, OfflineChatModel())
    graphs = {
        prompt: create_agent(model, tools, system_prompt=prompt or None, middleware=middleware)
        for prompt in {script.system_prompt for script in scripts}
    }
    for script in scripts:
        replies[:] = [to_langchain(script.messages[at]) for at in reversed(script.replies)]
        results[:] = [m.text for m in reversed(script.messages) if m.role == "tool"]
        if replies:
            # A last reply that calls a tool would ask for one more.
            replies[0] = AIMessage(replies[0].content)
        messages: list[Any] = []
        while replies:
            said = map(to_langchain, script.before(len(script.replies) - len(replies)))
            state = graphs[script.system_prompt].invoke({"messages": [*messages, *said]})
            messages = state["messages"]


def replay(conversations: Sequence[Conversation], policy: Policy) -> None:
    compare(conversations, [policy], summarizer=OfflineChatModel())


def ratio(measured: Callable[[], None], reference: Callable[[], None], rounds: int) -> float:
    """Return the median ratio. Each round times both, since a machine's speed drifts."""
    ratios = (_cpu_seconds(measured) / _cpu_seconds(reference) for _ in range(rounds))
    return statistics.median(ratios)


def _cpu_seconds(work: Callable[[], None]) -> float:
    # A first replay has counted none of its texts yet.
    tokens._counts.clear()
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> int:
    path = Path(sys.argv[1]) if len(sys.argv) > 1 else SHOP_FILE
    few = read_transcript(path.read_bytes()).conversations[:10]
    tokens.wait_for_vocabulary()
    rows = []
    for spec in ("trim", "pin:tokens=100"):
        policy = parse_policy(spec)
        found = ratio(
            partial(replay, few, policy), partial(bare_graph, few, policy), OVERHEAD_ROUNDS
        )
        rows.append((f"replay / bare graph, {spec}", found, OVERHEAD_TARGET))
    pin = parse_policy("pin:tokens=100")

    def ten_apart() -> None:
        # Both sides last as long, so that the machine's noise meets them alike.
        for _ in range(10):
            tokens._counts.clear()
            replay(few, pin)

    found = 10 * ratio(partial(replay, few * 10, pin), ten_apart, SCALING_ROUNDS)
    rows.append((f"{10 * len(few)} conversations / {len(few)}, pin", found, SCALING_TARGET))
    for name, found, target in rows:
        print(f"{name:<32}{found:6.2f}  (target: at most {target})")
    return int(any(found > target for _, found, target in rows))


if __name__ == "__main__":
    sys.exit(main())
