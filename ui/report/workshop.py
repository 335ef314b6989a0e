"""The report of a workshop: its columns side by side."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from threadglass.agent.inspection.redaction import Redactor
from threadglass.agent.inspection.report import ThreadSource, read_reports
from threadglass.agent.policies.spec import FileRule, parse_recorded
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.turns.request import MemoryKind
from threadglass.agent.workspace.turns.workspace import Workspace

from ..explanations import mistake_and_policy_text, policy_text
from ..language import _, in_language
from ..markup import note, tag, text
from ..window.chart import chart_top
from .document import document
from .thread import ThreadSections


def workshop_report(
    workspace: Workspace,
    workbench: Workbench,
    language: str,
    memory_names: Mapping[MemoryKind, str],
    secrets: Sequence[str] = (),
) -> bytes:
    """Return the report of all the columns. `secrets` are texts to hide."""
    columns = workbench.columns
    redactor = Redactor([*secrets, *_policy_files(columns)])
    redactor.learn_keys([column.context for column in columns])
    sources = [_source(workspace, column) for column in columns]
    with in_language(language):
        reports = read_reports(sources, redactor)
        scale = max((chart_top(report.bars) for report in reports if report.bars), default=0)
        articles: list[str] = []
        for at, (column, source, report) in enumerate(zip(columns, sources, reports, strict=True)):
            name = text("name", redactor.text(column.name), "h2") + text("", report.thread, "code")
            about = text("dim", f"{_agent_text(column)} · {memory_names[column.memory]}")
            head = tag("div", "heading", name, about)
            if column.memory == "none":
                head += note(
                    "info", _("No checkpointer: nothing is stored, and each call starts blank.")
                )
            sections = ThreadSections(report, f"c{at}-").draw(
                scale, _other_policies(column, source)
            )
            articles += [
                '<article class="workshop">',
                tag("section", "", head),
                *sections,
                "</article>",
            ]
        # A scenario file that has no title is listed under the file's name.
        is_titled = workbench.title and not workbench.title.lower().endswith(".toml")
        return document(redactor.text(workbench.title) if is_titled else _("Threads"), articles)


def _source(workspace: Workspace, column: Column) -> ThreadSource:
    memory = workspace.memory(column.memory)
    history, turns = memory.history(), memory.ledger.turns(column.thread)
    unstored = None
    if not memory.checkpoints:
        unstored = [step for turn in turns for step in memory.steps(column.thread, turn, history)]
    return ThreadSource(history, column.thread, column.watch, turns=turns, unstored_steps=unstored)


def _policy_files(columns: Sequence[Column]) -> Iterator[str]:
    """Yield the path and the name of each policy's file, which a failed turn may quote."""
    for column in columns:
        for rule in parse_recorded(column.policy).rules:
            if isinstance(rule, FileRule):
                yield from (rule.path, Path(rule.path).name)


def _agent_text(column: Column) -> str:
    if column.own_agent:
        return _("before the reload") if column.is_old_run else _("your own agent")
    return mistake_and_policy_text(column.mistake, parse_recorded(column.policy))


def _other_policies(column: Column, source: ThreadSource) -> dict[int, str]:
    """Return a sentence for each turn that ran under another policy than the column has now."""
    if column.own_agent:
        return {}
    present = parse_recorded(column.policy)
    return {
        turn.number: _("This turn ran under: {policy}.", policy=policy_text(policy))
        for turn in source.turns
        if (policy := parse_recorded(turn.policy)) != present
    }
