"""`--agent`."""

import sys
from contextlib import redirect_stdout

import click

from ..problems import Problem

agent_option = click.option(
    "--agent",
    "own_agent",
    metavar="FILE.py:NAME",
    help="Your own graph or its factory, or langgraph.json[:GRAPH], in place of the demo agent."
    " Each turn calls its real model and tools.",
)


def load_own_agent(spec: str, db: str | None) -> str:
    """Returns the spec with an absolute path."""
    from ..own.loading import reload
    from ..own.project import absolute
    from ..storage.external.database import is_ours_or_new

    with redirect_stdout(sys.stderr):
        agent = reload(spec := absolute(spec))
    # What its factory holds open, such as a connection's thread, could keep the command alive.
    click.get_current_context().call_on_close(agent.close)
    # After loading, since that may be what creates the agent's own database.
    if db and not is_ours_or_new(db):
        raise Problem("--db is another program's database. With --agent, name a new one.")
    return spec
