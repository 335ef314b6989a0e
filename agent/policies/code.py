"""`code`: the user's own hooks, in the sandbox."""

from ..problems import Sentence
from ..sandbox.hooks import sandboxed_hooks
from ..sandbox.script import read_script
from .rule import MODEL, Call, Rule

STARTER = """\
from langchain.agents.middleware import before_model
from langchain.messages import RemoveMessage


@before_model
def keep_last_five(state, runtime):
    old = state["messages"][:-5]
    print("Removing", len(old))
    return {"messages": [RemoveMessage(id=m.id) for m in old]}
"""


class Code(Rule):
    kind = "code"
    description = Sentence("Your own LangChain hooks, run in a sandbox.")
    position = 1_000

    _source: str = ""
    """The source is not an option, since a spec could not hold it. It is stored separately."""

    @classmethod
    def of(cls, source: str) -> "Code":
        rule = cls()
        rule._source = source
        return rule

    @property
    def source(self) -> str:
        return self._source

    def constructor(self) -> Call:
        return Call(sandboxed_hooks, self._source, MODEL)

    @property
    def calls_model(self) -> bool:
        return read_script(self._source).uses_model
