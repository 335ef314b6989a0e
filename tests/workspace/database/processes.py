"""Other app processes, on the same database."""

import itertools
import multiprocessing
import os
import signal
import threading
from pathlib import Path

from tests.workspace.turns.chat import NAME, PATIENCE, request_for, say
from threadglass.agent.demo.tools import order_status
from threadglass.agent.middleware import tokens
from threadglass.agent.workspace.database import migrations
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.database.ledger import Ledger
from threadglass.agent.workspace.database.sqlite import VisitorDatabase
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.workspace import Workspace

if "forkserver" in multiprocessing.get_all_start_methods():
    # Forked from a server that has done the slow imports once, and that holds no connection.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [__name__, "threadglass.agent.workspace.database.postgres", "pytest"]
    )
else:
    context = multiprocessing.get_context("spawn")
# On Windows SIGTERM cannot be caught either.
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
tokens.wait_for_vocabulary()


def start(work, *arguments):
    process = context.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def was_killed(process):
    process.join(PATIENCE)
    assert process.exitcode in (0, KILL if os.name == "nt" else -KILL)
    return process.exitcode != 0


def open_as_host(location):
    """Open a database as a server opens a visitor's."""
    is_url = "://" in location
    return Workspace(connect_database(location) if is_url else VisitorDatabase(Path(location)))


def talk(location, barrier, texts):
    barrier.wait(PATIENCE)
    workspace = open_as_host(location)
    for text in texts:
        barrier.wait(PATIENCE)
        assert say(workspace, text).status == "answered"


def die_in_the_tool(location, text):
    order_status.func = _die
    say(open_as_host(location), text)


def die_before_each_write(location, text, policy):
    """Thread `n` stalls before the `n`th write of its second turn. One kill then cuts all off."""
    workspace, stalled = open_as_host(location), threading.Event()
    writes_left = {}

    def counted(write):
        def run(owner, target, *args, **kwargs):
            thread = target if isinstance(target, str) else target["configurable"]["thread_id"]
            if thread in writes_left and next(writes_left[thread], None) is None:
                stalled.set()
                threading.Event().wait()
            return write(owner, target, *args, **kwargs)

        return run

    def speak(thread):
        say(workspace, text, thread=thread, policy=policy)
        _die()

    saver = type(workspace.database.saver)
    saver.put, saver.put_writes = counted(saver.put), counted(saver.put_writes)
    Ledger.save_turn, Ledger.save_call = counted(Ledger.save_turn), counted(Ledger.save_call)
    for number in itertools.count():
        thread = str(number)
        say(workspace, NAME, thread=thread, policy=policy)
        writes_left[thread] = iter(range(number))
        stalled.clear()
        threading.Thread(target=speak, args=(thread,), daemon=True).start()
        assert stalled.wait(PATIENCE)


def die_with_messages_waiting(location, texts):
    order_status.func = _die
    workspace = open_as_host(location)
    send(workspace, *map(request_for, texts))
    workspace.queue.wait(PATIENCE)


def die_in_a_migration(location):
    migrations.MIGRATIONS = (*migrations.MIGRATIONS, _die)
    open_as_host(location)


def _die(*_, **__):
    os.kill(os.getpid(), KILL)
