"""Where conversations come from: the sample, a transcript or a database's threads.

A page's conversations are kept in files, so that the server holds none of them. A worker process
that only reads a transcript imports this module, which therefore must not import LangChain.
"""

import pickle
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .. import settings
from ..checkpoints.external.headers import SQLITE_MAGIC
from ..problems import Problem
from ..values import Step
from ..worker import Report
from .transcripts.conversation import Conversation, Definitions
from .transcripts.definitions import definitions_in
from .transcripts.read import read_transcript

if TYPE_CHECKING:
    from ..checkpoints.reader import History

T = TypeVar("T")

SAMPLE_SPECS = (
    "none",
    "trim",
    "trim:tokens=2000,keep_tokens=1000",
    "summarize",
    "pin",
    "recall:tokens=8000",
)
MAX_THREADS = 200

_LONGEST_NAME = 200
_MOST_DAMAGED_NAMES = 20
# A conversation within both of these is replayed in less time than a worker process takes to start.
_SHORT_MESSAGES = 300
_SHORT_CHARS = 200_000


class FileList(Sequence[T]):
    """A read-only list whose items are pickled in a file, `batch` items at a time.

    The object itself is small, so a worker can hand it to the server in place of the items. The
    file must lie in a `ScratchFolder`, where only our own processes write.
    """

    def __init__(self, path: Path, items: Iterable[T], batch: int = 1) -> None:
        self._path = path
        self._batch = batch
        self._length = 0
        self._offsets = array("Q")
        remaining = iter(items)
        with path.open("wb") as file:
            while chunk := list(islice(remaining, batch)):
                self._length += len(chunk)
                self._offsets.append(file.tell())
                pickle.dump(chunk, file)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: Any) -> Any:
        number, within = divmod(range(self._length)[position], self._batch)
        return self._chunk(number)[within]

    def __iter__(self) -> Iterator[T]:
        for number in range(len(self._offsets)):
            yield from self._chunk(number)

    def _chunk(self, number: int) -> list[T]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offsets[number])
                chunk: list[T] = pickle.load(file)
        except FileNotFoundError:
            # A host may empty its temporary folder at any time.
            raise Problem("These results are no longer on this server. Compare again.") from None
        return chunk


@dataclass(frozen=True)
class Dataset:
    """Conversations that have been read, and are ready to be compared."""

    conversations: Sequence[Conversation]
    names: Sequence[str]
    notes: Sequence[Problem] = ()
    """These say what the source held that was left out."""
    long: frozenset[int] = frozenset()
    """The positions of the conversations that only a worker process may replay."""
    guessed_encoding: str | None = None


@cache
def sample_conversations(language: str) -> tuple[Conversation, ...]:
    """Return one long chat with tools and probes, in the page's language. A model invented it."""
    path = Path(__file__).with_name(f"sample.{language}.jsonl")
    return read_transcript(path.read_text(encoding="utf-8")).conversations


def sample_dataset(language: str) -> Dataset:
    conversations = sample_conversations(language)
    return Dataset(conversations, [conversation.name for conversation in conversations])


def read_upload(report: Report, folder: Path, path: Path, encoding: str | None = None) -> Dataset:
    """Read a transcript or a SQLite database into `folder`. This is a worker's job."""
    if is_database(path):
        return read_database(report, folder, str(path))
    transcript = read_transcript(
        path.read_bytes(), public=not settings.is_local(), encoding=encoding
    )
    dataset = store(folder, transcript.conversations, transcript.notes)
    return replace(dataset, guessed_encoding=transcript.guessed_encoding)


def read_pasted(_: Report, folder: Path, path: Path) -> Dataset:
    """Read a pasted transcript into `folder`. This is a worker's job."""
    text = path.read_bytes().decode(errors="surrogatepass")
    transcript = read_transcript(text, public=not settings.is_local())
    return store(folder, transcript.conversations, transcript.notes)


def read_database(
    _: Report, folder: Path, location: str, search: str = "", calls: str = ""
) -> Dataset:
    """Read the threads whose names hold `search` into `folder`. This is a worker's job.

    `calls` is the database of `CallRecorder`, if it is another one.
    """
    from ..checkpoints.external.database import open_database

    wanted = search.strip().casefold()
    with open_database(location, calls) as history:
        threads = [thread for thread in history.heads() if wanted in thread.casefold()]
        return store_threads(folder, history, threads)


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


def store_threads(folder: Path, history: "History", threads: Sequence[str]) -> Dataset:
    """Write the first `MAX_THREADS` of the threads into `folder`, one at a time."""
    notes: list[Problem] = []
    if len(threads) > MAX_THREADS:
        notes.append(
            Problem(
                "Only the newest {limit} of {count} threads are compared.",
                limit=MAX_THREADS,
                count=len(threads),
            )
        )
    return store(folder, conversations_in(history, threads[:MAX_THREADS], notes), notes)


def conversations_in(
    history: "History", threads: Sequence[str], notes: list[Problem]
) -> Iterator[Conversation]:
    """Yield all that was ever said in each thread. At the end, note what may be missing."""
    from ..analysis.timeline import ever_said
    from ..checkpoints.reader import branch

    has_messages = False
    have_tools_changed = False
    damaged = []
    for thread in threads:
        steps = branch(history.steps(thread))
        if any(step.uncertain for step in steps):
            damaged.append(thread)
        if said := ever_said(steps):
            has_messages = True
            first, *others = _tools_of(steps) or [()]
            have_tools_changed |= bool(others)
            yield Conversation(thread, tuple(said), tools=first)
    refusals = history.refusals()
    if not has_messages:
        raise refusals[0] if refusals else Problem("There is no thread with messages.")
    notes += refusals
    if have_tools_changed:
        notes.append(Problem("The tools change. Only the first definitions were read."))
    if history.without_wal:
        notes.append(
            Problem(
                "There is no -wal file with this database. If it was copied while its agent was"
                " running, threads or their newest turns may be missing."
            )
        )
    if damaged:
        names = ", ".join(damaged[:_MOST_DAMAGED_NAMES])
        if len(damaged) > _MOST_DAMAGED_NAMES:
            names += ", …"
        notes.append(
            Problem(
                "These threads have unreadable steps, and may lack messages: {names}.", names=names
            )
        )


def _tools_of(steps: Sequence[Step]) -> list[Definitions]:
    """Return the tools that the first recorded reply was offered, and each change to them."""
    calls = (call for step in steps for call in step.calls or ())
    offered = (call.tools for call in calls if call.purpose == "reply" and call.tools)
    return [definitions_in(list(tools)) for tools, _ in groupby(offered)]


def store(folder: Path, conversations: Iterable[Conversation], notes: Sequence[Problem]) -> Dataset:
    names: list[str] = []
    long: set[int] = set()

    def noting_each() -> Iterator[Conversation]:
        for position, conversation in enumerate(conversations):
            names.append(conversation.name[:_LONGEST_NAME])
            if _is_long(conversation):
                long.add(position)
            yield conversation

    stored = FileList(folder / "conversations", noting_each())
    return Dataset(stored, FileList(folder / "names", names, batch=100), notes, frozenset(long))


def _is_long(conversation: Conversation) -> bool:
    parts = sum(1 + len(message.tool_calls) for message in conversation.messages)
    chars = sum(len(message.full_text) for message in conversation.messages)
    chars += sum(len(probe.ask) for probe in conversation.probes)
    chars += len(repr(conversation.tools))
    return parts > _SHORT_MESSAGES or chars > _SHORT_CHARS
