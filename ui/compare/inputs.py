"""Where conversations come from. Each reader runs in the background, away from the session."""

import hashlib
import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from streamlit.runtime.uploaded_file_manager import UploadedFile

from threadglass.agent import settings
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.headers import SQLITE_MAGIC
from threadglass.agent.checkpoints.external.upload import Upload, unpack
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.compare.background import Reader
from threadglass.agent.compare.databases import conversations_in
from threadglass.agent.compare.pausing import Pause
from threadglass.agent.compare.sample import sample_conversations
from threadglass.agent.compare.shelf import Shelf
from threadglass.agent.compare.transcripts.conversation import Conversation
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.problems import Problem

from ..inspect.source import Inspection, thread_limit
from ..uploads import release

MAX_THREADS = 200

Read = tuple[Iterable[Conversation], Sequence[Problem]]


class KeptFile:
    """An upload, moved to the disk."""

    def __init__(self, upload: UploadedFile) -> None:
        content = upload.getvalue()
        self.name, self.size = upload.name, len(content)
        self.digest = hashlib.sha256(content).hexdigest()
        self._shelf = Shelf([content])
        release(upload)

    def read(self, pause: Pause) -> Read:
        if not (content := self._shelf[0]).startswith(SQLITE_MAGIC):
            return read_text(content)
        notes: list[Problem] = []
        return _said_in(_as_database(content), None, notes, pause), notes


def read_sample(language: str, _: Pause) -> Read:
    return sample_conversations(language), ()


def read_text(content: bytes | str) -> Read:
    transcript = read_transcript(content, public=not settings.is_local())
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
    threads: Sequence[str] | None,
    notes: list[Problem],
    pause: Pause,
) -> Iterator[Conversation]:
    with opened as history:
        names = list(history.heads()) if threads is None else threads
        yield from conversations_in(history, names, notes, pause, MAX_THREADS)


@contextmanager
def _as_database(content: bytes) -> Iterator[History]:
    with tempfile.TemporaryDirectory() as folder:
        path = unpack(
            [Upload("", len(content), io.BytesIO(content))], Path(folder), settings.limits()
        )
        del content
        with open_database(str(path), thread_limit()) as history:
            yield history
