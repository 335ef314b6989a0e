"""What is taken out of a thread: its messages, one step's state, or what a fork starts from."""

import json
from dataclasses import replace
from itertools import islice
from typing import Any

from ..analysis.timeline import ever_said
from ..checkpoints.reader import History
from ..middleware.messages import to_openai
from ..settings import MB
from ..values import Step
from ..worker import Report
from .readers import Reader
from .thread import Branch


def thread_json(reader: Reader, where: Branch, all_said: bool) -> bytes:
    """Return a branch's messages now, or all that was said in it, as OpenAI's JSON in UTF-8."""
    content = bytearray()
    reader.call(_write_json, where, all_said, on_report=content.extend)
    return bytes(content)


def _write_json(history: History, where: Branch, all_said: bool, report: Report) -> None:
    """Report the file in parts, since a worker has no room for both a thread and its JSON."""
    steps = where.read(history)
    messages = ever_said(steps) if all_said or not steps else steps[-1].after
    encoder = json.JSONEncoder(ensure_ascii=False, indent=2)
    part = bytearray()
    for piece in encoder.iterencode({"messages": [to_openai(message) for message in messages]}):
        # `backslashreplace` writes half of a surrogate pair as JSON does.
        part += piece.encode(errors="backslashreplace")
        if len(part) > MB:
            report(part)
            part.clear()
    report(part)


def state_after(history: History, where: Branch, checkpoint: str) -> bytes:
    """Return a SQLite file that the stock `SqliteSaver` resumes from that checkpoint."""
    # This imports LangGraph's saver, which no other job needs.
    from ..checkpoints.external.state_file import state_file

    return state_file(history, where.thread, where.subgraph, checkpoint)


def steps_to_fork(history: History, where: Branch, with_fields: bool) -> list[Step]:
    """Return a branch's steps with their messages. Only a user's own agent takes the fields."""
    steps = []
    for step in where.read(history):
        fields = step.fields_before if with_fields else {}
        bare = replace(step, fields_before=fields, fields_after={}, returned=(), calls=None)
        steps.append(
            replace(bare, store_writes=(), unfinished_calls=(), unfinished_store_writes=())
        )
    return steps


def context_of(history: History, thread: str) -> dict[str, Any]:
    """Return a guess at the thread's `runtime.context`, which no checkpoint holds."""
    return dict(islice(history.configurable(thread).items(), 20))
