"""Running one turn, and finishing one that failed or was cut off."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError

from .. import settings, tokens
from ..models.failures import explain
from ..problems import Problem
from ..storage.faults import is_damage, storage_problem
from ..storage.ledger import Turn, Unsent
from ..storage.memory import Memory
from ..teaching.demo_agent import Graph, agent_for
from ..values import INPUT_NODE, Message, Step
from .queue import Job, ordered_id
from .recorder import CallRecorder
from .request import Request, check_text, check_thread_id
from .workspace import Workspace

# `create_agent` allows 9,999, and a model that loops on a tool would spend them all.
MAX_STEPS = 200
NOT_RUN = "This call was not run: its turn failed."


def run_turn(workspace: Workspace, request: Request, job: Job | None = None) -> Turn | None:
    """Run a turn now. If the agent fails, the returned turn says so and the history stays."""
    job = job or Job(request)
    thread = check_thread_id(request.thread)
    if request.text is not None:
        check_text(request.text, settings.limits().message_chars)
        workspace.check_room(request.memory, thread)
    graph = agent_for(request, workspace.model_for)
    with workspace.lock(request.memory, thread):
        memory = workspace.memory(request.memory)
        if memory.checkpoints:
            graph = graph.copy({"checkpointer": job.stop.guard_saver(memory.saver)})
        turn = memory.ledger.last_turn(thread)
        # A new message finishes a turn that was cut off, and leaves one that failed behind.
        if turn and (turn.status == "open" or (turn.status == "failed" and request.text is None)):
            turn = _run(memory, graph, request, turn, job)
        if request.text is not None:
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
            turn = _run(memory, graph, request, new, job, is_tidy=is_tidy or not new.base)
    return turn


def reply_of(steps: Sequence[Step]) -> Message | None:
    """The answer that ends a turn."""
    for step in steps[-1:]:
        last = step.after[-1] if step.after else step.calls[-1].reply if step.calls else None
        if last and last.role == "assistant" and not last.tool_calls:
            return last
    return None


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
        policy=str(request.policy),
        scripted=request.scripted,
        base=head,
        tokens_before=last.tokens_so_far if last else 0,
    )


def _run(
    memory: Memory,
    graph: Graph,
    request: Request,
    turn: Turn,
    job: Job,
    *,
    is_tidy: bool = False,
) -> Turn:
    """`is_tidy` says that the history is known not to end on a call without its result."""
    thread = request.thread
    history = memory.history()
    has_started = history.head(thread) != turn.base
    policy_changed = turn.policy != str(request.policy)
    if policy_changed or turn.status != "open":
        turn = replace(turn, policy=str(request.policy), head=None, status="open", problem=None)
        memory.ledger.save_turn(thread, turn)
    if request.text is None:
        job.turn = turn.number

    def record(parent: str, call: dict[str, Any]) -> None:
        key = parent if memory.checkpoints else str(turn.number)
        memory.ledger.save_call(thread, key, memory.saver.serde.dumps_typed(call))

    callbacks = [job.stop, CallRecorder(job.stop.guard(record))]
    config: RunnableConfig = {"callbacks": callbacks, "recursion_limit": MAX_STEPS}
    if request.mistake != "no-thread-id":
        config |= memory.address(thread)
    problem = None
    try:
        entry = None
        if has_started:
            _reroute(memory, graph, thread, turn, policy_changed)
        else:
            results = [] if is_tidy else _missing_results(memory.messages(thread))
            entry = {"messages": [*results, *_input(memory, request, turn)]}
        job.stop.run(partial(_stream, graph, entry, config, job))
    except GraphRecursionError:
        problem = Problem(
            "The turn was ended after {limit} steps, as the model kept calling tools.",
            limit=MAX_STEPS,
        )
    except (Exception, SystemExit) as error:
        if is_damage(error):
            raise
        problem = storage_problem(error) or explain(error, request.model)
        memory.messages(thread)  # Raises if the cause is a checkpoint that does not decode.

    turn = replace(turn, head=history.head(thread))
    steps = memory.steps(thread, turn, history)
    if not problem and steps and steps[-1].interrupts:
        problem = Problem("A middleware paused the turn to ask a person, which is not supported.")
    replies = [c for step in steps for c in step.calls or () if c.purpose == "reply" and c.reply]
    turn = replace(
        turn,
        status="failed" if problem else "answered",
        problem=problem.to_data() if problem else None,
        tokens_sent=sum(tokens.count_tokens(call.sent) for call in replies),
        summary_tokens=sum(
            tokens.count_tokens([*c.sent, c.reply])
            for s in steps
            for c in s.calls or ()
            if c.purpose == "summary" and c.reply
        ),
        estimated=tokens.is_estimated(),
    )
    memory.ledger.save_turn(thread, turn)
    return turn


def _stream(graph: Graph, entry: Any, config: RunnableConfig, job: Job) -> None:
    durability: Any = "sync" if graph.checkpointer else None
    message_id = None
    events: Any = graph.stream(entry, config, stream_mode="messages", durability=durability)
    for chunk, metadata in events:
        # The stream also carries removals, tool results and the summarizer's words.
        if metadata["langgraph_node"] == "model":
            job.reply = (job.reply if chunk.id == message_id else "") + chunk.text
            message_id = chunk.id


def _reroute(memory: Memory, graph: Graph, thread: str, turn: Turn, policy_changed: bool) -> None:
    """Let a new graph take over, where the old one was about to run a node."""
    for step in memory.steps(thread, turn)[-1:]:
        due = set(step.next_nodes)
        if due and "tools" not in due and (policy_changed or not due <= graph.nodes.keys()):
            # The new hooks see the history, but a model that has spoken is not asked again.
            has_spoken = step.after and step.after[-1].role == "assistant"
            node = "model" if has_spoken else INPUT_NODE
            graph.update_state(memory.address(thread), {"messages": []}, as_node=node)


def _missing_results(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Providers reject a history in which a call has no result, in every later turn too."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            waiting = (call.id for call in message.tool_calls if call.id not in answered)
            return [{"role": "tool", "tool_call_id": id_, "content": NOT_RUN} for id_ in waiting]
        answered.add(message.tool_call_id)
    return []


def _input(memory: Memory, request: Request, turn: Turn) -> list[dict[str, str]]:
    messages = []
    if request.mistake == "resend-history":
        for earlier in memory.ledger.turns(request.thread, up_to=turn.number - 1):
            if reply := reply_of(memory.steps(request.thread, earlier)):
                messages.append({"role": "user", "content": earlier.text})
                messages.append({"role": "assistant", "content": reply.text})
    return [*messages, {"role": "user", "content": turn.text}]
