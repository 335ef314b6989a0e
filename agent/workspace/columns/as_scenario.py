"""What has been said in the columns, as a scenario that plays the same."""

from pydantic import ValidationError

from ..database.ledger import Turn
from ..scenarios.files import Scenario, field_problem
from ..turns.workspace import Workspace
from .workbench import Column, Workbench

Turns = dict[str, list[Turn]]
"""The turns of each column's thread, by the column's key."""


def conversation_as_scenario(workspace: Workspace, workbench: Workbench) -> Scenario:
    """Return a scenario with every line so far, and the policy that it had."""
    return turns_as_scenario(workspace, workbench, turns_of(workspace, workbench))


def turns_of(workspace: Workspace, workbench: Workbench) -> Turns:
    return {
        column.key: workspace.memory(column.memory).ledger.all_turns(column.thread)
        for column in workbench.live_columns
    }


def turns_as_scenario(workspace: Workspace, workbench: Workbench, turns: Turns) -> Scenario:
    """Return a scenario with a user for each column that is in `turns`."""
    fields = workbench.model_dump(include={"title", "context_window"})
    if workbench.has_restarted:
        fields["restart_after"] = workbench.restart_after
    columns = [workbench.column(key) for key in turns]
    sharing = [column for column in columns if shares_store(workspace, column)]
    rounds = _rounds_in_order([turn for column in sharing for turn in turns[column.key]])
    fields["users"] = [_as_user(workbench, c, turns[c.key], rounds) for c in columns]
    try:
        return Scenario.model_validate(fields)
    except ValidationError as error:
        raise field_problem(error) from None


def shares_store(workspace: Workspace, column: Column) -> bool:
    """Return True if the Store may carry something between this column and another."""
    if column.own_agent:
        return bool(workspace.database.agent_store.search((), limit=1))
    return column.may_use_store


def _rounds_in_order(turns: list[Turn]) -> dict[str, int]:
    """Give each of these turns its first round, by its id. No two of them share a round."""
    by_id = {turn.id: turn for turn in turns if turn.started or turn.status == "queued"}
    rounds, next_round = {}, 0
    for turn_id in sorted(by_id):
        rounds[turn_id] = next_round
        next_round += 1 + len(by_id[turn_id].answers)
    return rounds


def _as_user(
    workbench: Workbench, column: Column, turns: list[Turn], rounds: dict[str, int]
) -> dict[str, object]:
    lines = _lines_without_turns(workbench, column, turns)
    policies: list[dict[str, object]] = []
    for turn in turns:
        lines += [""] * (rounds.get(turn.id, 0) - len(lines))
        texts = [turn.text, *turn.answers]
        if workbench.speaker_of(turn, column) is not column:
            lines += [""] * len(texts)
            continue
        policy = column.policy if turn.status == "queued" else turn.policy
        if not policies or policies[-1]["policy"] != policy:
            policies.append({"round": len(lines) + 1, "policy": policy})
        lines += texts
    return column.as_user | {
        "lines": lines,
        "policy": policies[0]["policy"] if policies else column.policy,
        "changes": policies[1:],
    }


def _lines_without_turns(workbench: Workbench, column: Column, turns: list[Turn]) -> list[str]:
    """Return the scenario's first lines that were played, but whose turns are no longer stored."""
    count = 0
    if column.memory != "sqlite" and workbench.has_restarted:
        count = workbench.restart_after or 0
    elif column.mistake == "no-thread-id" and turns and turns[0].status != "queued":
        # Such a turn leaves no checkpoint, so each takes the place of the one before it.
        count = workbench.position
        if turns[0].scripted:
            count = max(count - 1, 0)
    lines = column.lines[:count]
    return lines + [""] * (count - len(lines))
