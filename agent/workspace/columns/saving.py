"""What was said in the columns, as a scenario that plays the same."""

from pydantic import ValidationError

from ..scenarios.files import Scenario, field_problem
from ..turns.workspace import Workspace
from .workbench import Column, Workbench


def conversation_as_scenario(workspace: Workspace, workbench: Workbench) -> Scenario:
    """Every line so far, scripted or typed, sent or not, with the policy that it ran under."""
    fields = {"title", "context_window"} | ({"restart_after"} if workbench.has_restarted else set())
    users = [_user(workspace, workbench, column) for column in workbench.live_columns]
    try:
        return Scenario.model_validate(workbench.model_dump(include=fields) | {"users": users})
    except ValidationError as error:
        raise field_problem(error) from None


def _user(workspace: Workspace, workbench: Workbench, column: Column) -> dict[str, object]:
    sharing = [other for other in workbench.columns if other.thread == column.thread]
    by_name = {other.name: other for other in reversed(sharing)}
    turns = workspace.memory(column.memory).ledger.turns(column.thread)
    unrecorded = 0
    if column.memory != "sqlite" and workbench.has_restarted:
        unrecorded = workbench.restart_after or 0
    elif column.mistake == "no-thread-id" and turns:
        # Such a turn leaves no checkpoint, so each takes the record of the one before it.
        unrecorded = max(workbench.position - turns[0].scripted, 0)
    lines = [*column.lines, *[""] * unrecorded][:unrecorded]
    policies: list[dict[str, object]] = []
    said = [(turn.speaker, turn.text, turn.policy) for turn in turns]
    for message in workspace.outbox.messages(column.memory, column.thread):
        said += [(message.speaker, message.text, column.policy)] if message.text else []
    for speaker, text, policy in said:
        is_mine = by_name.get(speaker, sharing[0]) is column
        lines.append(text if is_mine else "")
        if is_mine and (not policies or policies[-1]["policy"] != policy):
            policies.append({"round": len(lines), "policy": policy})
    return column.as_user | {
        "lines": lines,
        "policy": policies[0]["policy"] if policies else column.policy,
        "changes": policies[1:],
    }
