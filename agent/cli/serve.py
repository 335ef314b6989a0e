"""`threadglass serve`, which checks its options and then becomes Streamlit's server."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import click

from .options import agent_option, load_own_agent

APP = Path(__file__).parents[2] / "app.py"


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="8501, or the next that is free.")
@click.option(
    "--db",
    help="A SQLite path or a Postgres URL. A new database or one of Threadglass's becomes the"
    " workspace. Another agent's opens in Inspect, read-only.",
)
@agent_option
def serve(port: int | None, db: str | None, own_agent: str | None) -> None:
    """Open the app in local mode, on loopback."""
    os.environ["THREADGLASS_LOCAL"] = "1"
    if db:
        from ..checkpoints.external.database import is_ours_or_new

        is_ours_or_new(db)  # A file that cannot be opened is reported here, not on every page.
        os.environ["THREADGLASS_DB"] = db
    environment = dict(os.environ)
    if own_agent:
        from ..settings import data_dir

        # The data folder is fixed now, since the project's variables may include `HOME`.
        environment["THREADGLASS_DATA_DIR"] = str(data_dir())
        # The agent is loaded here only to report a fault. The server reads its `.env` for itself.
        environment["THREADGLASS_AGENT"] = load_own_agent(own_agent)
        click.get_current_context().close()
        click.echo("Each turn, and each replay, calls your agent's real model and tools.")

    command = [sys.executable, "-P", "-m", "streamlit", "run", str(APP)]
    command += ["--server.address=127.0.0.1", "--server.maxUploadSize=500"]
    # Loopback alone does not stop a web page that points its own host name at this machine.
    command += [f"--server.allowedHosts={host}" for host in ("127.0.0.1", "localhost")]
    if port:
        command.append(f"--server.port={port}")
    if os.name == "nt":
        # Windows cannot replace a process. Ctrl+C reaches both, and the server shuts itself down.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
