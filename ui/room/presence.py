"""What the Lessons and Exercises pages call. For a visitor in no room, each does nothing."""
# ruff: noqa: ARG001


def at_lesson(scenario: str, position: int, guess: str | None, is_revealed: bool) -> None:
    """Report a student's place and guess. For the instructor, draw the tally and the invitation."""


def at_exercise(name: str, passed: bool) -> None:
    """Report a student's place, and a pass."""


def hand_in(name: str, code: str) -> None:
    """Draw a student's button that hands in this code."""
