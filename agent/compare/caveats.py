"""What a reader must know before trusting the scores. The page and the command both say it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..problems import Sentence
from .scores import Score

_LONGEST_NAME = 40
_NO_SYSTEM_PROMPT = Sentence(
    "These conversations hold no system prompt. If your agent has one, take it off the budget."
)


class Caveat(NamedTuple):
    tone: Literal["error", "warning", "info"]
    sentences: Sequence[Sentence]


def caveats(
    scores: Sequence[Score], names: Sequence[str], budget: int | None = None
) -> list[Caveat]:
    """Return the caveats of one comparison. `names` has each conversation's name."""
    found = [*_on_failures(scores, names), *_on_input(scores[0]), *_on_untested(scores)]
    if budget and not scores[0].with_system_prompt:
        found.append(Caveat("info", [_NO_SYSTEM_PROMPT]))
    if lacking := scores[0].without_definitions:
        said = Sentence(
            "Conversations without tool definitions: {n}. If the agent has tools, its real bills"
            " and calls are larger.",
            n=lacking,
        )
        found.append(Caveat("info", [said]))
    return found


def conversation_name(name: str) -> Sentence | str:
    if name.isdigit():
        return Sentence("Conversation {n}", n=name)
    return name[:_LONGEST_NAME]


def _on_failures(scores: Sequence[Score], names: Sequence[str]) -> Iterator[Caveat]:
    # One cause, such as a rejected key, often fails several policies.
    by_cause: dict[tuple[int, str], list[Score]] = defaultdict(list)
    for score in scores:
        if score.failure_at is not None:
            by_cause[score.failure_at, str(score.failure)].append(score)
    for (position, _), alike in by_cause.items():
        assert alike[0].failure
        said = Sentence(
            "{policies} failed, first in “{name}”.",
            policies=_listed(alike),
            name=conversation_name(names[position]),
        )
        yield Caveat("error", [said, alike[0].failure])
    if cut_short := [score for score in scores if score.policy.has_code and score.failed > 1]:
        said = Sentence(
            "Not replayed after its first failure, so the later conversations count as failed:"
            " {policies}",
            policies=_listed(cut_short),
        )
        yield Caveat("info", [said])
    if broken := [score for score in scores if score.broken]:
        said = Sentence(
            "A provider would reject histories from: {policies}", policies=_listed(broken)
        )
        yield Caveat("error", [said])


def _on_input(score: Score) -> Iterator[Caveat]:
    """Yield the faults of the recordings, facts and probes, which any one score shows."""
    if score.baseline and score.baseline.invalid:
        said = Sentence(
            "Calls that are invalid in the recording itself: {count}.", count=score.baseline.invalid
        )
        yield Caveat("warning", [said])
    if score.unanswerable_probes:
        said = Sentence(
            "Probes that expect a text which their conversation lacks: {n}.",
            n=score.unanswerable_probes,
        )
        yield Caveat("warning", [said])
    if score.probes_given_away:
        said = Sentence(
            "Probes that test nothing, as their own turn or the system prompt has the answer: {n}.",
            n=score.probes_given_away,
        )
        yield Caveat("warning", [said])
    unstated = [*score.unstated, *(text for probe in score.unasked for text in probe.expect)]
    if unstated:
        said = Sentence(
            "Not counted, as no conversation states it: {facts}", facts="; ".join(unstated)
        )
        yield Caveat("warning", [said])


def _on_untested(scores: Sequence[Score]) -> Iterator[Caveat]:
    if any(score.policy.has_recall and score.watched_kept < score.watched for score in scores):
        said = Sentence(
            "A watched fact must be in the last call, but recall brings one back only when it is"
            " asked for. To judge recall, replace the watched facts with probes."
        )
        yield Caveat("info", [said])
    untested = [s for s in scores if s.changed and s.is_sound and not s.is_tested]
    if untested and scores[0].has_checks:
        said = Sentence(
            "Not tested, as it changed no call that depends on an earlier turn: {policies}.",
            policies=_listed(untested),
        )
        yield Caveat("warning", [said])
    if idle := [score for score in scores if score.is_idle]:
        sentences = [
            Sentence(
                "Not tested, as it never changed a prompt: {policies}.", policies=_listed(idle)
            )
        ]
        if any(rule.threshold for score in idle for rule in score.policy.named_rules().values()):
            sentences.append(Sentence("Try a lower threshold or longer conversations."))
        yield Caveat("warning", sentences)


def _listed(scores: Sequence[Score]) -> str:
    return "; ".join(str(score.policy) for score in scores)
