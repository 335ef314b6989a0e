"""Writing a thread with a real agent, and reading its report."""

import html
import re

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import Model, on
from tests.cli.commands import run
from threadglass.agent import CallRecorder

EMAIL = "anna.petrova@example.com"
CARD = "4111 1111 1111 1111"


class Shop(Model):
    """Tells the address when it is asked to, and looks it up when it is asked to."""

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        reply = AIMessage("Noted.")
        if last.text == "Tell me":
            reply = AIMessage(f"Write to {EMAIL} today.")
        elif last.text.startswith("Look"):
            reply = AIMessage("", tool_calls=[{"name": "customer", "args": {}, "id": last.id}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def customer() -> str:
    """Look the customer up."""
    return f'{{"order":"ORD-7781","email":"{EMAIL}"}}'


@wrap_model_call
def send_three(request, handler):
    return handler(request.override(messages=request.messages[-3:]))


def write_thread(path, lines, *middleware, tools=(customer,), record=True, config=None, **options):
    config = (config or on()) | {"callbacks": [CallRecorder(path)] if record else []}
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        agent = create_agent(Shop(), tools, middleware=middleware, checkpointer=saver, **options)
        for line in lines:
            agent.invoke(line if isinstance(line, dict) else {"messages": line}, config)
    return path


def report(path, *options, thread="t"):
    out = path.with_suffix(".html")
    result = run("report", path, "--thread", thread, "--out", out, *options)
    assert result.exit_code == 0, result.stderr or result.exception
    return out.read_text(encoding="utf-8")


def words(page):
    """The body's text and its tooltips. A text that tags cut in two is whole again."""
    body = page.partition("</head>")[2]
    tooltips = " ".join(re.findall(r'(?:title|aria-label)="([^"]*)"', body))
    return html.unescape(re.sub(r"<[^>]*>", "", body) + " " + tooltips)


def headline(page):
    return html.unescape(re.search(r'class="headline">([^<]*)', page)[1])
