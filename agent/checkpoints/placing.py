"""Giving each recorded model call and Store write to exactly one step.

A record names the checkpoint that its node started from, and has a time. That checkpoint may have
several children or none, and with `durability="exit"` it is not even stored.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from ..values import ModelCall, Step, StoreWrite
from .recorded import Record, time_of
from .steps import StepBuilder, replies_in, with_purposes

_TOOL_NODE = "tools"


def with_records(
    steps: Sequence[Step],
    records: Iterable[Record],
    builder: StepBuilder,
    namespace: str,
    *,
    may_be_foreign: bool,
) -> list[Step]:
    """Return the steps that `builder` made of one graph, with their records.

    `may_be_foreign` says that the records are from another database, and may be another run's.
    """
    latest_steps = builder.latest_steps
    records = sorted(records, key=lambda record: record.id)
    in_order = sorted(steps, key=lambda step: step.checkpoint)
    if not records or not steps:
        return list(steps)
    candidates = _candidates(in_order, records, builder.origins, latest_steps)
    finished: dict[str, list[Record]] = defaultdict(list)
    unfinished: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.id in candidates:
            finished[_outcome(record, candidates[record.id]).checkpoint].append(record)
        elif record.checkpoint in latest_steps:
            # A thread's first input has no step before it.
            unfinished[latest_steps[record.checkpoint] or steps[0].checkpoint].append(record)
        elif at := bisect_right(in_order, record.time, key=lambda step: time_of(step.checkpoint)):
            # Its run ended before it stored a checkpoint. A record that is older than every step
            # is left out, since it belongs to steps that were pruned or deleted.
            unplaced = record._replace(value=None) if may_be_foreign else record
            unfinished[in_order[at - 1].checkpoint].append(unplaced)
    return [
        _filled(step, finished[step.checkpoint], unfinished[step.checkpoint], namespace)
        for step in steps
    ]


def _candidates(
    steps: Sequence[Step],
    records: Sequence[Record],
    origins: Mapping[str, str],
    stored: Container[str],
) -> dict[str, list[Step]]:
    """Return, by a record's id, the steps that its node may have led to. The earliest is first."""
    by_origin: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_origin[record.checkpoint].append(record)
    unstored = [record for record in records if record.checkpoint not in stored]
    times = [record.time for record in unstored]

    candidates: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        origin = origins.get(step.checkpoint)
        if origin is None or not (unstored or origin in by_origin):
            continue
        end = time_of(step.checkpoint)
        made = [record for record in by_origin.get(origin, ()) if origin and record.time <= end]
        if unstored:
            made += unstored[bisect_left(times, time_of(origin)) : bisect_right(times, end)]
        for record in made:
            candidates[record.id].append(step)
    return candidates


def _outcome(record: Record, candidates: Sequence[Step]) -> Step:
    """Return the step that a record led to. If runs overlapped, a call's reply tells them apart."""
    call = record.value
    if len(candidates) > 1 and isinstance(call, ModelCall) and call.reply:
        for step in candidates:
            if any(reply.id == call.reply.id for reply in replies_in(step)):
                return step
    return candidates[0]


def _filled(step: Step, finished: list[Record], unfinished: list[Record], namespace: str) -> Step:
    if not finished and not unfinished:
        return step
    calls = calls_in(finished)
    if len(step.nodes) == 1 and not step.follows_gap:
        calls = _with_node(calls, step.nodes[0], namespace)
    attempts = calls_in(unfinished)
    if len(step.next_nodes) == 1:
        attempts = _with_node(attempts, step.next_nodes[0], namespace)
    filled = replace(
        step,
        calls=calls or None,
        store_writes=store_writes_in(finished),
        unfinished_calls=tuple(_with_likely_purpose(call, step, namespace) for call in attempts),
        unfinished_store_writes=store_writes_in(unfinished),
        has_unreadable_calls=any(record.value is None for record in (*finished, *unfinished)),
    )
    return with_purposes(filled)


def calls_in(records: Iterable[Record]) -> tuple[ModelCall, ...]:
    return tuple(record.value for record in records if isinstance(record.value, ModelCall))


def store_writes_in(records: Iterable[Record]) -> tuple[StoreWrite, ...]:
    return tuple(record.value for record in records if isinstance(record.value, StoreWrite))


def _with_node(calls: Iterable[ModelCall], node: str, namespace: str) -> tuple[ModelCall, ...]:
    """Name the node of the graph's own calls. Earlier releases did not record it."""
    return tuple(
        replace(call, node=node) if call.node is None and call.subgraph == namespace else call
        for call in calls
    )


def _with_likely_purpose(call: ModelCall, step: Step, namespace: str) -> ModelCall:
    """Return an unfinished call, with the purpose `other` if a tool or its subagent made it."""
    tasks = call.subgraph.removeprefix(namespace).split("|")
    nodes = [task.partition(":")[0] for task in tasks]
    awaits_tools = bool(step.after and step.after[-1].tool_calls)
    if call.purpose == "reply" and (awaits_tools or _TOOL_NODE in (*nodes, call.node)):
        return replace(call, purpose="other")
    return call
