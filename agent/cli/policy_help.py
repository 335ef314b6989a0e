"""The built-in policies, at the end of a command's help."""

import click

from ..policies.registry import kinds


class WithPolicies(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:  # noqa: ARG002
        listed = [(str(kind()), str(kind.description)) for kind in kinds().values()]
        own = ("FILE.py:NAME", "Your own middleware.")
        with formatter.section("Policies, with their defaults (join them with +)"):
            formatter.write_dl([("none", "Keeps everything."), *listed, own])
