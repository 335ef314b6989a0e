"""What a panel shows, and so where a click leads."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Selection:
    """The turn and the step that a panel shows. Where a field is `None`, the panel chooses."""

    turn: int | None = None
    step: int | None = None
    choice: str | None = None
    """The name of a tab, or a checkpoint's id, which then picks the step."""
    unfolded: bool = False
    call: int | None = None
    """The index of a bar of the context window. Its call is then shown in place of a step."""
