"""What was said in the columns, as a scenario that plays the same."""

from pydantic import ValidationError

from ..run.workspace import Workspace
from .bench import Bench, Seat
from .files import Scenario, field_problem


def conversation_as_scenario(workspace: Workspace, bench: Bench) -> Scenario:
    """Every line so far, scripted or typed, with the policy that it ran under."""
    fields = {"title", "context_window"} | ({"restart_after"} if bench.has_restarted else set())
    users = [_user(workspace, bench, seat) for seat in bench.seats]
    try:
        return Scenario.model_validate(bench.model_dump(include=fields) | {"users": users})
    except ValidationError as error:
        raise field_problem(error) from None


def _user(workspace: Workspace, bench: Bench, seat: Seat) -> dict[str, object]:
    sharing = [other for other in bench.seats if other.thread == seat.thread]
    by_name = {other.name: other for other in reversed(sharing)}
    turns = workspace.memory(seat.memory).ledger.turns(seat.thread)
    unrecorded = 0
    if seat.memory != "sqlite" and bench.has_restarted:
        unrecorded = bench.restart_after or 0
    elif seat.mistake == "no-thread-id" and turns:
        # Such a turn leaves no checkpoint, so each takes the record of the one before it.
        unrecorded = max(bench.position - turns[0].scripted, 0)
    lines = [*seat.lines, *[""] * unrecorded][:unrecorded]
    policies: list[dict[str, object]] = []
    for turn in turns:
        is_mine = by_name.get(turn.speaker, sharing[0]) is seat
        lines.append(turn.text if is_mine else "")
        if is_mine and (not policies or policies[-1]["policy"] != turn.policy):
            policies.append({"round": len(lines), "policy": turn.policy})
    return seat.model_dump(exclude={"key", "origin"}) | {
        "lines": lines,
        "policy": policies[0]["policy"] if policies else seat.policy,
        "changes": policies[1:],
    }
