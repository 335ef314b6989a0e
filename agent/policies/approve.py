"""`approve`: LangChain's `HumanInTheLoopMiddleware`, on the demo tools."""

from langchain.agents.middleware import HumanInTheLoopMiddleware

from ..problems import Sentence
from .rule import Call, Rule


class Approve(Rule):
    kind = "approve"
    description = Sentence("Pauses before each tool call, until you approve or reject it.")

    def constructor(self) -> Call:
        return Call(HumanInTheLoopMiddleware, interrupt_on={"order_status": True, "catalog": True})
