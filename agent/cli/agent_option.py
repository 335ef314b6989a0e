"""`--agent`."""

import sys
from contextlib import redirect_stdout

import click

agent_option = click.option(
    "--agent",
    "own_agent",
    metavar="FILE.py:NAME",
    help="Your own graph or its factory, or langgraph.json[:GRAPH], in place of the demo agent."
    " Each turn calls its real model and tools.",
)


def load_own_agent(spec: str) -> str:
    """Returns the spec with an absolute path."""
    from ..user_agent.loading import reload
    from ..user_agent.project import absolute

    with redirect_stdout(sys.stderr):
        agent = reload(spec := absolute(spec))
    # What its factory holds open, such as a connection's thread, could keep the command alive.
    click.get_current_context().call_on_close(agent.close)
    return spec
