"""What the commands that run an agent share: `--agent`, `--code` and the list of policies.

The slow imports are inside the functions, so that `serve` starts at once.
"""

import sys
from contextlib import redirect_stdout
from typing import IO

import click

from ..problems import Problem

agent_option = click.option(
    "--agent",
    "own_agent",
    metavar="FILE.py:NAME",
    help="Your own graph or its factory, or langgraph.json[:GRAPH], in place of the demo agent."
    " Each turn calls its real model and tools.",
)


def load_own_agent(spec: str) -> str:
    """Load the agent until the command ends, and return the spec with an absolute path."""
    from ..user_agent.loading import reload
    from ..user_agent.project import absolute

    spec = absolute(spec)
    with redirect_stdout(sys.stderr):  # What the project prints must not end up in our output.
        agent = reload(spec)
    for note in agent.project.notes:
        click.echo(note, err=True)
    # What its factory holds open, such as a connection's thread, could keep the command alive.
    click.get_current_context().call_on_close(agent.close)
    return spec


def _read_code(_context: click.Context, _option: click.Parameter, file: IO[bytes] | None) -> str:
    from ..decoding import as_utf8, even_lines
    from ..sandbox.script import what_runs
    from ..sandbox.source import MAX_CHARS

    if file is None:
        return ""
    max_bytes = 8 * MAX_CHARS  # In UTF-32, the end of a line may take eight bytes.
    data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise Problem("--code takes at most {limit} characters.", limit=MAX_CHARS)
    text, _, note = as_utf8(data, "strict")
    if not text.strip():
        raise Problem("The file given to --code is empty.")
    if note:
        click.echo(note, err=True)
    code = even_lines(text).decode()
    if sentence := what_runs(code):
        click.echo(sentence, err=True)
    return code


code_option = click.option(
    "--code", type=click.File("rb"), callback=_read_code, help="The hooks of the policy `code`."
)


class WithPolicies(click.Command):
    """A command whose help ends with the built-in policies."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:  # noqa: ARG002
        from ..policies.spec import kinds

        rows = [("none", "Keeps everything.")]
        rows += [(str(kind()), str(kind.description)) for kind in kinds().values()]
        rows.append(("FILE.py:NAME", "Your own middleware."))
        with formatter.section("Policies, with their defaults (join them with +)"):
            formatter.write_dl(rows)
