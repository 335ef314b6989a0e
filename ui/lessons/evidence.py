"""Whether a run can answer its lesson's question."""

from collections.abc import Iterator

from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.policies.upgrade import upgraded
from threadglass.agent.workspace.columns.outcome import Outcome
from threadglass.agent.workspace.columns.workbench import Workbench

from ..language import _, worded
from .findings import about_user
from .lesson import Lesson


def changes(
    workbench: Workbench, taught: Workbench, played: list[Outcome] | None
) -> dict[str, str]:
    """How the run departs from the lesson: a sentence for each kind of departure."""
    columns = [
        next((s for s in workbench.columns if s.origin == t.origin), None) for t in taught.columns
    ]
    found = {}
    for at, (column, original) in enumerate(zip(columns, taught.columns, strict=True)):
        if column is None:
            return {"users": _("{name} has been deleted.", name=original.name)}
        sharing = [other is not None and other.thread == column.thread for other in columns]
        if sharing != [other.thread == original.thread for other in taught.columns]:
            found["thread"] = _("A changed thread_id has joined or parted the lesson's threads.")
        if column.memory != original.memory:
            found["memory"] = _("The memory of {thread} was changed.", thread=column.thread)
        used = {column.policy, *(turn.policy for turn in (played[at].turns if played else ()))}
        policies = {str(parse_policy(upgraded(spec), allow_files=True)) for spec in used}
        if policies != {str(parse_policy(original.policy))} or column.mistake != original.mistake:
            found["policy"] = _("The policy of {thread} was changed.", thread=column.thread)
        # What ran counts, and not an edit that has yet to be run.
        elif played and any(turn.revision != original.revision for turn in played[at].turns):
            found["policy"] = _(
                "The code or the system prompt of {thread} was changed.", thread=column.thread
            )
        if played and played[at].was_interrupted:
            found["lines"] = _(
                "Lines of your own came among the lesson's in {thread}.", thread=column.thread
            )
    if workbench.context_window != taught.context_window:
        found["window"] = _("The context window was changed.")
    calls = (call for who in played or () for call in who.calls)
    if len({call.model for call in calls}) > 1:
        found["model"] = _("The model was changed on the way.")
    return found


def failures(lesson: Lesson, played: list[Outcome]) -> Iterator[str]:
    """Each user's first turn that went unanswered, unless the lesson is about that failure."""
    for who in played:
        for number, problem in who.unanswered:
            if problem is None:
                yield about_user(who, _("Turn {turn} is unfinished.", turn=number))
                break
            is_intended = lesson.intended_failure and lesson.intended_failure in str(problem)
            if not is_intended or (lesson.breaks_history and not who.violations):
                failed = _("Turn {turn} failed. {cause}", turn=number, cause=worded(problem))
                yield about_user(who, failed)
                break
