"""What is taken out of a thread: its messages, one step's state, or what a fork starts from."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from ..analysis.timeline import ever_said
from ..checkpoints.reader import History
from ..middleware.messages import to_openai
from ..middleware.values import Message
from ..values import Step
from .thread import Branch


def messages_now(history: History, where: Branch) -> bytes:
    steps = where.read(history)
    return thread_json(steps[-1].after if steps else ())


def all_said(history: History, where: Branch) -> bytes:
    return thread_json(ever_said(where.read(history)))


def thread_json(messages: Sequence[Message]) -> bytes:
    """Return the messages in OpenAI's format, as UTF-8."""
    encoder = json.JSONEncoder(ensure_ascii=False, indent=2)
    file = io.BytesIO()
    # It is written in pieces, since one emoji makes a whole string take four bytes a letter.
    for piece in encoder.iterencode({"messages": [to_openai(message) for message in messages]}):
        # `backslashreplace` writes half of a surrogate pair as JSON does.
        file.write(piece.encode(errors="backslashreplace"))
    return file.getvalue()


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
        steps.append(replace(step, fields_before=fields, fields_after={}, returned=(), calls=None))
    return steps


def context_of(history: History, thread: str) -> dict[str, Any]:
    """Return a guess at the thread's `runtime.context`, which no checkpoint holds."""
    return dict(islice(history.configurable(thread).items(), 20))
