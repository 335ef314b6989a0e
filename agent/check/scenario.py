"""A scenario file as a memory test."""

from collections.abc import Iterator

from ..classroom.translated import Language
from ..models.providers import ModelChoice
from ..problems import Problem
from ..user_agent.own_agent import OwnAgent
from ..workspace.columns.workbench import Column, Workbench
from ..workspace.scenarios.files import Scenario
from ..workspace.turns.request import Request
from .evidence import ProbeResult
from .running import run_test


def check_scenario(
    scenario: Scenario, language: Language, model: ModelChoice, spec: str | None, seconds: float
) -> Iterator[ProbeResult]:
    """Play the scenario on the agent that `spec` names, or on the demo agent, and probe it."""
    workbench = Workbench.of(scenario, language)
    if spec:
        workbench = workbench.for_own_agent()

    def request(column: Column, text: str | None) -> Request:
        agent = OwnAgent(spec, column.thread, column.whole_context) if spec else None
        return workbench.request(column, text, model, agent)

    lines: list[Request | None] = []
    for round_ in workbench.rounds:
        if round_ is None:
            lines.append(None)
            continue
        workbench.follow_changes(round_)
        lines += [request(column, column.lines[round_]) for column in workbench.speakers(round_)]
    # The probes are the round after the last.
    workbench.follow_changes(max(len(column.lines) for column in workbench.columns))
    probes = [
        (request(column, None), probe) for column in workbench.columns for probe in column.probes
    ]
    if not probes:
        raise Problem(
            "The scenario has no probe, so there is nothing to check. Give a user {example}.",
            example='probes = [{ ask = "What is my order?", expect = ["AB-1042"] }]',
        )
    return run_test(lines, probes, seconds)
