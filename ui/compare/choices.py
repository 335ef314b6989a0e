"""What a visitor has chosen to compare, and starting a comparison of it."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Literal, NamedTuple, Self

from cachetools import cached

from threadglass.agent import settings
from threadglass.agent.analysis.cost import DEFAULT_PRESET, DEFAULT_PRICES, Prices
from threadglass.agent.analysis.matching import check_fact
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.compare import sources
from threadglass.agent.compare.export import summarizes
from threadglass.agent.compare.jobs import ReadingJob, Results, Setup, results_of, start_comparison
from threadglass.agent.compare.sources import Dataset
from threadglass.agent.middleware import tokens
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.code import STARTER
from threadglass.agent.policies.spec import Policy, parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.scratch import ScratchFolder
from threadglass.agent.worker import Job
from threadglass.agent.workspace.turns.documents import read_code, write_code
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..inspect.source import resumed_inspection
from ..last_tab import resumed_state
from ..threads.controls import HOME
from ..visitor import Selection

MAX_POLICIES = 16
MAX_FACTS = 20
MAX_PROBES = 20
HOOKS_DOCUMENT = "compare-code"
_SAMPLE_POLICIES = tuple(map(parse_policy, sources.SAMPLE_SPECS))

SourceKind = Literal["sample", "upload", "paste", "inspect"]


class KeptFile:
    """An upload or a pasted text, kept on the disk and not in the server's memory."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.size = len(content)
        self.digest = hashlib.sha256(content).hexdigest()
        self._folder = ScratchFolder()
        self.path = self._folder.path / "input"
        self.path.write_bytes(content)

    @cached_property
    def is_in_another_encoding(self) -> bool:
        """Whether the file is neither text in UTF-8 nor a database."""
        try:
            if sources.is_database(self.path):
                return False
            with self.path.open(encoding="utf-8") as file:
                return any("\0" in piece for piece in iter(partial(file.read, 65_536), ""))
        except UnicodeDecodeError:
            return True
        except FileNotFoundError:
            return False


class Origin(NamedTuple):
    """What a comparison was made from, apart from its `Setup`."""

    kind: SourceKind
    identity: object
    """This tells the conversations from others of the same kind."""
    name: str = "sample"
    code: str = ""
    """The text of the policy `code`, if that was compared."""


class Attempt(NamedTuple):
    job: Job[Results]
    origin: Origin
    files: object
    """This reference keeps the input and the results on the disk."""


