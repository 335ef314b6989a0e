"""What `threadglass compare` says of its scores: the table, the notes and the gate."""

from collections.abc import Iterator, Sequence

import click

from ..analysis.cost import CacheRule, PromptCache
from ..compare.budget import Search
from ..compare.caveats import caveats
from ..compare.choice import Recommendation, fits, shortfalls
from ..compare.export import summarizes
from ..compare.needed import values_to_watch
from ..compare.scores import Score
from ..compare.transcripts.conversation import Conversation
from ..compare.verdict import headline, on_search, why_no_recommendation, why_none_wins
from ..models.providers import ModelChoice
from ..problems import Problem
from .printing import printable


def table_row(spec: str, score: Score, rule: CacheRule, budget: int | None) -> dict[str, object]:
    row: dict[str, object] = {"policy": spec, "needed kept": _share(score.kept, score.needed)}
    if score.needed_in_turn:
        row["from earlier turns"] = _share(score.kept_earlier, score.needed_earlier)
    row["watched kept"] = _share(score.watched_kept, score.watched)
    if score.probes:
        row["probes kept"] = _share(score.probes_kept, score.probes)
    about = "~" if score.estimated else ""
    row["history tokens"] = f"{about}{score.history_tokens:,}"
    row["saved"] = "-" if score.saving is None else f"{score.saving:.1%}"
    row["largest call"] = f"{score.largest_call:,}"
    if budget:
        row["with prompt"] = f"{score.largest_prompt:,}"
        row["fits"] = "yes" if fits(score, budget) else "no"
        if score.failed:
            row["fits"] = "-"  # The calls after a crash were never made.
    ratio = score.ratio_under(PromptCache(rule))
    return row | {
        f"bill ({rule})": "-" if ratio is None else f"{ratio:.2f}x",
        "summaries": score.summary_calls,
        "invalid": score.invalid,
        "failed": score.failed,
    }


def _share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "-"


def print_caveats(
    scores: Sequence[Score],
    conversations: Sequence[Conversation],
    choice: ModelChoice,
    budget: int | None,
) -> None:
    for caveat in caveats(scores, [conversation.name for conversation in conversations], budget):
        note(*caveat.sentences)
    if scores[0].calls and not scores[0].has_checks:
        note("Nothing was needed, watched or probed from an earlier turn.")
        if values := values_to_watch(conversations):
            note(f"Users stated these, which you could --watch: {'; '.join(values)}")
    if choice.is_offline and any(s.summary_calls and summarizes(s.policy) for s in scores):
        note("The summaries are the offline model's, not an LLM's. --model chooses another.")
    if scores[0].estimated:
        note("Token counts are estimates: tiktoken's vocabulary is unavailable.")


def print_verdict(
    recommendation: Recommendation, search: Search | None, first: Score, *, to_stderr: bool
) -> None:
    said: list[object] = [f"{headline(recommendation)}."]
    if recommendation.best and recommendation.reason == "dearer_than_none":
        said.append(why_none_wins(recommendation.best))
    elif recommendation.best:
        said += shortfalls(recommendation.best)
    else:
        said.append(why_no_recommendation(recommendation))
    if search and first.baseline:
        said += on_search(search, first.baseline)
    click.echo(printable(" ".join(map(str, said))), err=to_stderr)


def require(
    named: Sequence[tuple[str, Score]], first: Score, least: float, budget: int | None
) -> None:
    """Exit with 1 unless every policy passes `--min-kept`. `first` is any score."""
    if least and first.unstated:
        raise Problem("No conversation states --watch {facts}.", facts=", ".join(first.unstated))
    faults = [fault for spec, score in named for fault in _faults(spec, score, least, budget)]
    if least and not first.has_checks:
        faults.append(
            "--min-kept has nothing to check: no needed value, --watch fact or probe depends on an"
            " earlier turn."
        )
    elif not named:
        faults.append("--min-kept has nothing to check: no policy is recommended.")
    if faults:
        raise click.ClickException(" ".join(dict.fromkeys(faults)))


def _faults(spec: str, score: Score, least: float, budget: int | None) -> Iterator[str]:
    if not score.is_sound:
        cause = "crashed" if score.failed else "broke a history"
        yield f"{spec} {cause}, so it fails --min-kept."
        return
    if not fits(score, budget):
        yield f"{spec} makes a call of {score.largest_prompt} tokens, over --budget {budget}."
    probes = "probes that could be lost" if score.probes_given_away else "probes"
    values = "needed values from earlier turns" if score.needed_in_turn else "needed values"
    facts = "watched facts from earlier turns" if score.watched_in_turn else "watched facts"
    for name, kept, total in (
        (values, score.kept_earlier, score.needed_earlier),
        (facts, score.watched_kept_earlier, score.watched_earlier),
        (probes, score.losable_kept, score.losable_probes),
        # Keeping what a call's own turn holds earns nothing, but losing it is still a loss.
        ("needed values", score.kept, score.needed),
        ("watched facts", score.watched_kept, score.watched),
    ):
        # Unlike `<`, this test also fails for `--min-kept nan`.
        if total and not kept / total >= least:
            yield f"{spec} kept {kept / total:.4f} of the {name}, below --min-kept {least}."


def note(*sentences: object) -> None:
    click.echo(printable(" ".join(map(str, sentences))), err=True)
