"""`threadglass compare`: replay recorded conversations under several policies."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..analysis.cost import DEFAULT_PRICES
from ..checkpoints.external.database import open_database
from ..checkpoints.external.headers import SQLITE_MAGIC
from ..middleware.messages import to_openai
from ..middleware.values import Message
from ..models.providers import OFFLINE, ModelChoice, build_model
from ..policies.spec import parse_policy
from ..problems import Problem
from ..prompt_cache import CACHE_RULES, Cache, CacheRule
from .code_option import code_option
from .policy_help import WithPolicies
from .printing import print_json, print_table, printable

if TYPE_CHECKING:
    from ..compare.scores import Score
    from ..compare.transcripts.conversation import Conversation, Transcript

# Less work than this is done before a new process has imported LangChain.
_MESSAGES_PER_WORKER = 500
_FILE = partial(click.Path, dir_okay=False, path_type=Path)


@click.command(cls=WithPolicies)
@click.argument("file")
@click.option(
    "--policy",
    "specs",
    metavar="SPEC",
    multiple=True,
    required=True,
    help="A policy to replay. Repeat it to compare several.",
)
@code_option
@click.option("--watch", metavar="TEXT", multiple=True, help="A fact for the last call to keep.")
@click.option("--model", metavar="M", default=OFFLINE, show_default=True, help="Writes summaries.")
@click.option(
    "--cache",
    "rule",
    type=click.Choice(CACHE_RULES),
    default=DEFAULT_PRICES.rule,
    show_default=True,
    help="The provider's prompt cache, for the bill.",
)
@click.option("--prompts", metavar="OUT", type=_FILE(), help="Write each call's prompt, as JSONL.")
@click.option(
    "--min-kept",
    metavar="FRACTION",
    type=click.FloatRange(0, 1),
    help="Fail unless every policy is sound and keeps this share of values, facts and probes.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a policy.")
def compare(
    file: str,
    specs: tuple[str, ...],
    code: str,
    watch: tuple[str, ...],
    model: str,
    rule: CacheRule,
    prompts: Path | None,
    min_kept: float | None,
    as_json: bool,
) -> None:
    """Replay the conversations in FILE under each policy, and score what it kept and cost.

    FILE is a transcript, or a database as for `steps`.
    """
    # `--help` lists this command, and should not wait for LangChain.
    from ..compare.compare import compare as run
    from ..compare.export import FIELDS

    policies = [parse_policy(spec, allow_files=True, code=code) for spec in specs]
    if any(policy.has_code for policy in policies) != bool(code):
        raise Problem("--policy code and --code FILE go together.")
    transcript = _read(file)
    for note in transcript.notes:
        _note(note)
    if prompts and prompts.exists() and "://" not in file and prompts.samefile(file):
        raise Problem("--prompts would overwrite the transcript {path}.", path=str(prompts))

    choice = ModelChoice(model)
    messages = sum(len(conversation.messages) for conversation in transcript.conversations)
    bar = click.progressbar(
        length=len(transcript.conversations) * len(policies),
        label="Replayed",
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    )
    opened = prompts.open("w", encoding="utf-8") if prompts else nullcontext()
    # What a user's middleware prints must not land among the results.
    with opened as out, bar, redirect_stdout(sys.stderr):

        def write(slot: int, conversation: int, call: int, sent: Sequence[Message]) -> None:
            line = {"policy": specs[slot], "conversation": conversation, "call": call}
            print(json.dumps(line | {"messages": list(map(to_openai, sent))}), file=out)

        scores = run(
            transcript.conversations,
            policies,
            summarizer=partial(build_model, choice, local=True),
            choice=choice,
            watch=watch,
            workers=min(_cores(), 1 + messages * len(policies) // _MESSAGES_PER_WORKER),
            progress=lambda *_: bar.update(1),
            on_prompt=write if prompts else None,
        )

    named = list(zip(specs, scores, strict=True))
    if as_json:
        for spec, score in named:
            counts = {name: getattr(score, name) for name in FIELDS}
            billed = {"billed_tokens": score.billed_under(Cache(rule))}
            print_json({"policy": spec} | counts | billed)
    else:
        rows = [_row(spec, score, rule) for spec, score in named]
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    _explain(named, choice, transcript.conversations)
    if missing := scores[0].unstated:
        problem = Problem("No conversation states --watch {facts}.", facts=", ".join(missing))
        if min_kept:
            raise problem
        _note(problem)
    if min_kept is not None:
        _require(named, min_kept)


def _read(source: str) -> "Transcript":
    from ..compare.databases import conversations_in
    from ..compare.transcripts.conversation import Transcript
    from ..compare.transcripts.read import read_transcript

    if "://" not in source:
        path = _FILE(exists=True).convert(source, None, None)
        with path.open("rb") as file:
            if (start := file.read(len(SQLITE_MAGIC))) != SQLITE_MAGIC:
                return read_transcript(start + file.read())
    notes: list[Problem] = []
    with open_database(source) as history:
        conversations = tuple(conversations_in(history, list(history.heads())[::-1], notes))
    return Transcript(conversations, tuple(notes))


def _row(spec: str, score: "Score", rule: CacheRule) -> dict[str, object]:
    ratio = score.ratio_under(Cache(rule))
    return {
        "policy": spec,
        "needed kept": _share(score.kept, score.needed),
        "watched kept": _share(score.watched_kept, score.watched),
        **({"probes kept": _share(score.probes_kept, score.probes)} if score.probes else {}),
        "history tokens": f"{'~' * score.estimated}{score.history_tokens:,}",
        "saved": "-" if score.saving is None else f"{score.saving:.1%}",
        "largest call": f"{score.largest_call:,}",
        f"bill ({rule})": "-" if ratio is None else f"{ratio:.2f}x",
        "summaries": score.summary_calls,
        "invalid": score.invalid,
        "failed": score.failed,
    }


def _share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "-"


def _explain(
    named: Sequence[tuple[str, "Score"]],
    choice: ModelChoice,
    conversations: Sequence["Conversation"],
) -> None:
    from ..compare.export import summarizes
    from ..compare.suggestions import values_to_watch

    first = named[0][1]
    if not any(score.calls or score.failed for _, score in named):
        _note("No conversation has an assistant message, so no model call was replayed.")
    elif not first.has_checks:
        _note("Nothing was needed, watched or probed, so the scores cannot show a loss.")
        if values := values_to_watch(conversations):
            _note(f"Users stated these, which you could --watch: {'; '.join(values)}")
    if unanswered := first.unanswerable_probes:
        _note(f"Probes that expect a text which their conversation lacks: {unanswered}.")
    if first.probes_given_away:
        _note(
            f"Probes that test nothing, as the question has the answer: {first.probes_given_away}."
        )
    for spec, score in named:
        if score.is_underrated:
            _note(f"{spec} brings a fact back only when asked for it, which takes a probe.")
        if score.is_idle:
            _note(f"{spec} never changed a prompt, so these conversations do not test it.")
        if score.broken:
            _note(f"{spec} made {score.broken} valid calls invalid.")
        if score.failure:
            _note(
                f"{spec} failed on {score.failed} of {score.conversations} conversations, "
                f"first on number {score.failure_at} (from 0): {score.failure}"
            )
            if score.policy.has_code and score.failed > 1:
                _note(f"{spec} was not replayed after that, and the rest count as failed.")
    if choice.is_offline and any(s.summary_calls and summarizes(s.policy) for _, s in named):
        _note("The summaries are the offline model's, not an LLM's. --model chooses another.")
    if any(score.estimated for _, score in named):
        _note("Token counts are estimates: tiktoken's vocabulary is unavailable.")


def _require(named: Sequence[tuple[str, "Score"]], least: float) -> None:
    if faults := [fault for spec, score in named for fault in _faults(spec, score, least)]:
        raise click.ClickException(" ".join(dict.fromkeys(faults)))


def _faults(spec: str, score: "Score", least: float) -> Iterator[str]:
    if score.failed or score.broken:
        yield f"{spec} {'crashed' if score.failed else 'broke a history'}, so it fails --min-kept."
        return
    if not score.has_checks and least:
        yield (
            "--min-kept has nothing to check: no tool call needs an earlier value, "
            "no --watch fact is stated, and no probe could be lost."
        )
    probes = "probes that could be lost" if score.probes_given_away else "probes"
    for name, kept, total in (
        ("needed values", score.kept, score.needed),
        ("watched facts", score.watched_kept, score.watched),
        (probes, score.losable_kept, score.losable_probes),
    ):
        if total and not kept / total >= least:
            yield f"{spec} kept {kept / total:.4f} of the {name}, below --min-kept {least}."


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    # Windows refuses a larger pool.
    return min(os.cpu_count() or 1, 61)


def _note(text: object) -> None:
    click.echo(printable(text), err=True)
