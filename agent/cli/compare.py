"""`threadglass compare`: replay recorded conversations under several policies.

`--help` lists this command and should not wait for LangChain, so its functions import the replay.
"""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..analysis.cost import CACHE_RULES, DEFAULT_PRICES, CacheRule, PromptCache
from ..checkpoints.external.database import open_database
from ..middleware.messages import to_openai
from ..middleware.values import Message
from ..models.providers import OFFLINE, ModelChoice, build_model
from ..policies.rule import LARGEST_OPTION
from ..policies.spec import Policy, parse_policy
from ..problems import Problem
from .options import WithPolicies, code_option
from .printing import print_json, print_table

if TYPE_CHECKING:
    from ..compare.budget import Search
    from ..compare.scores import Score
    from ..compare.transcripts.conversation import Conversation, Transcript

# Less work than this is done before a new process has imported LangChain.
_MESSAGES_PER_PROCESS = 500
_SPECS_FOR_A_BUDGET = (
    "none",
    "trim",
    "trim:tokens=2000,keep_tokens=1000",
    "summarize",
    "clear-tools",
    "pin",
    "recall",
)


@click.command(cls=WithPolicies)
@click.argument("file")
@click.option(
    "--policy",
    "specs",
    metavar="SPEC",
    multiple=True,
    help="A policy to replay. Repeat it to compare several. With --budget it is optional.",
)
@click.option(
    "--budget",
    metavar="TOKENS",
    type=click.IntRange(1, LARGEST_OPTION),
    help="The most tokens in a call, with the system prompt and tools. Finds settings that fit.",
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
    "--export",
    metavar="OUT",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the best policy as Python, with its pytest tests.",
)
@click.option(
    "--min-kept",
    metavar="FRACTION",
    type=click.FloatRange(0, 1),
    help="Fail unless every policy is sound and keeps this share of earlier turns' values and"
    " facts, and of probes.",
)
@click.option("--encoding", metavar="NAME", help="The transcript's encoding, in place of a guess.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a policy.")
def compare(
    file: str,
    specs: tuple[str, ...],
    budget: int | None,
    code: str,
    watch: tuple[str, ...],
    model: str,
    rule: CacheRule,
    prompts: Path | None,
    export: Path | None,
    min_kept: float | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Replay the conversations in FILE under each policy, and score what it kept and cost.

    FILE is a database as for `steps`, or a transcript: JSON of OpenAI, Anthropic, Gemini, LangChain
    or ShareGPT; an export of LangSmith, Langfuse, OpenTelemetry or Telegram; CSV; or plain text.
    """
    from ..compare.choice import fits, recommend
    from ..compare.export import figures
    from .compare_report import note, print_caveats, print_verdict, require, table_row

    if not specs and not budget:
        raise click.UsageError("Give at least one --policy, or a --budget.")
    compared = [_with_limit(spec, budget) for spec in specs or _SPECS_FOR_A_BUDGET]
    policies = [parse_policy(spec, allow_files=True, code=code) for spec in compared]
    if any(policy.has_code for policy in policies) != bool(code):
        raise Problem("--policy code and --code FILE go together.")
    transcript, without_wal = _read(file, encoding)
    for remark in transcript.notes:
        note(remark)
    for option, out in (("--prompts", prompts), ("--export", export)):
        if out and out.exists() and "://" not in file and out.samefile(file):
            raise Problem(
                "{option} would overwrite the transcript {path}.", option=option, path=out
            )

    conversations, choice = transcript.conversations, ModelChoice(model)
    scores = _replay(conversations, compared, policies, choice, watch, prompts)
    named = list(zip(compared, scores, strict=True))
    searched = None
    if budget:
        searched, found = _search(conversations, scores, budget, choice, watch)
        scores += found
        named += [(str(score.policy), score) for score in found]
    recommendation = recommend(scores, replace(DEFAULT_PRICES, rule=rule), budget)
    best = recommendation.best
    if as_json:
        for spec, score in named:
            verdict = {
                "fits": fits(score, budget) if budget and not score.failed else None,
                "best": score is best and recommendation.is_enough,
                "dearer_than_none": (score.ratio_under(PromptCache(rule)) or 0) > 1,
                "without_wal": without_wal,
            }
            print_json({"policy": spec} | figures(score, PromptCache(rule)) | verdict)
    else:
        rows = [table_row(spec, score, rule, budget) for spec, score in named]
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    print_caveats(scores, conversations, choice, budget)
    print_verdict(recommendation, searched, scores[0], to_stderr=as_json or not budget)
    if export:
        # One policy that was asked for by name is exported whatever it scored.
        chosen = scores[0] if len(scores) == 1 else best
        _export(export, chosen, conversations, watch, choice, budget)
    if recommendation.reason == "none_fits":
        raise click.ClickException(f"No policy fits --budget {budget}.")
    if min_kept is not None:
        gated = named[: len(specs)] or [pair for pair in named if pair[1] is best]
        require(gated, scores[0], min_kept, budget)


def _with_limit(spec: str, budget: int | None) -> str:
    """Give a bare `recall` the budget as its limit, since it has no default one."""
    if not budget:
        return spec
    limited = f"recall:tokens={budget}"
    return "+".join(limited if part.strip() == "recall" else part for part in spec.split("+"))


def _read(source: str, encoding: str | None) -> tuple["Transcript", bool]:
    """Return the conversations, and whether they come from a database without its -wal file."""
    from ..compare.sources import conversations_in, is_database
    from ..compare.transcripts.conversation import Transcript
    from ..compare.transcripts.read import read_transcript

    if "://" not in source:
        path = click.Path(exists=True, dir_okay=False, path_type=Path).convert(source, None, None)
        assert isinstance(path, Path)
        # A pipe can be read only once, and is never a database.
        if not path.is_file() or not is_database(path):
            return read_transcript(path.read_bytes(), encoding=encoding), False
    if encoding is not None:
        raise Problem("--encoding is for a transcript, and this is a database.")
    notes: list[Problem] = []
    with open_database(source) as history:
        oldest_first = list(reversed(history.heads()))
        conversations = tuple(conversations_in(history, oldest_first, notes))
    return Transcript(conversations, tuple(notes)), history.without_wal


def _replay(
    conversations: Sequence["Conversation"],
    specs: Sequence[str],
    policies: Sequence[Policy],
    choice: ModelChoice,
    watch: Sequence[str],
    prompts: Path | None,
) -> list["Score"]:
    bar = _progress_bar("Replayed", len(conversations) * len(policies))
    prompts_file = prompts.open("w", encoding="utf-8") if prompts else nullcontext()
    with prompts_file as out, bar:

        def write_prompt(slot: int, conversation: int, call: int, sent: Sequence[Message]) -> None:
            line = {"policy": specs[slot], "conversation": conversation, "call": call}
            print(json.dumps(line | {"messages": list(map(to_openai, sent))}), file=out)

        return _score(
            conversations,
            policies,
            choice,
            watch,
            progress=lambda *_: bar.update(1),
            on_prompt=write_prompt if prompts else None,
        )


def _search(
    conversations: Sequence["Conversation"],
    scores: Sequence["Score"],
    budget: int,
    choice: ModelChoice,
    watch: Sequence[str],
) -> tuple["Search", list["Score"]]:
    from ..compare.budget import search

    def replay(some: Sequence["Conversation"], policy: Policy) -> "Score":
        return _score(some, [policy], choice, watch)[0]

    with _progress_bar("Finding settings", len(scores)) as bar:
        return search(conversations, scores, budget, replay, lambda _: bar.update(1))


def _score(
    conversations: Sequence["Conversation"],
    policies: Sequence[Policy],
    choice: ModelChoice,
    watch: Sequence[str],
    **callbacks: Any,
) -> list["Score"]:
    from ..compare.compare import compare as score_policies

    messages = len(policies) * sum(len(conversation.messages) for conversation in conversations)
    # What a user's middleware prints must not land among the results.
    with redirect_stdout(sys.stderr):
        return score_policies(
            conversations,
            policies,
            summarizer=partial(build_model, choice, local=True),
            choice=choice,
            watch=watch,
            processes=min(_cores(), 1 + messages // _MESSAGES_PER_PROCESS),
            **callbacks,
        )


def _progress_bar(label: str, length: int) -> Any:
    hidden = not sys.stderr.isatty()
    return click.progressbar(length=length, label=label, file=sys.stderr, hidden=hidden)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 61)  # Windows refuses a larger pool.


def _export(
    path: Path,
    score: "Score | None",
    conversations: Sequence["Conversation"],
    watch: Sequence[str],
    choice: ModelChoice,
    budget: int | None,
) -> None:
    from ..compare.export import export_policy
    from ..compare.verdict import why_tests_fail
    from .compare_report import note

    if score is None:
        raise Problem("No policy is recommended, so nothing was exported.")
    path.write_bytes(export_policy(score, conversations, watch, choice, budget=budget))
    note(f"Exported {score.policy} to {path}.", *why_tests_fail(score, budget))
