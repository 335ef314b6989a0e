"""`pii`: LangChain's `PIIMiddleware`, on what users write."""

from typing import Annotated, Literal

from langchain.agents.middleware import PIIMiddleware

from ..problems import Sentence
from .rule import Call, Option, Rule


class Pii(Rule):
    kind = "pii"
    description = Sentence(
        "Finds personal data in users' messages, and edits it out before the model is sent them."
        " Earlier checkpoints keep the original."
    )

    type: Annotated[
        Literal["email", "credit_card", "ip", "mac_address", "url"], Option(Sentence("Type"))
    ] = "email"
    strategy: Annotated[
        Literal["redact", "mask", "hash", "block"], Option(Sentence("Strategy"))
    ] = "redact"

    def constructor(self) -> Call:
        return Call(PIIMiddleware, self.type, strategy=self.strategy)

    @property
    def middleware_name(self) -> str:
        return f"PIIMiddleware[{self.type}]"
