"""`call-limit`: LangChain's `ModelCallLimitMiddleware`, for each turn."""

from collections.abc import Iterator
from typing import Annotated

from langchain.agents.middleware import ModelCallLimitMiddleware

from ..problems import Plural, Sentence
from ..values import Step
from .rule import Call, Count, Option, Remark, Rule


class CallLimit(Rule):
    kind = "call-limit"
    description = Sentence("Ends a turn that would make more than that many model calls.")
    sweep = ("calls",)

    calls: Annotated[Count, Option(Sentence("Calls"), Plural("{n} call", "{n} calls"))] = 3

    def constructor(self) -> Call:
        return Call(ModelCallLimitMiddleware, run_limit=self.calls)

    def remarks(self, step: Step) -> Iterator[Remark]:
        if len(step.after) > len(step.before):
            warning = Sentence(
                "It jumped to the end of the turn, at its limit of model calls: {limit}."
                " The hook wrote this reply, not the model.",
                limit=self.calls,
            )
            yield "warning", warning
