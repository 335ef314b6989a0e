"""Where conversations come from. Each reader runs in the background, away from the session."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from streamlit.runtime.uploaded_file_manager import UploadedFile

from agent import settings
from agent.analysis.timeline import ever_said
from agent.history.reader import History, branch
from agent.problems import Problem
from agent.replay.background import Reader
from agent.replay.pausing import Pause
from agent.replay.sample import sample_conversations
from agent.replay.shelf import Shelf
from agent.replay.transcripts.conversation import Conversation
from agent.replay.transcripts.read import read_transcript

from ..inspect.source import Inspection
from ..uploads import release

MAX_THREADS = 200

Read = tuple[Sequence[Conversation], Sequence[Problem]]


class KeptFile:
    """An upload, moved to the disk."""

    def __init__(self, upload: UploadedFile) -> None:
        content = upload.getvalue()
        self.name, self.size = upload.name, len(content)
        self.digest = hashlib.sha256(content).hexdigest()
        self._shelf = Shelf([content])
        release(upload)

    def read(self, pause: Pause) -> Read:
        return read_text(self._shelf[0], pause)


def read_sample(_: Pause) -> Read:
    return sample_conversations(), ()


def read_text(content: bytes | str, pause: Pause) -> Read:
    transcript = read_transcript(content, pause=pause, public=not settings.is_local())
    return transcript.conversations, transcript.notes


def inspect_reader(source: Inspection) -> Reader:
    threads: list[str] = []
    if source.is_chosen:
        with source.open() as history:
            threads = list(source.threads(history))
    if not threads:
        raise Problem("Inspect lists no thread with messages.")
    notes: list[Problem] = []
    # Only the session can find a workspace, and only the thread that reads a file may open it.
    opened = nullcontext(history) if source.memory else replace(source).open()
    return lambda pause: (_said_in(opened, threads, notes, pause), notes)


def _said_in(
    opened: AbstractContextManager[History],
    threads: Sequence[str],
    notes: list[Problem],
    pause: Pause,
) -> Iterator[Conversation]:
    found, damaged = 0, []
    with opened as history:
        history.keeper.pause = pause
        for thread in threads[:MAX_THREADS]:
            pause()
            steps = branch(history.steps(thread))
            damaged += [thread] * any(step.uncertain for step in steps)
            if said := ever_said(steps):
                found += 1
                yield Conversation(thread, tuple(said))
    if not found:
        raise Problem("Inspect lists no thread with messages.")
    if (count := len(threads)) > (limit := MAX_THREADS):
        cut = Problem(
            "Only the newest {limit} of {count} threads are compared.", limit=limit, count=count
        )
        notes.append(cut)
    if names := ", ".join(damaged[:20]) + ", …" * (len(damaged) > 20):
        gaps = Problem(
            "These threads have unreadable steps, and may lack messages: {names}.", names=names
        )
        notes.append(gaps)
