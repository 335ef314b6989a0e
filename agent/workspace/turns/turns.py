"""Running one turn, and finishing one that failed, paused or was cut off."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from ... import settings
from ...approvals import asked_calls
from ...middleware.recorder.table import Call
from ...middleware.tokens import count_tokens, is_estimated
from ...middleware.values import Message
from ...models.failures import explain
from ...problems import Problem
from ...values import Step
from ..database.faults import is_damage, storage_problem
from ..database.ledger import Turn, Unsent
from ..database.memory import Memory
from .agent import Graph, messages_field, step_limit
from .hook_output import HookOutput
from .queue import Job, ordered_id
from .recorder import TurnRecorder
from .request import Request, check_text, check_thread_id
from .resuming import can_go_on, missing_results, reroute
from .streaming import stream
from .workspace import Workspace


def run_turn(workspace: Workspace, request: Request, job: Job | None = None) -> Turn | None:
    """Run a turn now. If the agent fails, the returned turn says so and the history stays."""
    job = job or Job(request)
    thread = check_thread_id(request.thread)
    if request.text is not None:
        check_text(request.text, settings.limits().message_chars)
        workspace.check_room(request.memory, thread)
    graph = request.agent.graph(request.model, workspace.model_for)
    with workspace.lock(request.memory, thread):
        graph, memory = request.agent.attach(
            graph, workspace.memory(request.memory), workspace.store
        )
        saver = job.stop.guard_saver(memory.saver) if memory.checkpoints else None
        graph = graph.copy({"checkpointer": saver})
        turn = memory.ledger.last_turn(thread)
        if turn and _is_to_finish(turn, request):
            turn = _run(memory, graph, job, turn)
        if request.text is None:
            return turn
        # In an agent that lacks the hook which paused, a new message leaves the pause behind.
        if turn and turn.status == "paused" and can_go_on(graph, memory.steps(thread, turn)):
            if request.agent.takes_any_interrupt:
                raise Problem(
                    "The turn before it is paused, until its interrupt is answered in a column."
                )
            raise Problem("It came while a turn was waiting for Approve or Reject.")
        job.stop.check()
        new = _next_turn(memory, request, turn)
        if turn and turn.number == new.number and not turn.scripted:
            # It left no checkpoint, so the new turn takes its number and its record.
            displaced = Unsent(ordered_id(), turn.text, turn.speaker, False, turn.problem)
            memory.ledger.save_unsent(thread, displaced)
        is_tidy = turn is not None and turn.status == "answered" and turn.head == new.base
        memory.ledger.save_turn(thread, new)
        job.turn = new.number
        memory.ledger.remove_unsent(thread, job.id)
        return _run(memory, graph, job, new, is_tidy=is_tidy or not new.base)


def reply_of(steps: Sequence[Step]) -> Message | None:
    """The answer that ends a turn."""
    for step in steps[-1:]:
        last = step.after[-1] if step.after else step.calls[-1].reply if step.calls else None
        if last and last.role == "assistant" and not last.tool_calls:
            return last
    return None


def _is_to_finish(turn: Turn, request: Request) -> bool:
    if turn.status == "paused":
        # A second click must not answer the next pause of the same turn.
        return request.resume is not None and request.resume[0] == turn.pause
    # A new message finishes a turn that was cut off, and leaves one that failed behind.
    is_retry = request.text is None and request.resume is None
    return turn.status == "open" or (turn.status == "failed" and is_retry)


def _next_turn(memory: Memory, request: Request, last: Turn | None) -> Turn:
    history = memory.history()
    head = history.head(request.thread)
    if last and last.head == head:
        never_started = memory.checkpoints and last.head == last.base
        number = last.number + (not never_started)
    else:
        # Another program has written to this thread.
        number = max((step.turn for step in history.steps(request.thread)), default=0) + 1
    return Turn(
        number=number,
        text=request.text or "",
        speaker=request.speaker,
        policy=str(request.agent),
        revision=request.agent.revision,
        scripted=request.scripted,
        base=head,
        tokens_before=last.tokens_so_far if last else 0,
    )


def _run(memory: Memory, graph: Graph, job: Job, turn: Turn, *, is_tidy: bool = False) -> Turn:
    """`is_tidy` says that the history is known not to end on a call without its result."""
    request, thread, history = job.request, job.request.thread, memory.history()
    policy, revision = str(request.agent), request.agent.revision
    is_new_agent = (turn.policy, turn.revision) != (policy, revision)
    resume = request.resume if turn.status == "paused" else None
    if is_new_agent or turn.status != "open":
        turn = replace(
            turn, policy=policy, revision=revision, head=None, status="open", problem=None
        )
        memory.ledger.save_turn(thread, turn)
    if request.text is None:
        job.turn = turn.number
    has_started = history.head(thread) != turn.base
    done = memory.steps(thread, turn, history) if has_started else []
    # Counted as they are made, so that a turn is decoded only to be shown.
    costs = [_cost(c.purpose, c.sent, c.reply) for step in done for c in step.calls or ()]

    def record(call: Call) -> None:
        if not memory.checkpoints:
            call = call._replace(parents={"": str(turn.number)})
        memory.ledger.save_call(thread, call)
        costs.append(_cost(call.purpose, call.sent, call.reply))

    # What a failed hook printed goes, as it is about to run again.
    output = HookOutput([entry for entry in turn.printed if entry[0] in {s.parent for s in done}])
    max_steps, limiting = step_limit(graph, request.agent.max_steps)
    callbacks = [job.stop, TurnRecorder(job.stop.guard(record)), output]
    config: RunnableConfig = {"callbacks": callbacks}
    config |= limiting | request.agent.config(memory.address(thread))
    field, problem, interrupts = messages_field(graph), None, None
    try:
        entry: Any = Command(resume=resume[1]) if resume and resume[1] is not None else None
        if has_started:
            reroute(graph, memory.address(thread), done, is_new_agent and not resume)
        else:
            results = [] if is_tidy else missing_results(memory.messages(thread, field))
            said = request.agent.messages(turn.text, _exchanges(memory, thread, turn))
            entry = request.agent.entry(graph, [*results, *said], memory.address(thread))
        on_reply = partial(setattr, job, "reply")
        context = request.agent.run_context(graph)
        interrupts = job.stop.run(partial(stream, graph, entry, config, context, on_reply))
    except GraphRecursionError:
        problem = Problem(
            "The turn was ended after {limit} steps, as the model kept calling tools.",
            limit=max_steps,
        )
    except (Exception, SystemExit) as error:
        problem = request.agent.fault(error)
        if is_damage(error) and not problem:
            raise
        problem = problem or storage_problem(error) or explain(error, request.model)
        memory.messages(thread, field)  # Raises if the cause is a checkpoint that does not decode.
    is_paused, takes_any = interrupts is not None, request.agent.takes_any_interrupt
    if is_paused and not takes_any and not asked_calls([each.value for each in interrupts or ()]):
        problem = Problem("A middleware paused the turn to ask a person, which is not supported.")
    elif is_paused and not memory.checkpoints:
        problem = Problem("A pause needs a checkpointer to go on from. Give this user a memory.")
    turn = replace(
        turn,
        head=history.head(thread),
        status="failed" if problem else "paused" if is_paused else "answered",
        problem=problem.to_data() if problem else None,
        tokens_sent=sum(sent for sent, _ in costs),
        summary_tokens=sum(summary for _, summary in costs),
        estimated=is_estimated(),
        printed=list(output.printed),
        asked=[[each.id, _as_json(each.value)] for each in interrupts or () if takes_any],
    )
    memory.ledger.save_turn(thread, turn)
    return turn


def _as_json(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


def _cost(purpose: str, sent: Sequence[Any], reply: Any) -> tuple[int, int]:
    """What a call adds to a turn's `tokens_sent` and `summary_tokens`."""
    if not reply:
        return 0, 0
    return (0, count_tokens([*sent, reply])) if purpose == "summary" else (count_tokens(sent), 0)


def _exchanges(memory: Memory, thread: str, turn: Turn) -> Iterator[tuple[str, str]]:
    for earlier in memory.ledger.turns(thread, up_to=turn.number - 1):
        if reply := reply_of(memory.steps(thread, earlier)):
            yield earlier.text, reply.text
