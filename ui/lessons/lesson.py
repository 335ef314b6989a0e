"""The lessons of `lessons.toml`. A lesson is a built-in scenario with a question about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from threadglass.agent.classroom.translated import Language, read_translated
from threadglass.agent.workspace.columns.workbench import Workbench
from threadglass.agent.workspace.scenarios.files import built_in

from ..visitor import session

_LESSONS = Path(__file__).with_name("lessons.toml")


@dataclass(frozen=True, slots=True)
class Lesson:
    scenario: str
    """The name of the built-in scenario, which is also the lesson's name."""
    text: str
    question: str
    options: Mapping[str, str]
    """The label of each answer that a student can guess, by its key."""
    expected: str
    """The key of the option that the lesson was written to show."""
    moral: str
    """The conclusion, which is shown only if the run gives the expected option."""
    fix: Mapping[str, object] = field(default_factory=dict)
    """In a lesson about a mistake, the settings of the last column that mend it."""
    expected_mended: str | None = None
    """The key of the option that is expected once the mistake is mended."""
    intended_failure: str | None = None
    """Words from the error that the lesson sets out to show. Any other error spoils the run."""
    breaks_history: bool = False
    """Whether that error counts as intended only if a request had an invalid history."""
    holds_despite: Sequence[str] = ()
    """The kinds of `answer_panel.Departure` after which the question still makes sense."""
    without_code: str | None = None
    """The policy that stands in for the lesson's hook where code is off, and in older links."""
    shares_hook: bool = False
    """Whether one editor holds the hook of all the columns."""
    hook_hint: str = ""
    """A change to try in the lesson's hook."""
    variant_of: str | None = None
    """The lesson whose hook this one gets wrong. A switch leads from each to the other."""
    switch: str = ""
    """That switch's label."""
    is_about_calls: bool = False
    """Whether the chart of the calls takes the place of the steps in each column."""

    def workbench(
        self, language: Language, *, mended: bool = False, with_code: bool = True
    ) -> Workbench:
        """Return the lesson's columns as they were written, with nothing played."""
        workbench = Workbench.named(self.scenario, language)
        last = workbench.columns[-1]
        if self.without_code and not with_code:
            for column in workbench.columns:
                workbench.change(column.key, policy=self.without_code)
        if mended:
            workbench.change(last.key, **self._mended_settings())
        return workbench

    def is_mended(self, workbench: Workbench) -> bool:
        if not self.fix:
            return False
        last = workbench.columns[-1]
        return all(getattr(last, name) == value for name, value in self._mended_settings().items())

    def _mended_settings(self) -> dict[str, object]:
        # TOML has no null, so `false` stands for `None`.
        return {name: None if value is False else value for name, value in self.fix.items()}


def lessons() -> dict[str, Lesson]:
    """Return the lessons by name, in teaching order and in the visitor's language."""
    tables = read_translated(_LESSONS, session().language)
    return {scenario: Lesson(scenario, **table) for scenario, table in tables.items()}


@cache
def title(scenario: str, language: Language) -> str:
    return built_in(scenario, language).title
