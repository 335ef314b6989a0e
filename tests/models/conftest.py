import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.models.provider_apis import APIS, Rejected, Reply, api_at
from tests.workspace.turns.chat import KEY
from threadglass.agent.models.providers import ModelChoice, installed_providers


class Providers(ThreadingHTTPServer):
    """Every provider's API on one port. Its model knows a name only if the request holds it."""

    def reset(self):
        self.bodies, self.rejections = [], []
        self.coming = deque()
        """For the next requests: changes to the `Reply`, or a status and a message."""

    def choice(self, name, root=None):
        api = APIS[name]
        if (extra := api.model.partition(":")[0]) not in installed_providers():
            pytest.skip(f"the {extra} extra is not installed")
        root = api.root if root is None else root
        return ModelChoice(api.model, KEY, f"http://127.0.0.1:{self.server_port}{root}")

    def answer(self, path, body):
        if path.startswith("/site/"):
            return 200, "text/html", "<!DOCTYPE html>\n<html><body>Log in</body></html>"
        if not (api := api_at(path)):
            return 404, "text/plain", f"404 page not found: {path}"
        self.bodies.append(body)
        coming = self.coming.popleft() if self.coming else {}
        try:
            lines = api.read(body)
        except Rejected as rejection:
            self.rejections.append(str(rejection))
            coming = (400, str(rejection))
        if isinstance(coming, tuple):
            return coming[0], "application/json", json.dumps(api.error(*coming))
        usual = {"text": "You are Anna." if "Anna" in str(lines) else "Who are you?"}
        if body.get("tools") and lines[-1][0] == "user" and lines[-1][1].endswith("order 1042?"):
            usual = {"calls": True}
        reply = Reply(len(self.bodies), **usual | coming)
        return 200, *api.write(body, reply, body.get("stream") or "alt=sse" in path)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, kind, text = self.server.answer(self.path, body)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture(scope="session")
def running_providers():
    with Providers(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def providers(running_providers, monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    monkeypatch.delenv("OLLAMA_CONTEXT_LENGTH", raising=False)
    running_providers.reset()
    return running_providers
