"""Taking a comparison away: its results as CSV, and a policy as Python with its own tests."""

import csv
import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

from ..analysis.cost import Prices
from ..middleware.messages import to_openai
from ..middleware.values import Message
from ..models.providers import ModelChoice
from ..policies.source import PolicyCode
from ..policies.spec import Policy
from .choice import least_kept, least_probes
from .scores import Score, bill, bill_for_1000
from .tally import probes_for
from .transcripts.conversation import Conversation, Probe

_COUNTS = (
    "conversations",
    "calls",
    "history_tokens",
    "needed",
    "kept",
    "cached_cost",
    "invalid",
    "failed",
    "estimated",
    "watched",
    "watched_kept",
    "summary_calls",
)
_EVIDENCE = ("changed", "broken")
_PROBES = ("probes", "probes_kept", "largest_call")
FIELDS = (*_COUNTS, *_EVIDENCE, *_PROBES)
_CSV_FIELDS = (*_COUNTS, "summary_input_tokens", "summary_output_tokens", "saving")


def results_csv(scores: Sequence[Score], prices: Prices) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    last = ("usd_uncached", "usd_cached", "prices_date", "failure", *_EVIDENCE, *_PROBES)
    writer.writerow(["policy", *_CSV_FIELDS, *last, "cache", "billed_tokens", "usd_per_1000"])
    compared = (replace(prices, rule="off"), replace(prices, rule="prefix"))
    for score in scores:
        figures = [getattr(score, name) for name in _CSV_FIELDS]
        rounded = [round(figure, 4) if isinstance(figure, float) else figure for figure in figures]
        # A crash leaves calls unmade, so the bill would flatter the policy.
        dollars = (*(bill(score, each) for each in compared), bill_for_1000(score, prices))
        *bills, for_1000 = ("" if score.failed else f"{amount:.6f}" for amount in dollars)
        policy, *texts = map(_as_text, (score.policy, prices.date, score.failure or ""))
        counts = (getattr(score, name) for name in (*_EVIDENCE, *_PROBES))
        billed = (prices.rule, score.billed_under(prices.cache), for_1000)
        writer.writerow([policy, *rounded, *bills, *texts, *counts, *billed])
    return out.getvalue()


def export_policy(
    score: Score,
    conversations: Iterable[Conversation],
    watch: Sequence[str],
    choice: ModelChoice,
    typed: Sequence[Probe] = (),
) -> bytes:
    """A Python file with the policy, and tests that replay what gave it this score."""
    source = PolicyCode(score.policy)
    listed = "".join(f"\n{textwrap.indent(e, ' ' * 8)}," for e in source.expressions)
    choice = choice if summarizes(score.policy) else ModelChoice()
    template = Path(__file__).with_name("export.py.tmpl").read_text(encoding="utf-8")
    head, tail = template.split("$conversations")
    # Apart from their hooks, whatever a user wrote goes in as a `repr`, and so stays a string.
    head = Template(head).substitute(
        imports="".join(f"{line}\n" for line in source.imports),
        # First in the file, where an import from `__future__` must be.
        definitions=f"{source.definitions}\n\n\n" if source.definitions else "",
        policy=repr(str(score.policy)),
        middleware=f"[{listed}\n    ]" if listed else "[]",
        watch=repr([fact for fact in watch if fact not in score.unstated]),
        needed=score.needed,
        kept=score.kept,
        least_kept=max(score.kept, least_kept(score.needed)),
        probes=score.probes,
        probes_kept=score.probes_kept,
        least_probes=max(score.probes_kept, least_probes(score)),
        summarizer=repr(choice.name),
        base_url=repr(_without_secrets(choice.base_url)),
    )
    out = io.BytesIO()
    out.write(head.encode())
    for conversation in conversations:
        out.write(f'    {{"name": {conversation.name!r}, "messages": [\n'.encode())
        out.writelines(f"        {_as_data(m)!r},\n".encode() for m in conversation.messages)
        if probes := probes_for(conversation, typed):
            out.write(b'    ], "probes": [\n')
            listed_probes = ({"ask": p.ask, "expect": list(p.expect)} for p in probes)
            out.writelines(f"        {probe!r},\n".encode() for probe in listed_probes)
        out.write(b"    ]},\n")
    out.write(tail.encode())
    return out.getvalue()


def summarizes(policy: Policy) -> bool:
    """Whether it calls the model that the comparison was given."""
    return any(rule.calls_model for rule in policy.named_rules().values())


def _without_secrets(url: str) -> str:
    parts = urlsplit(url.strip())
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _as_data(message: Message) -> dict[str, Any]:
    origin = {"additional_kwargs": {"lc_source": message.summary}} if message.summary else {}
    return to_openai(message) | origin


def _as_text(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    text = str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
