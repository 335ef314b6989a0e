"""What a visitor has chosen on the State page. The workspace keeps it, so it outlives a reload."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ...run.workspace import Workspace
from ...storage.faults import Damage


class Ticket(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    request: str = ""
    """Empty for the page's example."""
    reducer: bool = True
    raw_documents: bool = True
    step: int = 0


def load_ticket(workspace: Workspace) -> Ticket:
    stored = workspace.memory().ledger.document("ticket")
    try:
        return Ticket.model_validate_json(stored) if stored else Ticket()
    except ValidationError as error:
        raise Damage("threadglass_documents") from error


def save_ticket(workspace: Workspace, ticket: Ticket) -> None:
    workspace.memory().ledger.save_document("ticket", ticket.model_dump_json())
    workspace.store.back_up(workspace.scope)
