"""The file around a report, and the report of one thread. A command or a worker may draw it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from threadglass.agent.checkpoints.reader import History
from threadglass.agent.inspection.counting import counting_in_server
from threadglass.agent.inspection.redaction import HIDDEN, Redactor
from threadglass.agent.inspection.report import ThreadSource, read_reports
from threadglass.agent.problems import Problem

from ..language import _, current_language, in_language
from ..markup import note, tag, text
from .thread import ThreadSections, enclosed

_UI = Path(__file__).parents[1]
_SHEETS = ("style.css", "inspect/style.css", "window/style.css", "report/layout.css")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def thread_report(
    history: History,
    thread: str,
    fact: str,
    language: str,
    secrets: Sequence[str] = (),
    tip: str | None = None,
) -> bytes:
    """Return a thread's report. With no fact it has the audit. `secrets` are texts to hide."""
    with in_language(language), counting_in_server():
        source = ThreadSource(history, thread, [fact] if fact else [], tip)
        (report,) = read_reports([source], Redactor(secrets))
        title = _("Thread {thread}", thread=report.thread[:200])
        return document(
            title, enclosed("<article>", ThreadSections(report, "s").draw(), "</article>")
        )


def failed_report(problem: Problem, language: str) -> bytes:
    """Return a file that says why there is no report. A download has no other way to say it."""
    with in_language(language):
        said = note("error", Redactor().problem(problem))
        return _html(_("The report could not be made"), [said])


def document(title: str, articles: Iterable[str]) -> bytes:
    """Return the whole file. `articles` is HTML in pieces."""
    holds = _(
        "This file holds the conversation. {sign} stands for what a middleware redacted, or for a"
        " key or a path.",
        sign=HIDDEN,
    )
    footer = tag("footer", "", text("dim", holds, "p"))
    return _html(title, enclosed("<main>", articles, f"</main>{footer}"))


def _html(title: str, content: Iterable[str]) -> bytes:
    style = "".join((_UI / sheet).read_text(encoding="utf-8") for sheet in _SHEETS)
    head = tag(
        "head",
        "",
        '<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        text("", f"{title} · Threadglass", "title"),
        tag("style", "", style),
    )
    header = tag("header", "intro", text("product", "Threadglass", "b"), text("", title, "h1"))
    start = f'<!doctype html><html lang="{current_language()}">{head}<body class="tg">{header}'
    return b"".join(piece.encode() for piece in enclosed(start, content, "</body></html>"))
