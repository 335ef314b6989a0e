"""What a visitor has chosen on the State page. The workspace keeps it, so it outlives a reload."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ... import settings
from ...workspace.turns.workspace import Workspace
from .own_node import OwnNode


class Ticket(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    request: str = ""
    """Empty for the page's example."""
    reducer: bool = True
    raw_documents: bool = True
    step: int = 0
    own: OwnNode = OwnNode()
    """As it is being edited."""
    own_code_run: str | None = None
    """Its code at the last Run. `None` keeps it out of the graph."""

    @property
    def own_in_graph(self) -> OwnNode | None:
        if self.own_code_run is None or not settings.may_run_code():
            return None
        return self.own.model_copy(update={"code": self.own_code_run})


def load_ticket(workspace: Workspace) -> Ticket:
    return workspace.memory().ledger.parsed("ticket", Ticket.model_validate_json) or Ticket()


def change_ticket(workspace: Workspace, new_fields: Callable[[Ticket], dict[str, Any]]) -> None:
    with workspace.editing:
        ticket = load_ticket(workspace)
        ticket = ticket.model_copy(update=new_fields(ticket))
        workspace.memory().ledger.save_document("ticket", ticket.model_dump_json())
