"""Small projects, as an engineer would have them."""

import textwrap

MODEL = '''
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Model(BaseChatModel):
    """To “use NAME”, calls that tool. Otherwise it repeats the first thing that it was sent."""

    _llm_type = property(lambda self: "test")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        reply = AIMessage(last.text if last.type == "tool" else f"First: {messages[0].text}")
        if last.type == "human" and last.text.startswith("use "):
            call = {"name": last.text[4:], "args": {}, "id": f"call{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])
'''
SHOP = '''
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime
from langgraph.types import interrupt
from shop_model import Model

WINDOW = 1


@dataclass
class Context:
    user_id: str


def visit(runtime: ToolRuntime[Context]) -> str:
    """Count a visit."""
    place = ("visits", runtime.context.user_id)
    count = len(runtime.store.search(place)) + 1
    runtime.store.put(place, f"visit-{count}", {"count": count})
    return f"Visit {count} of {runtime.context.user_id}"


def pay() -> str:
    """Pay."""
    return f"Paid {interrupt('How much?')!r} in {interrupt({'choose': ['EUR', 'USD']})}"


@wrap_model_call
def window(request, handler):
    return handler(request.override(messages=request.messages[-WINDOW:]))


agent = create_agent(Model(), [visit, pay], middleware=[window], context_schema=Context)
'''

OUR_NAMES = ("agent", "app", "pages", "ui")
GRAPH_OF_NAMES = '''
import importlib

import agent.word
from app.word import WORD
from langchain.agents import create_agent
from shop_model import Model


def words() -> str:
    """Say each package's word. Two of the packages are first imported during the turn."""
    from pages import word

    assert importlib.import_module("agent.word") is agent.word
    return " ".join([agent.word.WORD, WORD, word.WORD, importlib.import_module("ui.word").WORD])


graph = create_agent(Model(), [words])
'''


def write_named_as_ours(folder, root, has_init, edition):
    """Write packages named as our own top level is, and return what `use words` should answer."""
    files = {f"{root}/agent/graph.py": GRAPH_OF_NAMES}
    for name in OUR_NAMES:
        files[f"{root}/{name}/word.py"] = f"WORD = '{name}-{edition}'"
        if has_init:
            files[f"{root}/{name}/__init__.py"] = ""
    write(folder, files)
    return " ".join(f"{name}-{edition}" for name in OUR_NAMES)


def write(folder, files):
    for name, content in {"shop_model.py": MODEL, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content).lstrip("\n"), encoding="utf-8")
