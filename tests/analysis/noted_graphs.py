"""Graphs built at random from the parts that lose facts, on models that note what they are sent."""

from dataclasses import dataclass, field

from langchain.agents import create_agent
from langchain.agents.middleware import (
    SummarizationMiddleware,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph

from threadglass.agent import RecallMiddleware

RESEARCH, FAIL = "Look into it.", "Go on now."
FOUND = "RF-9001"
"""Only the subagent's tool knows this."""


@dataclass
class Note:
    thread: str
    role: str
    text: str


class NotingModel(BaseChatModel):
    role: str
    notes: object
    reply: object

    @property
    def _llm_type(self):
        return "noting"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        thread = get_config()["configurable"]["thread_id"]
        self.notes.append(Note(thread, self.role, "\n".join(m.text for m in messages)))
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])


def calling(name):
    return AIMessage("", tool_calls=[{"name": name, "args": {}, "id": name}])


def answer(messages):
    if messages[-1].text == FAIL:
        raise ConnectionError("The provider is down.")
    return calling("research") if messages[-1].text == RESEARCH else AIMessage("Noted.")


@dataclass
class Recipe:
    """The parts of one graph. Its `repr` tells a failing case."""

    trimmer: str | None
    editor: str | None
    keep: int
    reports: bool
    subagent_checkpoints: bool
    store: str | None
    is_nested: bool
    notes: list = field(default_factory=list, repr=False)

    @classmethod
    def pick(cls, random, *, with_store):
        return cls(
            trimmer=random.choice([None, None, "before", "after", "summary"]),
            editor=random.choice([None, None, "last", "no results", "recall"]),
            keep=random.choice([1, 3, 5]),
            reports=random.random() < 0.4,
            subagent_checkpoints=random.random() < 0.6,
            store=random.choice(["overwrite", "append"]) if with_store else None,
            is_nested=random.random() < 0.25,
        )

    def graph(self):
        middleware = [*self._store_hooks(), *self._trimmers(), *self._editors()]
        agent = create_agent(self._model("main", answer), [self._subagent()], middleware=middleware)
        if not self.is_nested:
            return agent
        return StateGraph(MessagesState).add_node("inner", agent).add_edge(START, "inner").compile()

    def _model(self, role, reply):
        return NotingModel(role=role, notes=self.notes, reply=reply)

    def _subagent(self):
        @tool
        def ledger() -> str:
            """Read the ledger."""
            return f"The refund reference is {FOUND}."

        def reply(messages):
            if messages[-1].type == "human":
                return calling("ledger")
            return AIMessage(messages[-1].text if self.reports else "Done.")

        saver = None if self.subagent_checkpoints else False
        subagent = create_agent(self._model("subagent", reply), [ledger], checkpointer=saver)

        @tool
        def research() -> str:
            """Hand the work to a subagent."""
            return subagent.invoke({"messages": "Read the ledger."})["messages"][-1].text

        return research

    def _trimmers(self):
        def trim(state, runtime):
            return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][: -self.keep]]}

        if self.trimmer == "summary":
            summarizer = self._model("summary", lambda _: AIMessage("They talked."))
            trigger, keep = ("messages", self.keep + 3), ("messages", self.keep)
            return [SummarizationMiddleware(summarizer, trigger=trigger, keep=keep)]
        return {"before": [before_model(trim)], "after": [after_model(trim)], None: []}[
            self.trimmer
        ]

    def _editors(self):
        @wrap_model_call
        def edit(request, handler):
            messages = request.messages[-self.keep :]
            if self.editor == "no results":
                *earlier, last = request.messages
                messages = [*(m for m in earlier if m.type != "tool"), last]
            return handler(request.override(messages=messages))

        if self.editor == "recall":
            return [RecallMiddleware(messages=self.keep + 1)]
        return [edit] if self.editor else []

    def _store_hooks(self):
        def namespace():
            return ("profiles", get_config()["configurable"]["user_id"])

        @before_agent
        def remember(state, runtime):
            text = state["messages"][-1].text
            if text.startswith("My "):
                old = runtime.store.get(namespace(), "profile")
                kept = old.value["lines"] if old and self.store == "append" else []
                runtime.store.put(namespace(), "profile", {"lines": [*kept, text]})

        @dynamic_prompt
        def profile(request):
            item = request.runtime.store.get(namespace(), "profile")
            return " ".join(item.value["lines"]) if item else "Be brief."

        return [remember, profile] if self.store else []
