"""Talking to a workspace, and reading back what it holds."""

import threading
from contextlib import contextmanager

from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.hosting import host, open_visitors
from threadglass.agent.hosting.visitor import new_visitor_id
from threadglass.agent.inspection.exports import thread_json
from threadglass.agent.inspection.readers import DirectReader
from threadglass.agent.inspection.thread import Branch
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.columns.view import view_thread
from threadglass.agent.workspace.turns import sending
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import reply_of, run_turn

THREAD = "anna-1"
KEY = "typed-0123456789-wxyz"
NAME, ASK_NAME, ANSWER = "My name is Anna.", "What is my name?", "Your name is Anna."
ASK_ORDER = "Where is order 1042?"
PATIENCE = 60
"""Seconds. Only a test that has already failed waits that long."""


def request_for(text, *, thread=THREAD, policy="none", mistake=None, agent=None, **options):
    agent = agent or DemoAgent(parse_policy(policy, allow_files=True), mistake)
    return Request(thread, text, agent, **options)


def say(workspace, *texts, **options):
    """Run a turn for each text, or a retry for `None`, and return the last."""
    return [run_turn(workspace, request_for(text, **options)) for text in texts][-1]


def submit(workspace, text, *, thread=THREAD, memory="sqlite", **options):
    """Send as a page does, or press Retry for `None`, and return what the page would then show."""
    request = request_for(text, thread=thread, memory=memory, **options)
    if text is None:
        sending.resend(workspace, request, first=request)
    else:
        sending.send(workspace, request)
    assert workspace.queue.wait(PATIENCE)
    return view(workspace, thread, memory)


def view(workspace, thread=THREAD, memory="sqlite", *, turn=None, facts=()):
    return view_thread(workspace, memory, thread, turn, list(facts))


def reply(workspace, thread=THREAD, memory="sqlite", *, turn=None):
    return reply_of(view(workspace, thread, memory, turn=turn).steps).text


def unsent(shown):
    """The text of each message that a view lists as not sent, with the cause that it shows."""
    return [(turn.text, shown.unsent_cause and str(shown.unsent_cause)) for turn in shown.unsent]


def stored(workspace, thread=THREAD, memory="sqlite"):
    return workspace.memory(memory).messages(thread)


def said(workspace, thread=THREAD, memory="sqlite"):
    return [m.text for m in stored(workspace, thread, memory) if m.role == "user"]


def exported(workspace):
    return thread_json(DirectReader(workspace.memory().history()), Branch(THREAD), all_said=False)


def roles(workspace, thread=THREAD):
    return [message.role for message in stored(workspace, thread)]


def statuses(workspace, thread=THREAD):
    return [(turn.number, turn.status) for turn in workspace.memory().ledger.turns(thread)]


def served_by(provider, key=KEY):
    return ModelChoice("openai:gpt-6-luna", key, provider.url)


@contextmanager
def holding(provider):
    """Keep the provider from answering. Yields an event that a request sets."""
    asked, released, answer = threading.Event(), threading.Event(), provider.answer

    def held(body):
        asked.set()
        released.wait(PATIENCE)
        return answer(body)

    provider.answer = held
    try:
        yield asked
    finally:
        released.set()
        provider.answer = answer


def new_visitor():
    return host.visitor(new_visitor_id())


def after_server_restart(visitor):
    open_visitors.by_key.clear()
    return host.visitor(visitor.id, returning=True)


def files_holding(text, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.name for path in files if text.encode() in path.read_bytes())


def rows_holding(text, store):
    """The tables with that text in any cell."""
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    if hasattr(store, "path"):
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    return sorted(
        table
        for (table,) in store.sql(listing, ())
        if any(text in str(cell) for row in store.sql(f"SELECT * FROM {table}", ()) for cell in row)
    )
