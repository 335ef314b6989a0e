"""`threadglass compare`: replay recorded conversations under several policies.

`--help` lists this command and should not wait for LangChain, so its functions import the replay.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..analysis.cost import CACHE_RULES, DEFAULT_PRICES, CacheRule, PromptCache
from ..checkpoints.external.database import open_database
from ..middleware.messages import to_openai
from ..middleware.values import Message
from ..models.providers import OFFLINE, ModelChoice, build_model
from ..policies.spec import Policy, parse_policy
from ..problems import Problem
from .options import WithPolicies, code_option
from .printing import print_json, print_table, printable

if TYPE_CHECKING:
    from ..compare.scores import Score
    from ..compare.transcripts.conversation import Conversation, Transcript

# Less work than this is done before a new process has imported LangChain.
_MESSAGES_PER_PROCESS = 500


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
@click.option(
    "--prompts",
    metavar="OUT",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each call's prompt, as JSONL.",
)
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
    from ..compare.export import figures

    policies = [parse_policy(spec, allow_files=True, code=code) for spec in specs]
    if any(policy.has_code for policy in policies) != bool(code):
        raise Problem("--policy code and --code FILE go together.")
    transcript = _read(file)
    for note in transcript.notes:
        _note(note)
    if prompts and prompts.exists() and "://" not in file and prompts.samefile(file):
        raise Problem("--prompts would overwrite the transcript {path}.", path=str(prompts))

    choice = ModelChoice(model)
    scores = _replay(transcript.conversations, specs, policies, choice, watch, prompts)
    named = list(zip(specs, scores, strict=True))
    if as_json:
        for spec, score in named:
            print_json({"policy": spec} | figures(score, PromptCache(rule)))
    else:
        rows = [_row(spec, score, rule) for spec, score in named]
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    _print_caveats(scores, transcript.conversations, choice)
    if min_kept is not None:
        _require(named, min_kept)


def _read(source: str) -> "Transcript":
    from ..compare.sources import conversations_in, is_database
    from ..compare.transcripts.conversation import Transcript
    from ..compare.transcripts.read import read_transcript

    if "://" not in source:
        path = click.Path(exists=True, dir_okay=False, path_type=Path).convert(source, None, None)
        assert isinstance(path, Path)
        # A pipe can be read only once, and is never a database.
        if not path.is_file() or not is_database(path):
            return read_transcript(path.read_bytes())
    notes: list[Problem] = []
    with open_database(source) as history:
        oldest_first = list(reversed(history.heads()))
        conversations = tuple(conversations_in(history, oldest_first, notes))
    return Transcript(conversations, tuple(notes))


def _replay(
    conversations: Sequence["Conversation"],
    specs: Sequence[str],
    policies: Sequence[Policy],
    choice: ModelChoice,
    watch: Sequence[str],
    prompts: Path | None,
) -> list["Score"]:
    from ..compare.compare import compare as score_policies

    messages = len(policies) * sum(len(conversation.messages) for conversation in conversations)
    bar = click.progressbar(
        length=len(conversations) * len(policies),
        label="Replayed",
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    )
    prompts_file = prompts.open("w", encoding="utf-8") if prompts else nullcontext()
    # What a user's middleware prints must not land among the results.
    with prompts_file as out, bar, redirect_stdout(sys.stderr):

        def write_prompt(slot: int, conversation: int, call: int, sent: Sequence[Message]) -> None:
            line = {"policy": specs[slot], "conversation": conversation, "call": call}
            print(json.dumps(line | {"messages": list(map(to_openai, sent))}), file=out)

        return score_policies(
            conversations,
            policies,
            summarizer=partial(build_model, choice, local=True),
            choice=choice,
            watch=watch,
            processes=min(_cores(), 1 + messages // _MESSAGES_PER_PROCESS),
            progress=lambda *_: bar.update(1),
            on_prompt=write_prompt if prompts else None,
        )


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 61)  # Windows refuses a larger pool.


def _row(spec: str, score: "Score", rule: CacheRule) -> dict[str, object]:
    row: dict[str, object] = {
        "policy": spec,
        "needed kept": _share(score.kept, score.needed),
        "watched kept": _share(score.watched_kept, score.watched),
    }
    if score.probes:
        row["probes kept"] = _share(score.probes_kept, score.probes)
    about = "~" if score.estimated else ""
    ratio = score.ratio_under(PromptCache(rule))
    return row | {
        "history tokens": f"{about}{score.history_tokens:,}",
        "saved": "-" if score.saving is None else f"{score.saving:.1%}",
        "largest call": f"{score.largest_call:,}",
        f"bill ({rule})": "-" if ratio is None else f"{ratio:.2f}x",
        "summaries": score.summary_calls,
        "invalid": score.invalid,
        "failed": score.failed,
    }


def _share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "-"


def _print_caveats(
    scores: Sequence["Score"], conversations: Sequence["Conversation"], choice: ModelChoice
) -> None:
    from ..compare.caveats import caveats
    from ..compare.choice import recommend
    from ..compare.export import summarizes
    from ..compare.needed import values_to_watch

    for caveat in caveats(scores, [conversation.name for conversation in conversations]):
        _note(" ".join(map(str, caveat.sentences)))
    # The page says the rest in its recommendation and its table.
    if recommend(scores).reason == "no_calls":
        _note("No conversation has an assistant message, so no model call was replayed.")
    elif not scores[0].has_checks:
        _note("Nothing was needed, watched or probed, so the scores cannot show a loss.")
        if values := values_to_watch(conversations):
            _note(f"Users stated these, which you could --watch: {'; '.join(values)}")
    if choice.is_offline and any(s.summary_calls and summarizes(s.policy) for s in scores):
        _note("The summaries are the offline model's, not an LLM's. --model chooses another.")
    if scores[0].estimated:
        _note("Token counts are estimates: tiktoken's vocabulary is unavailable.")


def _require(named: Sequence[tuple[str, "Score"]], least: float) -> None:
    """Exit with 1 unless every policy passes `--min-kept`."""
    _, first = named[0]
    if least and first.unstated:
        raise Problem("No conversation states --watch {facts}.", facts=", ".join(first.unstated))
    faults = [fault for spec, score in named for fault in _faults(spec, score, least)]
    if faults:
        raise click.ClickException(" ".join(dict.fromkeys(faults)))


def _faults(spec: str, score: "Score", least: float) -> Iterator[str]:
    if not score.is_sound:
        cause = "crashed" if score.failed else "broke a history"
        yield f"{spec} {cause}, so it fails --min-kept."
        return
    if least and not score.has_checks:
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
        # Unlike `<`, this test also fails for `--min-kept nan`.
        if total and not kept / total >= least:
            yield f"{spec} kept {kept / total:.4f} of the {name}, below --min-kept {least}."


def _note(text: object) -> None:
    click.echo(printable(text), err=True)
