"""What a visitor has chosen on the State page. The workspace keeps it, so it outlives a reload."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from ...run.workspace import Workspace


class Ticket(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    request: str = ""
    """Empty for the page's example."""
    reducer: bool = True
    raw_documents: bool = True
    step: int = 0


def load_ticket(workspace: Workspace) -> Ticket:
    return workspace.memory().ledger.parsed("ticket", Ticket.model_validate_json) or Ticket()


def save_ticket(workspace: Workspace, ticket: Ticket) -> None:
    workspace.memory().ledger.save_document("ticket", ticket.model_dump_json())
