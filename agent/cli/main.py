"""The `threadglass` command."""

import io
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from ..problems import Problem
from .printing import printable

# Each command is the function of that name in the module of that name.
_COMMANDS = {
    "serve": "Open the app in local mode, on loopback.",
    "say": "Send messages to a thread.",
    "steps": "List the steps in a database, and what each changed.",
    "trace": "Find the step that lost a fact.",
    "audit": "Find the names, numbers and identifiers that steps lost.",
    "compare": "Replay conversations under several policies, and score each.",
    "check": "Play a scenario, and fail if the agent forgets.",
    "report": "Write what a thread lost as one HTML file.",
}


class _Commands(click.Group):
    """Imports a command only when it is used, so that `steps` need not wait for LangChain."""

    def list_commands(self, ctx: click.Context) -> list[str]:  # noqa: ARG002
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:  # noqa: ARG002
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:  # noqa: ARG002
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f".{cmd_name}", __package__), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Run `serve` if no command is named."""
        if not args or (args[0].startswith("-") and args[0] not in ("--help", "--version")):
            args = ["serve", *args]
        return super().parse_args(ctx, args)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Run the command, and print any error as one line."""
        kwargs["standalone_mode"] = False
        # On Windows, click would read a message such as "Why?" as a file pattern.
        kwargs["windows_expand_args"] = False
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A terminal that lacks some letter must not end the command.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            sys.exit(super().main(*args, **kwargs) or 0)
        except click.ClickException as error:
            _fail(error.format_message(), error.exit_code)
        except click.Abort:
            _fail("interrupted", 130)
        except (Problem, OSError) as error:
            _fail(str(error), 1)


@click.group("threadglass", cls=_Commands)
@click.version_option(package_name="threadglass")
def main() -> None:
    """See what a LangGraph agent remembers, and which middleware made it forget.

    With no command, opens the app.
    """


def _fail(message: str, status: int) -> NoReturn:
    click.echo("threadglass: " + printable(message.replace("\n", " ")), err=True)
    sys.exit(status)
