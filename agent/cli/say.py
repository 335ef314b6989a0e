"""`threadglass say` sends messages to a thread, and prints the replies."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ..analysis.window.bars import tokens_sent
from ..analysis.window.meter import Meter
from ..approvals import pause_problem
from ..checkpoints.external.database import is_ours_or_new
from ..decoding import as_utf8
from ..demo.agent import DemoAgent
from ..middleware.tokens import is_estimated
from ..models.failures import explain
from ..models.providers import OFFLINE, ModelChoice
from ..policies.spec import parse_policy
from ..problems import Problem
from ..settings import UNLIMITED
from ..user_agent.own_agent import OwnAgent, parse_context
from ..workspace.database.base import connect_database
from ..workspace.database.faults import storage_problem
from ..workspace.turns.agent import Agent
from ..workspace.turns.request import Request, check_text, check_thread_id, with_user_id
from ..workspace.turns.turns import interrupts_of, reply_of, run_turn
from ..workspace.turns.workspace import Workspace
from .options import WithPolicies, agent_option, code_option, load_own_agent
from .printing import print_json, print_table, printable


@click.command(cls=WithPolicies)
@click.option("--db", required=True, help="A SQLite path or a Postgres URL.")
@click.option("--thread", required=True, help="The thread_id.")
@click.option("--policy", help="A policy spec.  [default: none, or code with --code]")
@code_option
@click.option("--system", help="The system prompt.")
@click.option("--model", default=OFFLINE, show_default=True, help="provider:model")
@agent_option
@click.option(
    "--context", metavar="JSON", help="runtime.context.  [default: the thread as user_id]"
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
def say(
    db: str,
    thread: str,
    policy: str | None,
    code: str,
    system: str | None,
    model: str,
    own_agent: str | None,
    context: str | None,
    as_json: bool,
    texts: list[str],
) -> None:
    """Send each TEXT to a thread as one turn, or as the answer to its pause.

    A - reads one text from standard input.
    """
    os.environ["THREADGLASS_LOCAL"] = "1"
    source_of = click.get_current_context().get_parameter_source
    sources = [source_of(option) for option in ("policy", "code", "system", "model")]
    if own_agent and ParameterSource.COMMANDLINE in sources:
        raise Problem("--agent has its own middleware, prompt and model: leave those options out.")
    check_thread_id(thread)
    whole_context = with_user_id(parse_context(context or ""), thread)
    said = [check_text(_read_input() if text == "-" else text, UNLIMITED) for text in texts]
    agent: Agent
    if own_agent:
        spec = load_own_agent(own_agent)
        agent = OwnAgent(spec, thread, whole_context)
    else:
        agent = _demo_agent(policy, code, system)
    # This comes after loading an agent, since that may be what creates the agent's own database.
    if not Path(db).expanduser().is_dir() and not is_ours_or_new(db):
        raise Problem("--db is another program's database, which say would change. Name a new one.")

    choice = ModelChoice(model)
    rows = []
    try:
        workspace = Workspace(connect_database(db))
        for text in said:
            request = Request(
                thread, text, agent, model=choice, context=whole_context, may_answer=True
            )
            rows.append(_say_one(workspace, request))
            if as_json:
                print_json(rows[-1])
    except BrokenPipeError:
        raise
    except Exception as error:
        raise storage_problem(error) or explain(error, choice) from None
    finally:
        if rows and not as_json:
            _print_rows(rows, is_offline=model == OFFLINE and not own_agent)
    if "asks" in rows[-1]:
        raise pause_problem(rows[-1]["turn"], rows[-1]["asks"])


def _say_one(workspace: Workspace, request: Request) -> dict[str, Any]:
    """Run one turn, or go on with a paused one, and return its row. Raise if the turn fails."""
    # What a user's middleware prints must not end up among the JSON lines.
    with redirect_stdout(sys.stderr):
        turn = run_turn(workspace, request)
    assert turn is not None
    for _parent, _hook, printed in turn.printed:
        click.echo(printable(printed).removesuffix("\n"), err=True)
    if turn.problem:
        raise Problem.from_data(turn.problem)
    steps = workspace.memory().steps(request.thread, turn)
    reply = reply_of(steps)
    row = {
        "turn": turn.number,
        "reply": reply.text if reply else "",
        "messages": len(steps[-1].after),
        "tokens_sent": tokens_sent(Meter().add_steps(steps)),
        "estimated": is_estimated(),
    }
    if turn.status == "paused":
        return row | {"asks": interrupts_of(turn, steps)}
    return row


def _print_rows(rows: list[dict[str, Any]], *, is_offline: bool) -> None:
    table = []
    for row in rows:
        sent = f"≈{row['tokens_sent']}" if row["estimated"] else str(row["tokens_sent"])
        table.append((row["turn"], row["reply"], row["messages"], sent))
    reply_header = "reply (offline model, not an LLM)" if is_offline else "reply"
    print_table(("turn", reply_header, "messages", "tokens sent"), table)


def _demo_agent(policy: str | None, code: str, system: str | None) -> DemoAgent:
    if policy is None:
        policy = "code" if code else "none"
    agent = DemoAgent(parse_policy(policy, allow_files=True, code=code), system=system)
    if agent.policy.has_code != bool(code):
        raise Problem("The policy code and --code FILE go together.")
    if system:
        check_text(system, UNLIMITED)
    return agent


def _read_input() -> str:
    data, _, note = as_utf8(sys.stdin.buffer.read())
    if note:
        click.echo(note, err=True)
    return data.decode(errors="surrogatepass").removesuffix("\n").removesuffix("\r")
