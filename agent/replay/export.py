"""Taking a comparison away: its results as CSV, and a policy as Python with its own tests."""

import csv
import io
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

from ..analysis.cost import Prices
from ..messages import to_openai
from ..models.providers import ModelChoice
from ..policies.source import PolicyCode
from ..policies.spec import Policy
from ..values import Message
from .choice import least_kept
from .scores import Score, bill
from .transcripts.conversation import Conversation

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
FIELDS = (*_COUNTS, *_EVIDENCE)
_CSV_FIELDS = (*_COUNTS, "summary_input_tokens", "summary_output_tokens", "saving")


def results_csv(scores: Sequence[Score], prices: Prices) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    last = ("usd_uncached", "usd_cached", "prices_date", "failure", *_EVIDENCE)
    writer.writerow(["policy", *_CSV_FIELDS, *last])
    for score in scores:
        figures = [getattr(score, name) for name in _CSV_FIELDS]
        rounded = [round(figure, 4) if isinstance(figure, float) else figure for figure in figures]
        # A crash leaves calls unmade, so the bill would flatter the policy.
        bills = ["" if score.failed else f"{bill(score, prices, c):.6f}" for c in (False, True)]
        policy, *texts = map(_as_text, (score.policy, prices.date, score.failure or ""))
        writer.writerow([policy, *rounded, *bills, *texts, score.changed, score.broken])
    return out.getvalue()


def export_policy(
    score: Score, conversations: Iterable[Conversation], watch: Sequence[str], choice: ModelChoice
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
        summarizer=repr(choice.name),
        base_url=repr(_without_secrets(choice.base_url)),
    )
    out = io.BytesIO()
    out.write(head.encode())
    for conversation in conversations:
        out.write(f'    {{"name": {conversation.name!r}, "messages": [\n'.encode())
        out.writelines(f"        {_as_data(m)!r},\n".encode() for m in conversation.messages)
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
