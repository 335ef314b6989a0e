"""`check_memory`, a memory test of a graph object."""

import secrets
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ..analysis.probes import read_probe
from ..problems import Problem
from ..user_agent.given_agent import GivenAgent
from ..workspace.turns.request import Request, with_user_id
from .running import DEFAULT_SECONDS, run_test


def check_memory(
    graph: Any,
    lines: Iterable[str],
    probes: Iterable[Mapping[str, Any]],
    *,
    context: Mapping[str, Any] | None = None,
    timeout: float = DEFAULT_SECONDS,
) -> None:
    """Say the lines to the graph, and assert that each probe's answer was sent what it expects.

    The graph runs with its real model and tools, in a temporary database.

    Args:
        graph: A LangGraph graph, sync or async, compiled or not.
        lines: What the user says, one turn each.
        probes: Dicts with a question in `ask`, and a list of texts in `expect`.
        context: What the graph finds in `runtime.context` and in `configurable`.
        timeout: The seconds that one turn may take.

    Raises:
        AssertionError: A probe was not kept. The message names the step.
        RuntimeError: A turn failed, or did not end in time.
        ValueError: The arguments are no test.

    Example:
        >>> from langchain.agents import create_agent
        >>> from threadglass.agent import OfflineChatModel, check_memory
        >>> probe = {"ask": "What is my order?", "expect": ["AB-1042"]}
        >>> check_memory(create_agent(OfflineChatModel()), ["My order is AB-1042."], [probe])
    """
    __tracebackhide__ = True  # pytest then shows the user's own line.
    texts = list(lines)
    if isinstance(lines, str) or not all(isinstance(text, str) for text in texts):
        raise ValueError("The lines must be a list of texts.")
    # What an agent keeps by itself, under a thread's or a user's id, must not reach the next test.
    thread = f"check-{secrets.token_hex(4)}"
    whole_context = with_user_id(context or {}, thread)
    try:
        agent = GivenAgent(graph, whole_context)
        checked = [read_probe(probe) for probe in probes]
    except Problem as problem:
        raise ValueError(str(problem)) from None
    if not checked:
        raise ValueError("There is no probe, so there is nothing to check.")
    for probe in checked:
        if probe.gives_itself_away:
            warnings.warn(f"“{probe.ask}” holds all that it expects.", stacklevel=2)

    said = [Request(thread, text, agent) for text in texts if text.strip()]
    asked = [(Request(thread, None, agent), probe) for probe in checked]
    try:
        results = list(run_test(said, asked, timeout))
    except Problem as problem:
        raise RuntimeError(str(problem)) from None
    failures = [f"{each.probe.ask} {miss}" for each in results for miss in each.misses]
    if failures:
        raise AssertionError("\n".join(failures))
