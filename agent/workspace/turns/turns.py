"""Running one turn, and finishing one that failed, paused or was cut off."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from ...approvals import answer_in, asked_calls
from ...middleware.recorder.table import RecordedCall, RecordedWrite, new_order
from ...middleware.values import Message
from ...models.failures import explain
from ...problems import Problem
from ...values import INPUT_NODE, RECORDS_STORE, STORE_NAME, UNNAMED_SUBGRAPH, Step
from ..database.faults import Damage, storage_problem
from ..database.ledger import Turn
from ..database.memory import Memory
from ..database.store_log import Chosen, made_in
from .agent import Context, Graph, messages_field, step_limit
from .logged_store import LoggedStore
from .queue import Runner
from .recording_store import RecordingStore
from .request import Request, check_text, check_thread_id
from .running import HookOutput, TurnRecorder, stream
from .workspace import Workspace

NOT_RUN = "This call was not run: its turn did not finish."


def run_turn(workspace: Workspace, request: Request, runner: Runner | None = None) -> Turn | None:
    """Run a turn now. If the agent fails, the returned turn says so and the history stays.

    Return None if there was nothing to run.
    """
    runner = runner or Runner()
    thread = check_thread_id(request.thread)
    if request.text is not None:
        check_text(request.text, workspace.max_message_chars)
        workspace.check_room(request.memory, thread)
    with workspace.lock(request.memory, thread), request.agent.during_turn(workspace.database):
        graph = request.agent.graph(request.model, workspace.model_for)
        graph, memory = request.agent.attach(
            graph, workspace.memory(request.memory), workspace.database
        )
        saver = runner.stop.guard_saver(memory.saver) if memory.checkpoints else None
        graph = graph.copy({"checkpointer": saver})
        if request.turn_id and not memory.ledger.is_queued(thread, request.turn_id):
            return None  # Another process has run or discarded it.

        last = memory.ledger.last_turn(thread)
        if last and _should_finish(last, request):
            last = _Attempt(memory, graph, request, runner).finish(last)
        if request.text is None:
            return last
        # A pause refuses a new message, unless the agent no longer has the node that paused.
        if last and last.status == "paused" and _has_due_nodes(graph, memory.steps(thread, last)):
            if request.may_answer:
                answering = replace(request, resume=(last.pause, request.text))
                return _Attempt(memory, graph, answering, runner).finish(last)
            if request.agent.takes_any_interrupt:
                raise Problem(
                    "The turn before it is paused, until its interrupt is answered in a column."
                )
            raise Problem("It came while a turn was waiting for Approve or Reject.")
        runner.stop.check()
        return _Attempt(memory, graph, request, runner).start(last)


def reply_of(steps: Sequence[Step]) -> Message | None:
    """Return the answer that ends a turn's steps, if they end with one."""
    if not steps:
        return None
    step, last = steps[-1], None
    if step.output:
        last = step.output
    elif step.after:
        last = step.after[-1]
    elif step.calls:  # An agent without a memory stores no messages.
        last = step.calls[-1].reply
    if last and last.role == "assistant" and not last.tool_calls:
        return last
    return None


def interrupts_of(turn: Turn, steps: Sequence[Step]) -> list[Any]:
    """Return what a paused turn asks. A user's own agent may ask several things, one by one."""
    if turn.asked:
        _id, value = turn.asked[0]
        return [value]
    return list(steps[-1].interrupts) if steps else []


def _should_finish(last: Turn, request: Request) -> bool:
    """Return True if the request first goes on with the thread's last turn."""
    if last.status == "paused":
        # A second click must not answer the next pause of the same turn.
        return request.resume is not None and request.resume[0] == last.pause
    if last.status == "failed":
        # Retry goes on with a failed turn, and a new message leaves that turn behind.
        return request.text is None and request.resume is None
    return last.status == "open"


