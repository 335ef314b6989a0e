"""The options that say which threads a command reads, and where their calls are on record."""

import click

thread_option = click.option("--thread", help="Only this thread.")
calls_option = click.option(
    "--calls", metavar="DB", help="The database of CallRecorder, if it is not the checkpoints'."
)
