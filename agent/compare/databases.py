"""A database's threads as conversations to replay."""

from collections.abc import Iterator, Sequence

from ..analysis.timeline import ever_said
from ..checkpoints.reader import History, branch
from ..problems import Problem
from .pausing import Pause, go_on
from .transcripts.conversation import Conversation


def conversations_in(
    history: History,
    threads: Sequence[str],
    notes: list[Problem],
    pause: Pause = go_on,
    limit: int | None = None,
) -> Iterator[Conversation]:
    """All that was ever said in each. What is left out is added to `notes` at the end."""
    found, damaged = 0, []
    for thread in threads[:limit]:
        pause()
        steps = branch(history.steps(thread))
        damaged += [thread] * any(step.uncertain for step in steps)
        if said := ever_said(steps):
            found += 1
            yield Conversation(thread, tuple(said))
    if not found:
        raise Problem("There is no thread with messages.")
    if limit and (count := len(threads)) > limit:
        cut = Problem(
            "Only the newest {limit} of {count} threads are compared.", limit=limit, count=count
        )
        notes.append(cut)
    if names := ", ".join(damaged[:20]) + ", …" * (len(damaged) > 20):
        gaps = Problem(
            "These threads have unreadable steps, and may lack messages: {names}.", names=names
        )
        notes.append(gaps)
