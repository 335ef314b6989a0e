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

SMALL_TALK_TURNS = 5


@dataclass
class Truth:
    values: list
    question: str | None
    lines: dict
    lost: set = field(default_factory=set)
    """What a call lacked after it had been stated, as the model itself saw."""
    stated: str = ""
    is_asked: bool = False


class Actor(BaseChatModel):
    """It says the labelled replies. As a summarizer, it keeps every second value that it sees."""

    truth: object
    summarizes: bool = False
    _llm_type = property(lambda self: "actor")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        truth, sent = self.truth, "\n".join(message.text for message in messages)
        if self.summarizes:
            kept = [value for value in truth.values[::2] if mentions(sent, value)]
            reply = AIMessage(f"they chatted, and mentioned: {'; '.join(kept)}")
        else:
            stated = (value for value in truth.values if mentions(truth.stated, value))
            truth.lost |= {value for value in stated if not mentions(sent, value)}
            said = next(message.text for message in reversed(messages) if message.type == "human")
            line = truth.lines.get(said, {"reply": "…"})
            reply = AIMessage(line["reply"])
            if "tool" in line and messages[-1].type == "human":
                call = {"name": "look", "args": {}, "id": f"call{len(sent)}"}
                reply = AIMessage("", tool_calls=[call])
                truth.result = line["tool"]
            truth.stated += f"\n{said}\n{line['tool'] if reply.tool_calls else reply.text}"
        return ChatResult(generations=[ChatGeneration(message=reply)])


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
    """Each fact once under each policy, and as many threads of small talk. By thread, the truth."""
    lines = tomllib.loads(Path(__file__).with_name(f"{corpus}.toml").read_text("utf-8"))
    facts, talk = ([e for e in lines[k] if e["language"] == language] for k in lines)
    chance, truths = random.Random(1), {}
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        for number, fact in enumerate([*facts, *[None] * (len(facts) // 2)]):
            for policy in range(5):
                said = chance.sample(talk, SMALL_TALK_TURNS + 1)
                said[1:1] = [fact] if fact else []
                question = fact["ask"] if fact and chance.random() < 0.5 else None
                truth = Truth(fact["values"] if fact else [], question, {e["say"]: e for e in said})
                _run(saver, path, f"{number}-{policy}", truth, policy)
                truth.is_asked = bool(question and truth.lost)
                truths[f"{number}-{policy}"] = truth
    return truths


def _run(saver, path, thread, truth, policy):
    def look() -> str:
        """Look it up."""
        return truth.result

    middleware = policies(truth)[policy]
    agent = create_agent(Actor(truth=truth), [look], middleware=middleware, checkpointer=saver)
    config = {"configurable": {"thread_id": thread}, "callbacks": [CallRecorder(path)]}
    for text in [*truth.lines, *filter(None, [truth.question])]:
        agent.invoke({"messages": [("user", text)]}, config)
