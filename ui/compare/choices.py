"""What a visitor has chosen to compare, and the comparison of it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import Literal

from cachetools import TTLCache, cached

from threadglass.agent import settings
from threadglass.agent.analysis.cost import DEFAULT_PRESET, DEFAULT_PRICES, Prices
from threadglass.agent.analysis.matching import check_fact
from threadglass.agent.compare.background import Comparison, Reader
from threadglass.agent.compare.export import summarizes
from threadglass.agent.compare.kept_code import load_code
from threadglass.agent.compare.sample import SAMPLE_BUDGET, SAMPLE_POLICIES
from threadglass.agent.compare.transcripts.conversation import Probe
from threadglass.agent.middleware import tokens
from threadglass.agent.models.providers import ModelChoice, build_model
from threadglass.agent.policies.spec import Policy, parse_policy
from threadglass.agent.problems import Problem

from .. import visitor
from ..inspect.last_visit import resumed_inspection
from ..threads.controls import HOME
from ..visitor import Selection
from .inputs import KeptFile, inspect_reader, read_sample, read_text

MAX_POLICIES = 16
MAX_FACTS = MAX_PROBES = 20
KEPT_SECONDS = 30 * 60
KEPT_VISITORS = 40
SAMPLE_SPECS = tuple(map(str, SAMPLE_POLICIES))

Input = Literal["sample", "upload", "paste", "inspect"]


@dataclass(frozen=True, slots=True)
class Attempt:
    comparison: Comparison
    mark: tuple[object, ...]
    """What tells its input from another."""
    name: str = "sample"
    code: str = ""
    """The text of the policy `code`, if that was compared."""


@dataclass
class Choices:
    """Policies and facts are as typed, so that a faulty one stays in view with its fault."""

    source: Input = "sample"
    pasted: str = ""
    file: KeptFile | None = None
    uploads: int = 0
    policies: list[str] = field(default_factory=lambda: list(SAMPLE_SPECS))
    watch: list[str] = field(default_factory=list)
    probes: tuple[Probe, ...] = ()
    budget: int | None = SAMPLE_BUDGET
    """The most history tokens that a call of the best choice may have."""
    preset: str = DEFAULT_PRESET
    prices: Prices = DEFAULT_PRICES
    is_asked: bool = False
    """Whether Compare was clicked, and its comparison is still to start."""
    latest: Attempt | None = None
    earlier: Attempt | None = None
    """The last results before it, which a fault or Cancel must not take away."""
    is_edited: bool = False

    @property
    def own(self) -> Attempt | None:
        return self.latest if self.latest and self.latest.comparison.scores else self.earlier

    @property
    def attempt(self) -> Attempt:
        """The one whose results are shown."""
        language = visitor.session().language
        return self.own or Attempt(
            _sample_comparison(language, tokens.is_estimated()), ("sample", language)
        )

    @property
    def shown(self) -> Comparison:
        return self.attempt.comparison

    @property
    def is_running(self) -> bool:
        return bool(self.latest and self.latest.comparison.is_running)

    @property
    def has_code(self) -> bool:
        for spec in self.policies:
            with suppress(Problem):
                if parsed(spec).has_code:
                    return True
        return False

    @property
    def is_stale(self) -> bool:
        shown, model = self.shown, visitor.session().model
        has_other_model = (shown.choice.name, shown.choice.base_url) != (model.name, model.base_url)
        return (
            self.attempt.mark != self._input_mark()
            or set(map(str, shown.policies)) != set(self.policies)
            or self.attempt.code != self._code()
            or set(shown.watch) != set(self.watch)
            or set(shown.probes) != set(self.probes)
            or bool(self.own and has_other_model and any(map(summarizes, shown.policies)))
        )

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
        if not self.policies:
            raise Problem("Choose at least one policy.")
        if any(self.faults()):
            raise Problem("Nothing was compared. Mend the policies or the watched facts first.")
        code = self._code()
        policies = [parsed(spec, code) for spec in self.policies]
        comparison = _comparison(self._reader(), policies, self.watch, self.probes)
        file = self.file if self.source == "upload" else None
        name = PurePath(file.name).stem if file else self.source
        self._run(Attempt(comparison, self._input_mark(), name, code))

    def add(self, policies: list[Policy], staying_on: int) -> None:
        """Compare these too, on the conversations that are shown."""
        shown = self.shown
        comparison = _comparison(None, [*shown.policies, *policies], shown.watch, shown.probes)
        comparison.conversations = shown.conversations
        comparison.names, comparison.notes = shown.names, shown.notes
        self._run(replace(self.attempt, comparison=comparison))
        self.policies = list(dict.fromkeys([*self.policies, *map(str, policies)]))
        visitor.session().selections["scores"] = Selection(step=staying_on)

    def _run(self, attempt: Attempt) -> None:
        if self.latest:
            self.latest.comparison.cancel()
        attempt.comparison.start()
        self.earlier, self.latest = self.own, attempt
        for target in ("scores", "losses", "loss-step"):
            visitor.session().selections.pop(target, None)

    def _code(self) -> str:
        return load_code(HOME.workspace) if self.has_code else ""

    def _reader(self) -> Reader:
        match self.source:
            case "sample":
                return partial(read_sample, visitor.session().language)
            case "paste":
                text = self.pasted
                return lambda _: read_text(text)
            case "inspect":
                return inspect_reader(resumed_inspection())
        if not self.file:
            raise Problem("Choose a file first.")
        return self.file.read

    def _input_mark(self) -> tuple[object, ...]:
        match self.source:
            case "upload":
                return self.source, self.file and self.file.digest
            case "paste":
                return self.source, hash(self.pasted)
            case "inspect":
                inspected = resumed_inspection()
                return self.source, inspected.identity, inspected.search
        return self.source, visitor.session().language


_by_visitor = TTLCache[str | None, Choices](KEPT_VISITORS, KEPT_SECONDS)
_keeping = threading.Lock()


def current_choices() -> Choices:
    """This tab's. After a reload they start as a copy of the visitor's latest."""
    session = visitor.session()
    with _keeping:
        _by_visitor.expire()
        if Choices not in session.pages and (kept := _by_visitor.get(session.visitor)):
            session.pages[Choices] = replace(kept)
        choices = visitor.page_state(Choices)
        if choices != Choices():
            choices.is_edited = True
            _by_visitor[session.visitor] = choices
    return choices


def parsed(spec: str, code: str = "") -> Policy:
    return parse_policy(spec, allow_files=settings.is_local(), code=code)


def _comparison(
    read: Reader | None, policies: list[Policy], watch: Sequence[str], probes: Sequence[Probe]
) -> Comparison:
    choice = visitor.session().model if any(map(summarizes, policies)) else ModelChoice()
    model = HOME.workspace.model_for(choice)
    return Comparison(read, policies, tuple(watch), model, probes, choice=choice)


@cached({}, condition=threading.Condition())  # A class may open the page at the same moment.
def _sample_comparison(language: str, estimated: bool) -> Comparison:  # noqa: ARG001
    """Run once for all visitors, and once more if exact counts become available."""
    read, model = partial(read_sample, language), build_model(ModelChoice(), local=False)
    comparison = Comparison(read, SAMPLE_POLICIES, (), model, choice=ModelChoice())
    comparison.run()
    return comparison