class _Attempt:
    """One run of the graph for a turn. A turn that is retried or resumed has several."""

    def __init__(self, memory: Memory, graph: Graph, request: Request, runner: Runner) -> None:
        self._memory = memory
        self._graph = graph
        self._request = request
        self._runner = runner
        self._agent = request.agent
        self._thread = request.thread
        self._address = memory.address(request.thread)
        self._history = memory.history()
        self._save = partial(memory.ledger.save_turn, request.thread)
        self._output = HookOutput()

    def start(self, last: Turn | None) -> Turn:
        """Run the request's message as the turn after `last`."""
        base = self._history.head(self._thread)
        turn = replace(
            self._request.as_turn(),
            status="open",
            number=self._next_number(last, base),
            policy=str(self._agent),
            revision=self._agent.revision,
            started=new_order().hex(),
            base=base,
        )
        if last and last.number == turn.number:
            # The last turn left no checkpoint and frees its number. A typed one stays, as unsent.
            self._save(replace(last.queued_copy(last.problem), id=last.id))
            if last.scripted:
                self._memory.ledger.remove_queued(self._thread, last.id)
        self._save(turn)
        follows_answer = last is not None and last.status == "answered" and last.head == base
        may_have_open_calls = base is not None and not follows_answer
        return self._run(turn, lambda: self._first_input(turn, may_have_open_calls))

    def finish(self, turn: Turn) -> Turn:
        """Go on with a turn from its last checkpoint, under the request's agent."""
        resume = self._request.resume if turn.status == "paused" else None
        answer = None
        if resume:
            _pause, text = resume
            answer = self._take_answer(turn, text)
            turn = replace(turn, answers=[*turn.answers, text])
        policy, revision = str(self._agent), self._agent.revision
        is_new_agent = (turn.policy, turn.revision) != (policy, revision)
        turn = replace(
            turn, policy=policy, revision=revision, head=None, status="open", problem=None
        )
        self._save(turn)
        if self._history.head(self._thread) == turn.base:
            self._undo_writes(lambda write: write.id >= turn.started)
            return self._run(turn, lambda: self._first_input(turn, may_have_open_calls=True))

        done = self._memory.steps(self._thread, turn, self._history)
        # The hooks' output of earlier attempts carries over. What a failed hook printed is
        # dropped, since that hook is about to run again.
        parents = {step.parent for step in done}
        self._output.printed += [entry for entry in turn.printed if entry[0] in parents]

        def next_input() -> Command[Any] | None:
            redone = self._reroute(done, is_new_agent=is_new_agent and not resume)
            ids = {write.id for step in redone for write in step.store_writes}
            ids.update(write.id for step in done for write in step.unfinished_store_writes)
            self._undo_writes(lambda write: write.id in ids)
            return None if answer is None else Command(resume=answer)

        return self._run(turn, next_input)

    def _take_answer(self, turn: Turn, text: str) -> object:
        """Return what to resume the graph with. A text that is no answer stays queued."""
        steps = self._memory.steps(self._thread, turn, self._history)
        answer = answer_in(text, interrupts_of(turn, steps))
        if self._request.turn_id:
            self._memory.ledger.remove_queued(self._thread, self._request.turn_id)
        if turn.asked:
            interrupt_id, _value = turn.asked[0]
            return {interrupt_id: answer}
        return answer

    def _undo_writes(self, is_chosen: Chosen) -> None:
        """Take out of the logged Store what the nodes that are about to run again wrote to it."""
        is_own = made_in(self._request.memory, self._thread)
        erase_record = self._memory.ledger.erase_store_write
        self._memory.store_log.remove(lambda w: is_own(w) and is_chosen(w), erase_record)

    def _next_number(self, last: Turn | None, head: str | None) -> int:
        if last is None or last.head != head:
            # The thread is new, or another program has written to it.
            numbers = [step.turn for step in self._history.steps(self._thread)]
            return max([last.number if last else 0, *numbers]) + 1
        if self._memory.checkpoints and last.head == last.base:
            return last.number  # The last turn left no checkpoint, so the reader does not count it.
        return last.number + 1

    def _first_input(self, turn: Turn, may_have_open_calls: bool) -> Any:
        messages: list[Any] = []
        if may_have_open_calls:
            stored = self._memory.messages(self._thread, messages_field(self._graph))
            messages += _missing_results(stored)
        messages += self._agent.messages(turn.text, self._exchanges_before(turn))
        return self._agent.entry(self._graph, messages, self._address)

    def _exchanges_before(self, turn: Turn) -> Iterator[tuple[str, str]]:
        for earlier in self._memory.ledger.turns(self._thread, up_to=turn.number - 1):
            if reply := reply_of(self._memory.steps(self._thread, earlier)):
                yield earlier.text, reply.text

    def _reroute(self, done: Sequence[Step], *, is_new_agent: bool) -> Sequence[Step]:
        """Let another graph take over after the last new message, so that its own hooks see it.

        Return the steps after that message, which those hooks' steps replace.
        """
        if not done or not done[-1].next_nodes:
            return ()
        has_open_calls = bool(_missing_results(done[-1].after))
        if _has_due_nodes(self._graph, done) and (has_open_calls or not is_new_agent):
            return ()
        node, redone = _last_speaker(self._graph, done)
        update: dict[str, Any] = {messages_field(self._graph): []}
        self._graph.update_state(self._address, update, as_node=node)
        return redone

    def _run(self, turn: Turn, make_input: Callable[[], Any]) -> Turn:
        """Run the graph, and store how the turn ended."""
        max_steps, limit_config = step_limit(self._graph, self._agent.max_steps)
        interrupts = None
        try:
            interrupts = self._stream(turn, make_input(), limit_config)
            problem = self._pause_problem(interrupts)
        except GraphRecursionError:
            problem = Problem(
                "The turn was ended after {limit} steps, as the agent kept going round.",
                limit=max_steps,
            )
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Some libraries' errors are no `Exception`, as langmem's.
            problem = self._explain(error)
        turn = self._ended(turn, problem, interrupts)
        self._save(turn)
        return turn

    def _stream(
        self, turn: Turn, graph_input: Any, limit_config: RunnableConfig
    ) -> list[Interrupt] | None:
        stop = self._runner.stop
        recorder = TurnRecorder(stop.guard(lambda call: self._record(turn, call)))
        request, graph, address = self._request, self._graph, self._address
        metadata: dict[str, Any] = {RECORDS_STORE: True}
        context, record = self._agent.run_context(graph), partial(self._record_write, turn)
        # The graph is this turn's own copy.
        if self._agent.takes_logged_store:
            context = Context(request.whole_context)
            address = {"configurable": {"user_id": context.user_id, **address["configurable"]}}
            graph.store = LoggedStore(self._memory.store_log, request, record, stop)
            metadata[STORE_NAME] = request.store
        elif graph.store is not None:
            graph = graph.copy({"store": RecordingStore(graph.store, record, stop)})
        config: RunnableConfig = {
            "callbacks": [stop, recorder, self._output],
            "metadata": metadata,
            **limit_config,
            **self._agent.config(address),
        }
        if self._agent.answers_at_once(request.model):
            # Handing the work from thread to thread would be a third of it. No call can hang, so
            # a stop takes effect at the next write.
            return stream(graph, graph_input, config | {"max_concurrency": 1}, context, None)
        watcher = self._runner if self._runner.streams else None
        return stop.run(lambda: stream(graph, graph_input, config, context, watcher))

    def _record(self, turn: Turn, call: RecordedCall) -> None:
        if self._memory.checkpoints and call.thread != self._address["configurable"]["thread_id"]:
            # A subagent that was given a thread of its own takes itself for a main graph.
            call = call._replace(subgraph=call.subgraph or UNNAMED_SUBGRAPH)
        call = call._replace(parents=self._parents(turn, call.parents))
        self._memory.ledger.save_call(self._thread, call)

    def _record_write(self, turn: Turn, write: RecordedWrite) -> None:
        # A background job may write after the turn, and after its thread has been deleted.
        if self._memory.ledger.last_turn(self._thread):
            write = write._replace(parents=self._parents(turn, write.parents))
            self._memory.ledger.save_store_write(self._thread, write)

    def _parents(self, turn: Turn, known: Mapping[str, str]) -> Mapping[str, str]:
        """Return the checkpoints to file a record under."""
        if not self._memory.checkpoints:
            return {"": str(turn.number)}
        # A Python thread that a node starts does not know its task.
        return known or {"": self._history.head(self._thread) or ""}

    def _pause_problem(self, interrupts: list[Interrupt] | None) -> Problem | None:
        """Return why the turn cannot go on from its pause, if it paused and cannot."""
        if interrupts is None:
            return None
        asks_for_approval = asked_calls([interrupt.value for interrupt in interrupts])
        if not (asks_for_approval or self._agent.takes_any_interrupt):
            return Problem("A middleware paused the turn to ask a person, which is not supported.")
        if not self._memory.checkpoints:
            return Problem("A pause needs a checkpointer to go on from. Give this user a memory.")
        return None

    def _explain(self, error: BaseException) -> Problem:
        stored: list[Message] = []
        try:
            stored = self._memory.messages(self._thread, messages_field(self._graph))
        except Damage as damage:
            error = damage  # The real cause is a checkpoint that does not decode.
        return (
            self._agent.fault(error)
            or storage_problem(error)
            or explain(error, self._request.model, stored)
        )

    def _ended(
        self, turn: Turn, problem: Problem | None, interrupts: list[Interrupt] | None
    ) -> Turn:
        turn = replace(turn, status="answered" if interrupts is None else "paused")
        if problem:
            turn = replace(turn, status="failed", problem=problem.to_data())
        asked = []
        if interrupts and self._agent.takes_any_interrupt:
            asked = [[interrupt.id, _as_json(interrupt.value)] for interrupt in interrupts]
        return replace(
            turn,
            head=self._history.head(self._thread),
            printed=list(self._output.printed),
            asked=asked,
        )


def _as_json(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


def _has_due_nodes(graph: Graph, steps: Sequence[Step]) -> bool:
    """Return True if the graph has every node that was due to run after these steps."""
    return not steps or all(node in graph.nodes for node in steps[-1].next_nodes)


def _last_speaker(graph: Graph, steps: Sequence[Step]) -> tuple[str, Sequence[Step]]:
    """Return the graph's node that last added a message, and the steps after it.

    Going on from that node, a model is not asked twice.
    """
    for at, step in reversed(list(enumerate(steps))):
        old_ids = {message.id for message in step.before}
        if step.after and step.after[-1].id not in old_ids:
            for node in step.nodes:
                if node in graph.nodes:
                    return node, steps[at + 1 :]
    return INPUT_NODE, steps


def _missing_results(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Return a result for each tool call at the end that has none.

    Providers reject a history in which a call has no result, in every later turn too.
    """
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            return [
                {"role": "tool", "tool_call_id": call.id, "content": NOT_RUN}
                for call in message.tool_calls
                if call.id not in answered
            ]
        answered.add(message.tool_call_id)
    return []
