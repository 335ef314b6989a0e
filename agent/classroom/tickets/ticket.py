"""What a visitor has chosen on the State page.

The workspace stores a `Ticket` as JSON, so the names of its fields cannot change.
"""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ... import settings
from ...workspace.turns.workspace import Workspace
from ..translated import Language
from .own_node import OwnNode, is_starter, starter_code
from .wording import wording


class Ticket(BaseModel):
    """The request, the switches and the student's node, which all outlive a reload."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    request: str = ""
    """An empty request stands for the page's example."""
    reducer: bool = True
    raw_documents: bool = True
    step: int = 0
    """The index of the step that the page shows."""
    own: OwnNode = OwnNode()
    """The student's node, with the code that is in the editor."""
    own_code_run: str | None = None
    """The node's code when Run was last pressed. `None` keeps the node out of the graph."""
    language: Language = "ru"
    """The language of the card's names. Earlier releases had only the Russian ones."""

    @property
    def own_in_graph(self) -> OwnNode | None:
        if self.own_code_run is None or not settings.may_run_code():
            return None
        return self.own.model_copy(update={"code": self.own_code_run})

    def with_field(self, field: str) -> "Ticket":
        """Return a copy with another name for the student's field. Starter code follows it."""

        def follow(code: str | None) -> str | None:
            if code and is_starter(code, self.own.field):
                return starter_code(field, self.language)
            return code

        own = self.own.model_copy(update={"field": field, "code": follow(self.own.code)})
        return self.model_copy(update={"own": own, "own_code_run": follow(self.own_code_run)})

    def in_language(self, language: Language) -> "Ticket":
        """Return a copy for that language's page. Only what the student has not changed differs."""
        if language == self.language:
            return self
        field = self.own.field
        codes = (self.own.code, self.own_code_run or self.own.code)
        is_unedited = all(is_starter(code, field) for code in codes)
        if is_unedited and field == wording(self.language)["length"]:
            field = wording(language)["length"]
        return self.model_copy(update={"language": language}).with_field(field)


def load_ticket(workspace: Workspace, language: Language) -> Ticket:
    stored = workspace.memory().ledger.parsed("ticket", Ticket.model_validate_json)
    return (stored or Ticket()).in_language(language)


def change_ticket(
    workspace: Workspace, language: Language, change: Callable[[Ticket], Ticket]
) -> None:
    """Store what `change` returns. It is given the ticket as stored now, under the workspace's
    lock, so that two tabs cannot undo each other's changes."""
    with workspace.editing:
        ticket = change(load_ticket(workspace, language))
        workspace.memory().ledger.save_document("ticket", ticket.model_dump_json())
