"""The link to what the visitor is looking at, and what that link has to leave out."""

from collections.abc import Iterator
from urllib.parse import urlencode

import streamlit as st

from agent.models.offline.model import OfflineChatModel
from agent.policies.spec import parse_policy
from agent.scenarios import links
from agent.scenarios.bench import Bench, Seat
from agent.scenarios.progress import Progress, progress

from . import visitor
from .language import _
from .stage import Stage
from .visitor import Spot


def share_link(stage: Stage, bench: Bench) -> tuple[str, list[str]]:
    spots: dict[str, links.Spot] = {}
    omissions: list[str] = []
    for seat in bench.seats:
        thread = progress(stage.workspace, bench, seat)
        spots[seat.key] = _spot(stage, seat, thread)
        omissions += _omissions(stage, seat, thread) if bench.source else ()
    token = links.encode_link(bench, spots)
    query = urlencode({"lang": visitor.session().language, "share": token})
    return f"{st.context.url or ''}?{query}", list(dict.fromkeys(omissions))


def open_link(stage: Stage, token: str) -> None:
    session = visitor.session()
    bench, spots = links.decode_link(token, session.language if session.chose_language else None)
    session.language, session.chose_language = bench.language, True
    stage.open(bench, bench.position)
    session.spots |= {key: Spot(*spot) for key, spot in spots.items()}


def _spot(stage: Stage, seat: Seat, thread: Progress) -> links.Spot:
    """The link's replay has no typed turns, so it numbers the others differently."""
    spot = visitor.spot(seat.key)
    if spot.turn is None:
        return None, None
    earlier = [line for number, line in thread.played.items() if number <= spot.turn]
    replayed = thread.due.index(earlier[-1]) + 1 if earlier else 0
    if spot.turn not in thread.played:
        return replayed, None
    turn = next(turn for turn in thread.turns if turn.number == spot.turn)
    # A fact's chip knows its step by checkpoint, which the replay will not share.
    steps = stage.workspace.memory(seat.memory).steps(seat.thread, turn)
    step = next((at for at, step in enumerate(steps) if step.checkpoint == spot.choice), spot.step)
    tab = next((tab for tab in links.TABS if tab == spot.choice), None)
    return (replayed, step, tab) if tab else (replayed, step)


def _omissions(stage: Stage, seat: Seat, thread: Progress) -> Iterator[str]:
    if not all(turn.scripted for turn in thread.turns):
        yield _(
            "What you typed in {thread} is left out, so its turns and the verdict may differ.",
            thread=seat.thread,
        )
    scripted = [turn for turn in thread.turns if turn.scripted]
    is_as_set = all(
        turn.policy == str(parse_policy(line.seat.policy, allow_files=True))
        for turn in scripted
        if (line := thread.played.get(turn.number))
    )
    if not (thread.is_whole and len(scripted) == len(thread.played) and is_as_set):
        yield _(
            "{thread} was not played from the start with its present settings. The link plays it"
            " that way, so its turns and the verdict may differ.",
            thread=seat.thread,
        )
    memory = stage.workspace.memory(seat.memory)
    history = memory.history()
    for turn in scripted:
        steps = memory.steps(seat.thread, turn, history)
        calls = [call for step in steps for call in step.calls or ()]
        calls += memory.unattached_calls(seat.thread, turn, history) if turn.problem else ()
        if any(call.model != OfflineChatModel.__name__ for call in calls):
            yield _("The model and its answers are left out. The recipient's own model will reply.")
            break
