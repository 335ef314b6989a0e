"""Sending messages, and sending again those that could not start.

A message is stored as a queued turn before `send` returns. So a refusal, a failure ahead of it or
a crash leaves it unsent, to be retried or discarded. If it cannot be stored, `send` raises and the
caller still has the text.
"""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from ... import settings
from ...models.failures import explain
from ...problems import Problem
from ..database.faults import storage_problem
from ..database.ledger import Turn, new_turn_id
from .queue import Runner, running_limit_problem
from .request import MemoryKind, Request, check_text
from .turns import run_turn
from .workspace import Workspace

MAX_UNSENT = 200


def send(workspace: Workspace, *requests: Request) -> None:
    """Queue a turn for each request. If this raises, no turn was queued."""
    check_sendable(workspace, requests)
    # Under this lock, a first turn that fails at once still finds the others behind it.
    with workspace.queue.changed:
        _enqueue(workspace, _store(workspace, requests))


def check_sendable(workspace: Workspace, requests: Sequence[Request]) -> None:
    for request in requests:
        check_text(request.text or "", settings.limits().message_chars)
    ledgers = [memory.ledger for memory in workspace.memories().values()]
    if sum(sum(ledger.queued_threads().values()) for ledger in ledgers) >= MAX_UNSENT:
        raise Problem("{limit} messages are still unsent. Discard some.", limit=MAX_UNSENT)


def resend(workspace: Workspace, request: Request, first: Request | None = None) -> None:
    """Send the thread's unsent messages with the agent and the model of `request`.

    `first` goes ahead of them. It retries or resumes the thread's last turn.
    """
    ledger = workspace.memory(request.memory).ledger
    with workspace.queue.changed:
        requests = [first] if first else []
        for turn in unsent(workspace, request.memory, request.thread):
            ledger.set_queued_problem(request.thread, turn, None)
            requests.append(replace(request.saying(turn), turn_id=turn.id))
        if requests:
            workspace.old_runs(request.memory).release(request.thread)
        _enqueue(workspace, requests)


def unsent(workspace: Workspace, kind: MemoryKind, thread: str) -> list[Turn]:
    """Return the thread's queued turns that this process is not about to run, oldest first."""
    with workspace.queue.changed:
        due = {request.turn_id for request in workspace.queue.requests(thread)}
        return [turn for turn in workspace.memory(kind).ledger.queued(thread) if turn.id not in due]


def discard(
    workspace: Workspace, kind: MemoryKind, thread: str, *, only_scripted: bool = False
) -> None:
    """Delete the thread's unsent messages."""
    with workspace.queue.changed:
        workspace.failures.pop((kind, thread), None)
        for turn in unsent(workspace, kind, thread):
            if turn.scripted or not only_scripted:
                workspace.memory(kind).ledger.remove_queued(thread, turn.id)


def _store(workspace: Workspace, requests: Sequence[Request]) -> list[Request]:
    """Store a queued turn for each request, and return the requests with those turns' ids."""
    stored: list[Request] = []
    try:
        for request in requests:
            # An old run that the visitor goes on with becomes a thread of its own.
            workspace.old_runs(request.memory).release(request.thread)
            request = replace(request, turn_id=new_turn_id())
            workspace.memory(request.memory).ledger.save_turn(request.thread, request.as_turn())
            stored.append(request)
    except Exception:
        with suppress(Exception):
            for request in stored:
                ledger = workspace.memory(request.memory).ledger
                ledger.remove_queued(request.thread, request.turn_id or "")
        raise
    return stored


def _enqueue(workspace: Workspace, requests: Sequence[Request]) -> None:
    refusal = None
    for request in requests:
        workspace.failures.pop((request.memory, request.thread), None)
        # A turn that waits behind another of its own thread adds nothing to what runs.
        if not workspace.queue.runner(request.thread):
            # After one refusal the rest are refused too, so that no line overtakes another.
            refusal = refusal or running_limit_problem()
            if refusal:
                _leave_unsent(workspace, [request], refusal)
                continue
        workspace.queue.put(request, partial(_run_in_background, workspace))


def _run_in_background(workspace: Workspace, request: Request, runner: Runner) -> None:
    queue, thread = workspace.queue, request.thread
    shares_the_processor = request.model.is_offline and not settings.is_local()
    try:
        if request.in_order:
            queue.wait_until_first(request, runner.stop)
        with workspace.computing if shares_the_processor else nullcontext():
            turn = run_turn(workspace, request, runner)
    except BaseException as error:  # Even `sys.exit` must not leave the thread busy.
        with queue.changed:
            _leave_unsent(workspace, [request, *queue.take_waiting(thread)], error)
        return
    with suppress(Exception):  # If this fails, the thread's next turn tries again.
        workspace.erase_replaced_runs(request.memory, thread)
    if turn and turn.problem:
        with queue.changed:
            if waiting := queue.take_waiting(thread):
                _leave_unsent(workspace, waiting, Problem("The turn before it did not finish."))


def _leave_unsent(workspace: Workspace, requests: Sequence[Request], error: BaseException) -> None:
    """Record why these requests, all of one thread, did not run."""
    storage_fault = storage_problem(error)
    problem = storage_fault or explain(error, requests[0].model)
    for request in requests:
        workspace.failures[request.memory, request.thread] = problem
    if storage_fault:
        return  # Another write would fail too, after a long wait.
    with suppress(Exception):
        for request in requests:
            if request.turn_id:
                ledger = workspace.memory(request.memory).ledger
                ledger.set_queued_problem(request.thread, request.as_turn(), problem)
