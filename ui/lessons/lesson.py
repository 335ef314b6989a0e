"""What a lesson is made of, and the lessons of `lessons.toml`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from threadglass.agent.classroom.translated import Language, read_translated
from threadglass.agent.workspace.columns.workbench import Workbench
from threadglass.agent.workspace.scenarios.files import built_in

from ..visitor import session


@dataclass(frozen=True, slots=True)
class Lesson:
    scenario: str
    text: str
    question: str
    options: Mapping[str, str]
    """Their labels, by key."""
    expected: str
    """The option that the moral explains."""
    moral: str
    fix: Mapping[str, object] = field(default_factory=dict)
    """The change to the last user that cures a mistake. TOML has no `None`, so `false` clears."""
    expected_mended: str | None = None
    intended_failure: str | None = None
    """Words in the cause of the failure that the lesson sets out to show."""
    breaks_history: bool = False
    """That failure counts only if a request had an invalid history."""
    holds_despite: Sequence[str] = ()
    """The kinds of `evidence.changes` that leave its question meaningful."""
    without_code: str | None = None
    """The policy that stands in for the lesson's hook where code is off, and in older links."""

    def workbench(
        self, language: Language, *, mended: bool = False, with_code: bool = True
    ) -> Workbench:
        taught = Workbench.named(self.scenario, language)
        if self.without_code and not with_code:
            taught.change(taught.columns[-1].key, policy=self.without_code)
        if mended:
            taught.change(taught.columns[-1].key, **{k: v or None for k, v in self.fix.items()})
        return taught

    def is_mended(self, workbench: Workbench) -> bool:
        last = workbench.columns[-1]
        return bool(self.fix) and all(getattr(last, k) == (v or None) for k, v in self.fix.items())


def lessons() -> dict[str, Lesson]:
    tables = read_translated(Path(__file__).with_name("lessons.toml"), session().language)
    return {scenario: Lesson(scenario, **table) for scenario, table in tables.items()}


@cache
def title(scenario: str, language: Language) -> str:
    return built_in(scenario, language).title
