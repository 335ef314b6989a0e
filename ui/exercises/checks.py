"""Checks run outside the script, so that a click, another page or a reload cannot lose a pass."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from threadglass.agent.classroom.exercises.checking import Verdict, check
from threadglass.agent.classroom.exercises.work import save_code
from threadglass.agent.hosting import rooms

from .. import visitor
from ..room import member

# Few, since checks compute: a class that presses Check at once is served in order.
_WORKERS = ThreadPoolExecutor(2, "check")
STEPS = "check-steps"
"""The target that pages through a check's steps."""


@dataclass(frozen=True, slots=True)
class Check:
    exercise: str
    code: str
    verdict: Future[Verdict]


@dataclass
class _Latest:
    """Only one is kept, since it holds a conversation."""

    check: Check | None = None


def latest_check(name: str) -> Check | None:
    latest = visitor.page_state(_Latest).check
    return latest if latest and latest.exercise == name else None


def is_checking() -> bool:
    latest = visitor.page_state(_Latest).check
    return latest is not None and not latest.verdict.done()


def start_check(name: str, code: str) -> None:
    session, student, latest = visitor.session(), visitor.current(), visitor.page_state(_Latest)
    language, me, is_in_room = session.language, member.me(), member.membership() is not None
    earlier = latest_check(name)

    def run() -> Verdict:
        verdict = check(name, code, language)
        if verdict.reason is None:
            save_code(student.lessons, name, "passed", code)
            if is_in_room:  # The student may have gone on to another page.
                rooms.report_pass(me, name)
        return verdict

    if earlier and not earlier.verdict.done():
        if earlier.code == code:
            return
        earlier.verdict.cancel()
    session.selections.pop(STEPS, None)
    latest.check = Check(name, code, _WORKERS.submit(run))
