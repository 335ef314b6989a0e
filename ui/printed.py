"""What a visitor's own code printed."""

from collections.abc import Iterator

from threadglass.agent.values import Step
from threadglass.agent.workspace.database.ledger import Turn

from .language import _
from .markup import tag, text


def printed_notes(turn: Turn, step: Step | None) -> Iterator[str]:
    """At that step. A hook that failed has none, so its output follows the turn's last."""
    # Without a checkpointer, no step has a parent to tell it by.
    is_any = step is not None and step.checkpoint == f"{turn.number}.0"
    for parent, hook, output in turn.printed:
        if (
            step is None
            or is_any
            or parent == step.parent
            or parent == turn.head == step.checkpoint
        ):
            yield printed_note(hook, output)


def printed_note(name: str, output: str) -> str:
    label = text("dim", _("{name} printed", name=name), "div")
    return tag("div", "printed", label, text("", output.removesuffix("\n"), "pre"))
