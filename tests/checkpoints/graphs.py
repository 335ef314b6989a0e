"""Graphs built with stock LangChain only, as a stranger would write them."""

import sqlite3
from contextlib import contextmanager

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, before_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from threadglass.agent.checkpoints.external.database import open_database


class Model(BaseChatModel):
    """To “tools 2 1”, makes two calls at once and then one more. Otherwise says “ok”."""

    @property
    def _llm_type(self):
        return "test"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        asked = max(at for at, message in enumerate(messages) if message.type == "human")
        first, *rounds = messages[asked].text.split()
        done = sum(message.type == "ai" for message in messages[asked:])
        width = int(rounds[done]) if first == "tools" and done < len(rounds) else 0
        calls = [{"name": "look", "args": {"n": n}, "id": f"{done}-{n}"} for n in range(width)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("ok", tool_calls=calls))])


def look(n: int) -> str:
    """Look something up."""
    return f"found {n}"


class Hooks(AgentMiddleware):
    def before_agent(self, state, runtime):
        return None

    def before_model(self, state, runtime):
        return None

    def after_model(self, state, runtime):
        return None

    def after_agent(self, state, runtime):
        return None


@before_model
def keep_three(state, runtime):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-3]]}


def agent(saver, *middleware, **options):
    return create_agent(Model(), [look], middleware=middleware, checkpointer=saver, **options)


def chain(saver, state=MessagesState, **nodes):
    """The nodes one after another."""
    builder = StateGraph(state).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile(checkpointer=saver)


def reply(state):
    return {"messages": [AIMessage("ok")]}


def on(thread="t"):
    return {"configurable": {"thread_id": thread}}


def say(graph, *texts, thread="t", **options):
    for text in texts:
        graph.invoke({"messages": [HumanMessage(text)]}, on(thread), **options)


@contextmanager
def saver_of(kind, request):
    if kind == "memory":
        yield InMemorySaver()
    elif kind == "sqlite":
        with SqliteSaver.from_conn_string(":memory:") as saver:
            yield saver
    else:
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(request.getfixturevalue("postgres_url")) as saver:
            saver.setup()
            yield saver


def write_file(path, *texts, middleware=(), thread="t"):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        say(agent(saver, *middleware), *texts, thread=thread)
    return path


def read_file(path, thread="t"):
    with open_database(str(path)) as history:
        return history.steps(thread)


def alter(path, statement, *values):
    connection = sqlite3.connect(path)
    with connection:
        rows = connection.execute(statement, values).fetchall()
    connection.close()
    return rows


def texts(messages):
    return [message.text for message in messages]
