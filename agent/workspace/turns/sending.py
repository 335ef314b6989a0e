"""A message on its way to becoming a turn.

It is stored when it is sent, and stays stored until its turn is. So a refusal, a failure ahead of
it or a crash leaves it unsent, to be retried or discarded, and never loses it.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from ... import settings
from ...models.failures import explain
from ...problems import Problem
from ..database.faults import is_damage, storage_problem
from ..database.ledger import Unsent
from .queue import Job, running_turns
from .request import MemoryKind, Request, check_text
from .turns import run_turn
from .workspace import Workspace

MAX_UNSENT = 200
_NO_MESSAGE = ""
"""The id under which a failed retry leaves its cause."""


def send(workspace: Workspace, *requests: Request) -> None:
    """Queue a turn for each. A `Problem` means that none was taken: the caller has the text."""
    check_sendable(workspace, requests)
    with workspace.queue.changed:  # If the first turn fails, it finds all the others behind it.
        for request in requests:
            _queue(workspace, [Job(request)])


def check_sendable(workspace: Workspace, requests: Sequence[Request]) -> None:
    for request in requests:
        check_text(request.text or "", settings.limits().message_chars)
    if workspace.outbox.count(workspace.memories()) >= MAX_UNSENT:
        raise Problem("{limit} messages are still unsent. Discard some.", limit=MAX_UNSENT)


def resend(workspace: Workspace, request: Request, first: Request | None = None) -> None:
    """Send the thread's unsent messages as `request` says, after `first` has finished its turn."""
    with workspace.queue.changed:
        jobs = [Job(first)] if first else []
        for message in unsent(workspace, request.memory, request.thread):
            said = replace(request, speaker=message.speaker, scripted=message.scripted)
            if message.text is not None:
                jobs.append(Job(replace(said, text=message.text), message.id))
        _queue(workspace, jobs)


def unsent(workspace: Workspace, kind: MemoryKind, thread: str) -> list[Unsent]:
    """The thread's messages that are not in this process's queue, oldest first."""
    with workspace.queue.changed:
        queued = {job.id for job in workspace.queue.jobs(thread)}
        return workspace.outbox.messages(kind, thread, but=queued)


def discard(
    workspace: Workspace,
    kind: MemoryKind,
    thread: str,
    chosen: Callable[[Unsent], bool] = lambda _: True,
) -> None:
    with workspace.queue.changed:
        for message in filter(chosen, unsent(workspace, kind, thread)):
            workspace.outbox.remove(kind, thread, message.id)


def _queue(workspace: Workspace, jobs: Sequence[Job]) -> None:
    """The jobs are of one thread."""
    limit = settings.limits().running_turns
    with workspace.queue.changed:
        for at, job in enumerate(jobs):
            kind, thread = job.request.memory, job.request.thread
            workspace.outbox.let_go(kind, thread, _NO_MESSAGE)
            try:
                # A turn that waits behind its own thread's adds nothing to what runs.
                if running_turns() >= limit and not workspace.queue.jobs(thread):
                    raise Problem(
                        "The server is running its limit of {limit} turns. Try again.", limit=limit
                    )
                workspace.outbox.store(kind, thread, _unsent(job, None))
                # An old run that the visitor goes on with becomes a thread of its own.
                workspace.old_runs(kind).release(thread)
            except Exception as error:
                _hold(workspace, jobs[at:], error)
                return
            workspace.queue.put(job, partial(_run, workspace))


def _run(workspace: Workspace, job: Job) -> None:
    thread, saver = job.request.thread, workspace.store.saver
    takes_turns = job.request.model.is_offline and not settings.is_local()
    try:
        with workspace.computing if takes_turns else nullcontext():
            turn = run_turn(workspace, job.request, job)
    except BaseException as error:  # Even `sys.exit` must not leave the thread busy.
        # Once the turn is on record, a retry must finish it rather than say it again. But the
        # backup that replaces a damaged file has no record of it.
        if job.turn is not None and not is_damage(error) and workspace.store.saver is saver:
            job.request = replace(job.request, text=None)
        with workspace.queue.changed:
            _hold(workspace, [job, *workspace.queue.take_waiting(thread)], error)
    else:
        # If this fails, the thread's next turn tries again.
        with suppress(Exception):
            workspace.erase_replaced_runs(job.request.memory, thread)
        with workspace.queue.changed:
            if turn and turn.problem and (behind := workspace.queue.take_waiting(thread)):
                _hold(workspace, behind, Problem("The turn before it did not finish."))


def _hold(workspace: Workspace, jobs: Sequence[Job], error: BaseException) -> None:
    problem = storage_problem(error) or explain(error, jobs[0].request.model)
    held = [(job.request.memory, job.request.thread, _unsent(job, problem)) for job in jobs]
    for entry in held:
        workspace.outbox.hold(*entry)
    if not storage_problem(error):
        with suppress(Exception):
            for entry in held:
                workspace.outbox.store(*entry)


def _unsent(job: Job, problem: Problem | None) -> Unsent:
    request = job.request
    return Unsent(
        id=_NO_MESSAGE if request.text is None else job.id,
        text=request.text,
        speaker=request.speaker,
        scripted=request.scripted,
        problem=problem.to_data() if problem else None,
    )