@dataclass
class Choices:
    """The page's state. Policies and facts stay as typed, so that a faulty one stays in view."""

    source: SourceKind = "sample"
    pasted: KeptFile | None = None
    file: KeptFile | None = None
    encoding: str | None = None
    """The encoding that was named for the file, in place of a guess."""
    uploads: int = 0
    policies: list[str] = field(default_factory=lambda: list(map(str, _SAMPLE_POLICIES)))
    watch: list[str] = field(default_factory=list)
    probes: tuple[Probe, ...] = ()
    budget: int | None = None
    """The most tokens that a call of the best choice may have, with its prompt and tools."""
    preset: str = DEFAULT_PRESET
    prices: Prices = DEFAULT_PRICES
    is_asked: bool = False
    """Whether Compare was clicked, and its comparison is still to start."""
    latest: Attempt | None = None
    earlier: Attempt | None = None
    """The last attempt before `latest` that gave results. They outlast a fault or Cancel."""
    is_edited: bool = False

    def for_new_tab(self) -> Self:
        return replace(self)

    @property
    def own(self) -> Attempt | None:
        """The visitor's last attempt that gave results."""
        if self.latest and self.latest.job.result:
            return self.latest
        return self.earlier

    @property
    def results(self) -> Results:
        """The results to show: the visitor's own, or else the sample's."""
        if self.own and self.own.job.result:
            return self.own.job.result
        return _sample_results(visitor.session().language, tokens.is_estimated())

    @property
    def origin(self) -> Origin:
        return self.own.origin if self.own else Origin("sample", visitor.session().language)

    @property
    def has_code(self) -> bool:
        for spec in self.policies:
            with suppress(Problem):
                if parsed(spec).has_code:
                    return True
        return False

    @property
    def is_stale(self) -> bool:
        """Whether the form no longer says what the shown results were made from."""
        setup, model = self.results.setup, visitor.session().model
        uses_model = self.own is not None and any(map(summarizes, setup.policies))
        has_other_model = (setup.model.name, setup.model.base_url) != (model.name, model.base_url)
        return (
            (self.origin.kind, self.origin.identity) != (self.source, self._identity())
            or set(map(str, setup.policies)) != set(self.policies)
            or self.origin.code != self._code()
            or set(setup.watch) != set(self.watch)
            or set(setup.probes) != set(self.probes)
            or (uses_model and has_other_model)
        )

    @property
    def may_name_encoding(self) -> bool:
        """Whether the file's encoding was guessed, was named, or made the file unreadable."""
        if self.encoding:
            return True
        latest = self.latest
        if not latest or (latest.origin.kind, latest.origin.identity) != (
            "upload",
            self._identity(),
        ):
            return False
        if latest.job.result:
            return latest.job.result.dataset.guessed_encoding is not None
        # A wrong guess can also show as a fault in the format, such as an unknown column.
        return bool(latest.job.problem and self.file and self.file.is_in_another_encoding)

    def pasted_text(self) -> str:
        if not self.pasted or not self.pasted.path.exists():
            return ""
        return self.pasted.path.read_bytes().decode(errors="surrogatepass")

    def paste(self, text: str) -> None:
        self.pasted = KeptFile("paste", text.encode(errors="surrogatepass")) if text else None

    def remove_file(self) -> None:
        """Drop the upload and the comparisons of uploads, and so the files that hold their text."""
        self.file = self.encoding = None
        if self.latest and self.latest.origin.kind == "upload":
            self.latest.job.cancel()
            self.latest = None
        if self.earlier and self.earlier.origin.kind == "upload":
            self.earlier = None

    def faults(self) -> Iterator[Problem]:
        if len(self.policies) > MAX_POLICIES:
            yield Problem("At most {limit} policies can be compared at once.", limit=MAX_POLICIES)
        if len(self.watch) > MAX_FACTS:
            yield Problem("At most {limit} facts can be watched at once.", limit=MAX_FACTS)
        for check, typed in ((parsed, self.policies), (check_fact, self.watch)):
            for text in typed:
                try:
                    check(text)
                except Problem as problem:
                    yield problem

    def start(self) -> None:
        """Compare what the form says."""
        if not self.policies:
            raise Problem("Choose at least one policy.")
        if any(self.faults()):
            raise Problem("Nothing was compared. Mend the policies or the watched facts first.")
        code = self._code()
        policies = [parsed(spec, code) for spec in self.policies]
        setup = Setup(policies, [*self.watch], self.probes, budget=self.budget)
        source, owner = self._conversations()
        name: str = self.source
        if self.source == "upload" and self.file:
            name = PurePath(self.file.name).stem
        self._run(source, owner, setup, Origin(self.source, self._identity(), name, code))

    def add(self, policies: list[Policy], staying_on: Policy) -> None:
        """Compare the shown conversations again, under these policies too."""
        results = self.results
        setup = replace(results.setup, policies=[*results.setup.policies, *policies])
        self._run(results.dataset, self.own, setup, self.origin)
        self.policies = list(dict.fromkeys([*self.policies, *map(str, policies)]))
        visitor.session().selections["scores"] = Selection(step=setup.policies.index(staying_on))

    def _run(
        self, source: Dataset | ReadingJob, owner: object, setup: Setup, origin: Origin
    ) -> None:
        session = visitor.session()
        model = session.model if any(map(summarizes, setup.policies)) else ModelChoice()
        if self.latest:
            self.latest.job.cancel()
        folder, setup = ScratchFolder(), replace(setup, model=model)
        job = start_comparison(folder.path, source, setup, visitor.current().id)
        self.earlier = self.own
        self.latest = Attempt(job, origin, files=(owner, folder))
        for target in ("scores", "losses", "loss-step"):
            session.selections.pop(target, None)

    def _code(self) -> str:
        return load_hooks(HOME.workspace) if self.has_code else ""

    def _conversations(self) -> tuple[Dataset | ReadingJob, object]:
        """Return the chosen conversations or a job to read them, and the owner of their files."""
        match self.source:
            case "sample":
                return sources.sample_dataset(visitor.session().language), None
            case "inspect":
                return _inspected_threads()
            case "paste":
                if not self.pasted:
                    raise Problem("The transcript is empty.")
                return partial(sources.read_pasted, path=self.pasted.path), self.pasted
            case "upload":
                if not self.file:
                    raise Problem("Choose a file first.")
                job = partial(sources.read_upload, path=self.file.path, encoding=self.encoding)
                return job, self.file

    def _identity(self) -> object:
        match self.source:
            case "sample":
                return visitor.session().language
            case "inspect":
                inspection = resumed_inspection()
                return inspection.identity, inspection.search
            case "paste":
                return self.pasted.digest if self.pasted else None
            case "upload":
                return (self.file.digest, self.encoding) if self.file else None


def current_choices() -> Choices:
    choices = resumed_state(Choices)
    if choices != Choices():
        choices.is_edited = True
    return choices


def parsed(spec: str, code: str = "") -> Policy:
    return parse_policy(spec, allow_files=settings.is_local(), code=code)


def load_hooks(workspace: Workspace) -> str:
    """Return the text of the policy `code`, which the visitor's workspace stores."""
    code = read_code(workspace, HOOKS_DOCUMENT)
    return STARTER if code is None else code


def save_hooks(workspace: Workspace, code: str) -> None:
    write_code(workspace, HOOKS_DOCUMENT, code)


def _inspected_threads() -> tuple[Dataset | ReadingJob, object]:
    inspection = resumed_inspection()
    if inspection.memory:
        # A visitor's own threads may exist only in this process, so no worker can read them.
        folder = ScratchFolder()
        with inspection.open() as history:
            threads = list(inspection.threads(history))
            return sources.store_threads(folder.path, history, threads), folder
    if not inspection.address:
        raise Problem("Inspect lists no thread with messages.")
    job = partial(
        sources.read_database,
        location=inspection.address,
        search=inspection.search,
        calls=inspection.calls_address,
    )
    return job, inspection.upload.folder if inspection.upload else None


# A whole class may open the page at one moment. The condition makes them share one replay.
@cached({}, condition=threading.Condition())
def _sample_results(language: str, estimated: bool) -> Results:  # noqa: ARG001
    """Compare the sample once for all visitors, and again if exact token counts become possible.

    This runs in the server, so that the page's first view never waits for a worker.
    """
    return results_of(sources.sample_dataset(language), Setup(_SAMPLE_POLICIES))
