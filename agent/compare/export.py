"""Taking a comparison away: its results as CSV, and a policy as Python with its own tests."""

import csv
import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

from ..analysis.cost import Prices, PromptCache
from ..analysis.probes import Probe
from ..middleware.messages import compact_json, to_openai
from ..middleware.values import Message
from ..models.providers import ModelChoice
from ..policies.build import PolicyCode
from ..policies.spec import Policy
from .choice import least_earlier, least_kept, least_probes
from .scores import Score, bill_for_1000
from .scoring import probes_for
from .transcripts.conversation import Conversation

_FIGURES = (
    "conversations",
    "calls",
    "history_tokens",
    "needed",
    "kept",
    "invalid",
    "failed",
    "estimated",
    "watched",
    "watched_kept",
    "summary_calls",
    "changed",
    "broken",
    "probes",
    "probes_kept",
    "largest_call",
    "largest_prompt",
    "needed_earlier",
    "kept_earlier",
    "without_definitions",
)


def figures(score: Score, cache: PromptCache) -> dict[str, object]:
    """Return the figures that both `compare --json` and the CSV file have."""
    counts = {name: getattr(score, name) for name in _FIGURES}
    return counts | {"billed_tokens": score.billed_under(cache)}


def results_csv(scores: Sequence[Score], prices: Prices) -> str:
    rows = [_csv_row(score, prices) for score in scores]
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def _csv_row(score: Score, prices: Prices) -> dict[str, object]:
    return {
        "policy": _as_text(score.policy),
        **figures(score, prices.cache),
        "summary_input_tokens": score.summary_input_tokens,
        "summary_output_tokens": score.summary_output_tokens,
        "saving": "" if score.saving is None else round(score.saving, 4),
        "cache": prices.rule,
        # A crash leaves calls unmade, so its bill would flatter the policy.
        "usd_per_1000": "" if score.failed else f"{bill_for_1000(score, prices):.6f}",
        "prices_date": _as_text(prices.date),
        "failure": _as_text(score.failure or ""),
    }


def _as_text(value: object) -> str:
    """Return a cell that a spreadsheet will not run as a formula."""
    text = str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text


def export_policy(
    score: Score,
    conversations: Iterable[Conversation],
    watch: Sequence[str],
    choice: ModelChoice,
    typed_probes: Sequence[Probe] = (),
    budget: int | None = None,
) -> bytes:
    """Return a Python file with the policy, and tests that replay what gave it this score.

    Apart from a user's hooks, all text goes in as a `repr`, and so stays a string.
    """
    template = Path(__file__).with_name("export.py.tmpl").read_text(encoding="utf-8")
    head, tail = template.split("$conversations")
    out = io.BytesIO()
    values = _template_values(score, watch, choice) | {"budget": budget}
    out.write(Template(head).substitute(values).encode())
    for conversation in conversations:
        out.writelines(line.encode() for line in _as_literal(conversation, typed_probes))
    out.write(tail.encode())
    return out.getvalue()


def summarizes(policy: Policy) -> bool:
    """Return whether the policy calls the model that the comparison was given."""
    return any(rule.calls_model for rule in policy.named_rules().values())


def _template_values(score: Score, watch: Sequence[str], choice: ModelChoice) -> dict[str, object]:
    source = PolicyCode(score.policy)
    items = "".join(f"\n{textwrap.indent(item, ' ' * 8)}," for item in source.expressions)
    if not summarizes(score.policy):
        choice = ModelChoice()
    return {
        # The hooks come first in the file, where an import from `__future__` must be.
        "definitions": f"{source.definitions}\n\n\n" if source.definitions else "",
        "imports": "".join(f"{line}\n" for line in source.imports),
        "policy": repr(str(score.policy)),
        "middleware": f"[{items}\n    ]" if items else "[]",
        "watch": repr([fact for fact in watch if fact not in score.unstated]),
        "needed": score.needed,
        "kept": score.kept,
        "least_kept": max(score.kept, least_kept(score.needed)),
        "needed_earlier": score.needed_earlier,
        "kept_earlier": score.kept_earlier,
        "least_earlier": max(score.kept_earlier, least_earlier(score)),
        "largest_prompt": score.largest_prompt,
        "probes": score.probes,
        "probes_kept": score.probes_kept,
        "least_probes": max(score.probes_kept, least_probes(score)),
        "summarizer": repr(choice.name),
        "base_url": repr(_without_secrets(choice.base_url)),
    }


def _as_literal(conversation: Conversation, typed_probes: Sequence[Probe]) -> Iterator[str]:
    """Yield the lines of one item of the file's list `CONVERSATIONS`."""
    yield f'    {{"name": {conversation.name!r}, "messages": [\n'
    for message in conversation.messages:
        yield f"        {_as_dict(message)!r},\n"
    if probes := probes_for(conversation, typed_probes):
        yield '    ], "probes": [\n'
        for probe in probes:
            item = {"ask": probe.ask, "expect": list(probe.expect)}
            yield f"        {item!r},\n"
    if conversation.tools:
        yield '    ], "tools": [\n'
        for definition in conversation.tools:
            # JSON may have `NaN` or `Infinity`, which are no literals of Python.
            yield f"        json.loads({compact_json(definition)!r}),\n"
    yield "    ]},\n"


def _as_dict(message: Message) -> dict[str, Any]:
    data = to_openai(message)
    if message.summary:
        data["additional_kwargs"] = {"lc_source": message.summary}
    return data


def _without_secrets(url: str) -> str:
    parts = urlsplit(url.strip())
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, query="", fragment="").geturl()
