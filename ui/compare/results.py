"""The scores: what went wrong, and the table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from threadglass.agent.compare.background import Comparison
from threadglass.agent.compare.choice import fits, least_kept, least_probes
from threadglass.agent.compare.scores import Score, bill_against_none, bill_for_1000
from threadglass.agent.policies.spec import Policy

from ..language import _, number, worded
from ..markup import link, note, tag, text
from ..messages import about
from ..visitor import Selection
from .choices import Choices

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


class _Cell(NamedTuple):
    main: str
    detail: str = ""
    is_bad: bool = False


def bring_into_view(choices: Choices) -> None:
    """A visitor's own input pushes the losses below the fold. An editor has to stay in sight."""
    if choices.own and not choices.has_code:
        st.components.v2.component("compare_results", js=_SCRIPT)(
            key="compare-results", data={"comparison": str(id(choices.shown))}
        )


def caveats(choices: Choices, scores: Sequence[Score]) -> Iterator[str]:
    if choices.is_stale:
        yield note(
            "warning", _("These results are for the earlier choice. Press Compare policies.")
        )
    yield from (note("warning", problem) for problem in choices.shown.notes)
    # One cause, such as a rejected key, often fails several policies.
    crashed: dict[tuple[int, str], list[Score]] = {}
    for score in scores:
        if score.failure and score.failure_at is not None:
            crashed.setdefault((score.failure_at, worded(score.failure)), []).append(score)
    for (position, cause), alike in crashed.items():
        name = conversation_name(choices.shown, position)
        said = _("{policies} failed, first in “{name}”.", policies=_listed(alike), name=name)
        yield note("error", f"{said} {cause}")
    if cut_short := _listed([s for s in scores if s.policy.has_code and s.failed > 1]):
        said = _(
            "Not replayed after its first failure, so the later conversations count as failed:"
            " {policies}",
            policies=cut_short,
        )
        yield note("info", said)
    if broken := _listed([score for score in scores if score.broken]):
        yield note(
            "error", _("A provider would reject histories from: {policies}", policies=broken)
        )
    if count := scores[0].baseline and scores[0].baseline.invalid:
        faulty = _("Calls that are invalid in the recording itself: {count}.", count=count)
        yield note("warning", faulty)
    if count := scores[0].unanswerable_probes:
        lacked = _("Probes that expect a text which their conversation lacks: {n}.", n=count)
        yield note("warning", lacked)
    if count := scores[0].probes_given_away:
        idle_probes = _("Probes that test nothing, as the question has the answer: {n}.", n=count)
        yield note("warning", idle_probes)
    if any(score.is_underrated for score in scores):
        said = _(
            "A watched fact must be in the last call, but recall brings one back only when it is"
            " asked for. To judge recall, replace the watched facts with probes."
        )
        yield note("info", said)
    unasked = (text for probe in scores[0].unasked for text in probe.expect)
    if facts := "; ".join([*scores[0].unstated, *unasked]):
        yield note("warning", _("Not counted, as no conversation states it: {facts}", facts=facts))
    if idle := [score for score in scores if score.is_idle]:
        said = _("Not tested, as it never changed a prompt: {policies}.", policies=_listed(idle))
        rules = [rule for score in idle for rule in score.policy.named_rules().values()]
        if any(rule.threshold for rule in rules):
            said += " " + _("Try a lower threshold or longer conversations.")
        yield note("warning", said)


def table(choices: Choices, scores: Sequence[Score], shown: int, best: Score | None) -> str:
    cells = [dict(_cells(choices, score)) for score in scores]
    # A column that says nothing of any policy is left out.
    heads = [head for head in cells[0] if any(row[head] for row in cells)]
    rows = (
        tag(
            "tr",
            "chosen" if at == shown else "",
            _name_cell(score, at, is_shown=at == shown, is_best=score is best),
            (_drawn(head, cells[at][head] or _Cell("0")) for head in heads),
        )
        for at, score in enumerate(scores)
    )
    head = tag("tr", "", (text("", name, "th") for name in (_("Policy"), *heads)))
    return tag("div", "scores", tag("table", "", head, rows))


def conversation_name(comparison: Comparison, position: int) -> str:
    name = comparison.names[position]
    return _("Conversation {n}", n=name) if name.isdigit() else name[:40]


def policy_name(policy: Policy) -> str:
    """HTML that can wrap between a spec's parts."""
    return text("", policy).replace(":", ":<wbr>").replace("+", "<wbr>+").replace(",", ",<wbr>")


def percent(share: float) -> str:
    """Only all and nothing read as 100% and 0%."""
    if share in (0, 1):
        return f"{number(100 * share)}%"
    shown = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return f"{number(100 * shown, 1)}%"


def dollars(amount: float) -> str:
    return "$" + number(amount, 2 if amount >= 0.1 else 4)


def _listed(scores: Sequence[Score]) -> str:
    return "; ".join(str(score.policy) for score in scores)


def _name_cell(score: Score, at: int, *, is_shown: bool, is_best: bool) -> str:
    button = link(
        "scores",
        Selection(step=at),
        "",
        tag("b", "", policy_name(score.policy)),
        data_policy=score.policy,
        aria_pressed=str(is_shown).lower(),
    )
    badge = text("badge present", _("Best")) if is_best else ""
    return tag(
        "td", "", button, text("badge warning", _("changed nothing")) if score.is_idle else badge
    )


def _drawn(head: str, cell: _Cell) -> str:
    content = text("", cell.main, "div") + text("dim", cell.detail, "small")
    return tag("td", "lost" * cell.is_bad, content, data_head=head)


def _cells(choices: Choices, score: Score) -> Iterator[tuple[str, _Cell | None]]:
    for head, kept, total, least in (
        (_("Needed values"), score.kept, score.needed, least_kept(score.needed)),
        (_("Facts kept"), score.watched_kept, score.watched, score.watched),
        (_("Probes kept"), score.probes_kept, score.probes, least_probes(score)),
    ):
        yield head, _Cell(percent(kept / total), f"{kept}/{total}", kept < least) if total else None
    saving = "" if score.saving is None else _("{share} saved", share=percent(score.saving))
    yield _("History tokens"), _Cell(about(score.estimated) + number(score.history_tokens), saving)
    is_over = not fits(score, choices.budget)
    largest = about(score.estimated) + number(score.largest_call)
    yield _("Largest call"), _Cell(largest, _("over budget") * is_over, is_over)
    for head, count, is_bad in (
        (_("Summary calls"), score.summary_calls, False),
        (_("Invalid"), score.invalid, True),
        (_("Failed"), score.failed, True),
    ):
        yield head, _Cell(number(count), "", is_bad) if count else None
    amount, share = bill_for_1000(score, choices.prices), bill_against_none(score, choices.prices)
    ratio = "" if share is None else f"×{number(share, 2)}"
    yield _("Bill for 1,000"), _Cell("—") if score.failed else _Cell(dollars(amount), ratio)
