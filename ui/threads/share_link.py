"""The link to what the visitor is looking at, and what that link has to leave out."""

from collections.abc import Iterator
from urllib.parse import urlencode

import streamlit as st

from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.columns import links
from threadglass.agent.workspace.columns.progress import Progress, progress
from threadglass.agent.workspace.columns.workbench import Column, Workbench

from .. import visitor
from ..language import _
from ..visitor import Selection
from .controls import Controls


def share_link(
    controls: Controls, workbench: Workbench, with_texts: bool = False
) -> tuple[str, list[str]]:
    selections: dict[str, links.Selection] = {}
    omissions: list[str] = []
    for column in workbench.columns:
        thread = progress(controls.workspace, workbench, column)
        selections[column.key] = _selection(controls, column, thread)
        omissions += _omissions(controls, column, thread) if workbench.source else ()
        if not with_texts and links.own_texts(workbench, column):
            omissions.append(
                _("Your code and system prompts are left out. The link runs without them.")
            )
    token = links.encode_link(workbench, selections, with_texts=with_texts)
    query = urlencode({"lang": visitor.session().language, "share": token})
    return f"{st.context.url or ''}?{query}", list(dict.fromkeys(omissions))


def open_link(controls: Controls, token: str) -> None:
    session = visitor.session()
    workbench, selections = links.decode_link(
        token, session.language if session.chose_language else None
    )
    session.language, session.chose_language = workbench.language, True
    controls.open(workbench, workbench.position)
    session.selections |= {key: Selection(*selection) for key, selection in selections.items()}


def _selection(controls: Controls, column: Column, thread: Progress) -> links.Selection:
    """The link's replay has no typed turns, so it numbers the others differently."""
    selection = visitor.selection(column.key)
    if selection.turn is None:
        return None, None
    earlier = [line for number, line in thread.played.items() if number <= selection.turn]
    replayed = thread.due.index(earlier[-1]) + 1 if earlier else 0
    if selection.turn not in thread.played:
        return replayed, None
    turn = next(turn for turn in thread.turns if turn.number == selection.turn)
    # A fact's chip knows its step by checkpoint, which the replay will not share.
    steps = controls.workspace.memory(column.memory).steps(column.thread, turn)
    step = next(
        (at for at, step in enumerate(steps) if step.checkpoint == selection.choice), selection.step
    )
    tab = next((tab for tab in links.TABS if tab == selection.choice), None)
    return (replayed, step, tab) if tab else (replayed, step)


def _omissions(controls: Controls, column: Column, thread: Progress) -> Iterator[str]:
    if not all(turn.scripted for turn in thread.turns):
        yield _(
            "What you typed in {thread} is left out, so its turns and the verdict may differ.",
            thread=column.thread,
        )
    scripted = [turn for turn in thread.turns if turn.scripted]
    is_as_set = all(
        turn.policy == str(parse_policy(line.column.policy, allow_files=True))
        and turn.revision == line.column.revision
        for turn in scripted
        if (line := thread.played.get(turn.number))
    )
    if not (thread.is_whole and len(scripted) == len(thread.played) and is_as_set):
        yield _(
            "{thread} was not played from the start with its present settings. The link plays it"
            " that way, so its turns and the verdict may differ.",
            thread=column.thread,
        )
    memory = controls.workspace.memory(column.memory)
    history = memory.history()
    for turn in scripted:
        steps = memory.steps(column.thread, turn, history)
        if any(step.interrupts for step in steps[:-1]):
            yield _("What you approved or rejected is left out. The link stops at the first pause.")
        calls = [call for step in steps for call in step.calls or ()]
        calls += memory.unattached_calls(column.thread, turn, history) if turn.problem else ()
        if any(call.model != OfflineChatModel.__name__ for call in calls):
            yield _("The model and its answers are left out. The recipient's own model will reply.")
