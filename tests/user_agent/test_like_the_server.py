"""Each project in `server_projects/` replies the same under `say` and the real `langgraph dev`."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from tests.cli.commands import rows

PROJECTS = Path(__file__).parent / "server_projects"
CONTEXT = {"user_id": "anna", "tier": "gold"}
SHELL = {"SHOP_NAME": "from the shell", "SHOP_TOWN": "Porto", "SHOP_UNSET": "from the shell"}


def as_messages(text):
    return {"messages": [{"role": "user", "content": text}]}


def last_message(output):
    return output["messages"][-1]["content"]


class Chat(NamedTuple):
    project: str
    graph: str
    replies: list[str]
    texts: tuple[str, ...] = ("one", "two")
    input_of: Callable = as_messages
    """What a client of the server sends for a text."""
    reply_in: Callable = last_message


def flat(graph, first, second=None, **options):
    return Chat("flat", graph, [first, second or first], **options)


def as_field(name):
    return lambda text: {name: text}


THREE = ("one", "two", "three")
NOTES = ("secret dog", "a pizza", "tagged dog", "a dog in Porto", "pet?", "town?")
FOUND = [
    *["from the mapping"] * 4,
    "a dog in Porto 0.7, a pizza 0.0",
    "tagged dog 1.0, a dog in Porto 0.7",
]
INFO = "ServerInfo(assistant_id='ASSISTANT', graph_id='server_info', user=None)"
CHATS = [
    flat("compiled", "one", "one two"),
    flat("module_path", "one", "one two"),
    flat("described", "one", "one two"),
    flat("named_as_its_folder", "open"),
    flat("builder", "one", "one two"),
    flat("agent", "Hi one", "Hi one two"),
    flat("with_context", "Customer(tier='gold', currency='EUR')"),
    flat("typed_context", "{'tier': 'gold'}"),
    flat(
        "question",
        "ONE after []",
        "TWO after ['one']",
        input_of=as_field("question"),
        reply_in=lambda output: output["answer"],
    ),
    flat("question_and_chat", "one", "one two", input_of=as_field("question")),
    flat("plain_dicts", "one!", "two!"),
    flat("server_info", INFO),
    flat("variables", "Porto/from the file from the file None"),
    Chat("flat", "oldest_first", ["b", "b c", "b c", "b c"], ("b", "c", "a", "b")),
    flat("of_text", "ONE", "TWO", input_of=str, reply_in=str),
    flat(
        "of_messages",
        "one",
        "one two",
        input_of=lambda text: as_messages(text)["messages"],
        reply_in=lambda output: output["content"],
    ),
    flat("of_dict", "one?", "two?"),
    flat(
        "of_typed_dict",
        "1 x one",
        "1 x two",
        input_of=as_field("item"),
        reply_in=lambda output: output["receipt"],
    ),
    flat("counting", "1. one", "2. two", input_of=as_field("topic"), reply_in=str),
    Chat("flat", "no_argument", ["turn 1 of this graph"] * 3, THREE),
    flat("config_only", "gold config_only"),
    flat("any_name", "gold"),
    flat("runtime_only", "threads.create_run None gold"),
    flat("config_then_runtime", "gold threads.create_run"),
    flat("runtime_then_config", "gold threads.create_run"),
    flat("awaited", "gold awaited"),
    Chat("flat", "managed", ["1 open, used once"] * 3, THREE),
    Chat("flat", "managed_async", ["1 open, used once"] * 3, THREE),
    Chat("flat", "from_store", ["before: None", "before: one", "before: two"], THREE),
    Chat("src_layout", "by_file", FOUND, NOTES),
    Chat("src_layout", "by_module", ["from the mapping", "my dog 1.0"], ("my dog", "a pet?")),
    Chat(
        "subfolder",
        "helpdesk",
        ["None []", "None ['y']", "None ['y']", "None ['z', 'y']"],
        ("y", "yz", "z", "zz"),
    ),
    Chat("provider", "search", ["[]", "['y']", "['z', 'y']"], ("y", "z", "zz")),
    Chat("own_store", "visits", ["visit 41", "visit 42"]),
]


class Ollama(BaseHTTPRequestHandler):
    """Embeds a text as its counts of two letters."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.send_response(200)
        self.end_headers()
        vectors = [[text.count("y"), text.count("z")] for text in texts]
        self.wfile.write(json.dumps({"embeddings": vectors}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def shell():
    with ThreadingHTTPServer(("127.0.0.1", 0), Ollama) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SHELL | {"OLLAMA_HOST": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


@contextmanager
def serving(folder, shell):
    """Run `langgraph dev` in the folder, and yield a client."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    # The server needs a project with `src/` to be installed, which would put that on the path.
    environment = os.environ | shell | quiet | {"PYTHONPATH": str(folder / "src")}
    words = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload"]
    words += ["--host=127.0.0.1", f"--port={port}", "--n-jobs-per-worker=30"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
        ) as client:
            deadline = time.monotonic() + 120
            while not is_up(client):
                assert server.poll() is None and time.monotonic() < deadline, (
                    folder / "log"
                ).read_text()
                time.sleep(0.1)
            yield client
    finally:
        server.kill()
        server.wait()


def is_up(client):
    with suppress(httpx.TransportError):
        return client.get("/ok").is_success
    return False


def replies_of_server(client, chat):
    thread = client.post("/threads", json={}).json()["thread_id"]
    replies = []
    for text in chat.texts:
        run = {"assistant_id": chat.graph, "input": chat.input_of(text), "context": CONTEXT}
        output = client.post(f"/threads/{thread}/runs/wait", json=run).json()
        assert "__error__" not in output, (chat.graph, output)
        replies.append(chat.reply_in(output))
    [assistant] = client.post("/assistants/search", json={"graph_id": chat.graph}).json()
    return replies, assistant["assistant_id"]


@pytest.fixture(scope="module")
def served(shell, tmp_path_factory):
    """Return a chat's replies and assistant under the server. Each project is served once."""
    results = {}

    def result_of(wanted):
        if (wanted.project, wanted.graph) not in results:
            folder = tmp_path_factory.mktemp("served") / wanted.project
            shutil.copytree(PROJECTS / wanted.project, folder)
            chats = [chat for chat in CHATS if chat.project == wanted.project]
            # The server looks for new runs about once a second, so the chats go side by side.
            with serving(folder, shell) as client, ThreadPoolExecutor(len(chats)) as pool:
                found = pool.map(partial(replies_of_server, client), chats)
                for chat, result in zip(chats, found, strict=True):
                    results[chat.project, chat.graph] = result
        return results[wanted.project, wanted.graph]

    return result_of


@pytest.mark.parametrize("chat", CHATS, ids=lambda chat: f"{chat.project}-{chat.graph}")
def test_the_replies_are_the_servers(chat, served, shell, project, monkeypatch):
    theirs, assistant = served(chat)
    assert theirs == [reply.replace("ASSISTANT", assistant) for reply in chat.replies]

    shutil.copytree(PROJECTS / chat.project, project, dirs_exist_ok=True)
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    options = ["--agent", f"langgraph.json:{chat.graph}", "--context", json.dumps(CONTEXT)]
    ours = []
    # The last text is said after a new load, so that nothing may depend on what is in memory.
    for texts in (chat.texts[:-1], chat.texts[-1:]):
        ours += [
            row["reply"] for row in rows("say", "--db", "t.db", "--thread", "t", *options, *texts)
        ]
    assert ours == theirs
