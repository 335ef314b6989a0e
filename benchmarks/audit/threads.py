"""Threads whose truth is known: labelled lines, played through real graphs."""

import random
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from threadglass.agent import CallRecorder, TrimMiddleware
from threadglass.agent.analysis.matching import mentions

SMALL_TALK_TURNS = 6
POLICIES = 5


@dataclass
class Truth:
    """One thread's script, and what its model saw."""

    values: list
    question: str | None
    lines: dict
    """The labelled lines, by what the user says."""
    lost: set = field(default_factory=set)
    """The values that a call lacked after they had been stated."""
    stated: str = ""
    tool_result: str = ""

    @property
    def is_asked(self):
        return bool(self.question and self.lost)


class Actor(BaseChatModel):
    """A model that says the labelled replies. As a summarizer, it keeps every second value."""

    truth: object
    summarizes: bool = False
    _llm_type = property(lambda self: "actor")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        sent = "\n".join(message.text for message in messages)
        reply = self._summary(sent) if self.summarizes else self._reply(messages, sent)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _summary(self, sent):
        kept = [value for value in self.truth.values[::2] if mentions(sent, value)]
        return AIMessage(f"they chatted, and mentioned: {'; '.join(kept)}")

    def _reply(self, messages, sent):
        truth = self.truth
        stated = (value for value in truth.values if mentions(truth.stated, value))
        truth.lost |= {value for value in stated if not mentions(sent, value)}
        said = next(message.text for message in reversed(messages) if message.type == "human")
        line = truth.lines.get(said, {"reply": "…"})
        if "tool" in line and messages[-1].type == "human":
            truth.tool_result = line["tool"]
            truth.stated += f"\n{said}\n{line['tool']}"
            return AIMessage(
                "", tool_calls=[{"name": "look", "args": {}, "id": f"call{len(sent)}"}]
            )
        truth.stated += f"\n{said}\n{line['reply']}"
        return AIMessage(line["reply"])


@wrap_model_call
def last_two_turns(request, handler):
    starts = [at for at, message in enumerate(request.messages) if message.type == "human"]
    return handler(request.override(messages=request.messages[starts[-2:][0] :]))


def policies(truth):
    summarizer = Actor(truth=truth, summarizes=True)
    return [
        [],
        [TrimMiddleware(messages=6)],
        [last_two_turns],
        [SummarizationMiddleware(summarizer, trigger=("messages", 9), keep=("messages", 3))],
        [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)])],
    ]


def play(corpus, path, language):
    """Play each fact under each policy, and some small talk alone. Return each thread's truth."""
    lines = tomllib.loads(Path(__file__).with_name(f"{corpus}.toml").read_text("utf-8"))
    facts, talk = ([e for e in kind if e["language"] == language] for kind in lines.values())
    no_facts = [None] * (len(facts) // 2)
    chance, truths = random.Random(1), {}
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        for number, fact in enumerate(facts + no_facts):
            for policy in range(POLICIES):
                said = chance.sample(talk, SMALL_TALK_TURNS)
                if fact:
                    said.insert(1, fact)
                question = fact["ask"] if fact and chance.random() < 0.5 else None
                truth = Truth(fact["values"] if fact else [], question, {e["say"]: e for e in said})
                _run(saver, path, f"{number}-{policy}", truth, policy)
                truths[f"{number}-{policy}"] = truth
    return truths


def _run(saver, path, thread, truth, policy):
    def look() -> str:
        """Look it up."""
        return truth.tool_result

    middleware = policies(truth)[policy]
    agent = create_agent(Actor(truth=truth), [look], middleware=middleware, checkpointer=saver)
    config = {"configurable": {"thread_id": thread}, "callbacks": [CallRecorder(path)]}
    texts = [*truth.lines, truth.question] if truth.question else truth.lines
    for text in texts:
        agent.invoke({"messages": [("user", text)]}, config)
