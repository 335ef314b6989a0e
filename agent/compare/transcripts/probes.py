"""Reading the `probes` beside a conversation's messages."""

from typing import Any

from ...analysis.matching import check_fact
from ...problems import Problem
from .assembly import Assembly
from .conversation import Probe
from .fields import Fields, JsonObject
from .notes import at_line


def read_probes(given: Any, line: int, assembly: Assembly) -> tuple[Probe, ...]:
    items = given if isinstance(given, list) else [given]
    return tuple(_probe(item, getattr(item, "line", line), assembly) for item in items)


def checked_probe(ask: Any, expect: Any) -> Probe:
    texts = expect if isinstance(expect, list) else [expect]
    is_text = [isinstance(t, str | int | float) and not isinstance(t, bool) for t in texts]
    if not (isinstance(ask, str) and ask.strip() and texts and all(is_text)):
        raise Problem("A probe needs a question in “ask”, and a list of texts in “expect”.")
    return Probe(_whole(ask), tuple(check_fact(_whole(str(text))) for text in texts))


def _probe(item: Any, line: int, assembly: Assembly) -> Probe:
    fields = Fields(item if isinstance(item, JsonObject) else JsonObject(line))
    try:
        probe = checked_probe(fields.take("ask"), fields.take("expect"))
    except Problem as cause:
        raise at_line(line, cause) from None
    assembly.count(line, probe.ask, len(probe.expect))
    fields.report_rest(assembly.notes)
    return probe


def _whole(text: str) -> str:
    """Half of an emoji cannot be stored or printed."""
    return text.encode(errors="replace").decode()
