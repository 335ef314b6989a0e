"""`threadglass check` plays a scenario, and fails if a probe's answer was not sent its facts."""

import os
import sys
from contextlib import redirect_stdout
from typing import IO, Any

import click
from click.core import ParameterSource

from ..check.evidence import ProbeResult
from ..check.running import DEFAULT_SECONDS
from ..check.scenario import check_scenario
from ..classroom.translated import Language
from ..models.providers import OFFLINE, ModelChoice
from ..problems import Problem
from ..workspace.scenarios.files import MAX_BYTES, read_scenario
from .options import agent_option, load_own_agent
from .printing import print_json, print_table, printable

_KEPT = {True: "yes", False: "no", None: "unknown"}
_MAX_SECONDS = 86_400


@click.command()
@click.argument("file", metavar="SCENARIO", type=click.File("rb"))
@agent_option
@click.option("--model", default=OFFLINE, show_default=True, help="provider:model")
@click.option(
    "--lang",
    "language",
    type=click.Choice(["en", "ru"]),
    default="en",
    show_default=True,
    help="Which translation of the scenario to play.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, _MAX_SECONDS, min_open=True),
    default=DEFAULT_SECONDS,
    show_default=True,
    help="The seconds that one turn may take.",
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def check(
    file: IO[bytes],
    own_agent: str | None,
    model: str,
    language: Language,
    timeout: float,
    as_json: bool,
) -> int:
    """Play SCENARIO in a temporary database, and ask each of its probes on a branch of its own.

    A probe is kept if the call that answered was sent every expected text. Exits with 1 if one
    is not kept, or if there is none.
    """
    os.environ["THREADGLASS_LOCAL"] = "1"
    model_source = click.get_current_context().get_parameter_source("model")
    if own_agent and model_source is ParameterSource.COMMANDLINE:
        raise Problem("--agent has its own model: leave --model out.")
    scenario = read_scenario(file.read(MAX_BYTES + 1), language, _tell)
    spec = load_own_agent(own_agent) if own_agent else None
    # What a user's code prints must not end up among the JSON lines.
    with redirect_stdout(sys.stderr):
        results = list(check_scenario(scenario, language, ModelChoice(model), spec, timeout))

    for result in results:
        if result.probe.gives_itself_away:
            _tell(f"Note: “{result.probe.ask}” holds all that it expects, so it tests no memory.")
    if as_json:
        for result in results:
            print_json(_row(result))
    else:
        _print_results(results, own_agent or _demo_agent_name(model))
    return 0 if all(result.is_kept for result in results) else 1


def _row(result: ProbeResult) -> dict[str, Any]:
    """Return a probe's line. Its loss is that of the first text that was certainly not sent."""
    trace = result.misses[0].trace if result.misses else None
    loss, call = trace.loss if trace else None, result.call
    return {
        "thread": result.thread,
        "ask": result.probe.ask,
        "kept": result.is_kept,
        "node": loss.node if loss else None,
        "turn": loss.turn if loss else None,
        "reason": trace.reason if trace else None,
        "status": trace.status if trace else None,
        "missing": [miss.text for miss in result.misses if miss.trace],
        "answered_by": call.node if call else None,
        "reply": call.reply.text if call and call.reply else None,
    }


def _print_results(results: list[ProbeResult], agent: str) -> None:
    table = []
    for row in map(_row, results):
        kept = _KEPT[row["kept"]]
        table.append((row["thread"], row["ask"], kept, row["turn"], row["node"], row["reason"]))
    print_table(("thread", "ask", "kept", "turn", "node", "reason"), table)
    click.echo()
    for result in results:
        for miss in result.misses:
            click.echo(printable(f"{result.thread}: {miss}"))
    kept_count = sum(result.is_kept is True for result in results)
    click.echo(printable(f"Probes kept by {agent}: {kept_count} of {len(results)}."))


def _demo_agent_name(model: str) -> str:
    if model == OFFLINE:
        return "the demo agent (offline model, not an LLM)"
    return f"the demo agent ({model})"


def _tell(note: object) -> None:
    click.echo(printable(note), err=True)
