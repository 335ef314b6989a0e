"""The answer to a lesson's question, or why this run gives none."""

from threadglass.agent.workspace.columns.outcome import outcomes
from threadglass.agent.workspace.columns.workbench import Workbench

from ..language import _
from ..markup import draw, tag, text
from ..threads.controls import LESSONS
from . import reveals
from .evidence import changes, failures
from .lesson import Lesson


def draw_verdict(lesson: Lesson, workbench: Workbench, guess: str | None) -> bool:
    """Says whether the run could be judged."""
    is_mended = lesson.is_mended(workbench)
    played = outcomes(LESSONS.workspace, workbench)
    has_code = any(column.has_code for column in workbench.columns)
    taught = lesson.workbench(workbench.language, mended=is_mended, with_code=has_code)
    changed = changes(workbench, taught, played)
    obstacles = [sentence for kind, sentence in changed.items() if kind not in lesson.holds_despite]
    if played:
        obstacles += failures(lesson, played)
    elif not obstacles:
        obstacles.append(_("The threads do not hold all of the lesson's lines."))
    if obstacles or not played:
        _draw(text("no-verdict", _("No verdict for this run"), "div"), _listed(obstacles))
        return False

    reveal: reveals.Reveal = getattr(reveals, lesson.scenario.replace("-", "_"))(*played)
    findings = [*reveal.findings, *changed.values()]
    if reveal.right is None or reveal.right not in lesson.options:
        headline = text("no-verdict", _("This run bears out none of the options"), "div")
    else:
        headline = text("verdict", _verdict(lesson, reveal.right, guess, is_mended), "div")
    is_expected = reveal.right == (lesson.expected_mended if is_mended else lesson.expected)
    if not is_expected and not changed:
        findings.append(_("This is not the result that the lesson was written for."))
    # The moral explains the lesson's own result, and may be untrue of any other.
    has_moral = is_expected and "policy" not in changed
    moral = text("moral", lesson.moral, "p") if has_moral else ""
    _draw(headline, moral, reveal.chart, _listed(findings))
    return True


def _verdict(lesson: Lesson, right: str, guess: str | None, is_mended: bool) -> str:
    verdict = lesson.options[right]
    if guess is None or is_mended:
        return verdict
    if guess == right:
        return f"{verdict} — " + _("you guessed it")
    return f"{verdict} — " + _("your guess was “{guess}”", guess=lesson.options[guess])


def _listed(sentences: list[str]) -> str:
    return tag("ul", "", (text("", sentence, "li") for sentence in sentences))


def _draw(*content: str) -> None:
    # On a phone the columns push the reveal off the screen, and this leads back to it.
    shortcut = tag("button", "to-reveal", text("", "↑ " + _("Answer")), data_show=".reveal")
    draw(*content, shortcut, classes="reveal")
