"""An OpenAI-compatible server on loopback, as strict about message order as the real one.

with FakeProvider() as provider:
    provider.fail("429", "cut")  # the next two requests
    ChatOpenAI(base_url=provider.url, ...)
"""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, convert_to_messages

from threadglass.agent.middleware.messages import to_message, to_openai
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.models.offline.model import OfflineChatModel

# "cut" ends a stream politely before its finish reason; "drop" breaks the connection there.
FAULTS = ("401", "404", "429", "500", "timeout", "cut", "drop", "empty")
# Real usage never equals our own count, and a page must be seen to show both.
USAGE_OVERHEAD = 3


@dataclass(frozen=True)
class Request:
    body: dict
    key: str

    @property
    def messages(self):
        return self.body["messages"]


class FakeProvider:
    """`answer` maps a request's body to a text or an `AIMessage`; `delay` is seconds a chunk."""

    def __init__(self, *, answer=None, delay=0.0, context_window=128_000):
        self.answer = answer or self._answer_offline
        self.delay = delay
        self.context_window = context_window
        self.requests = []
        self.faults = deque()
        self.closing = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, *faults):
        """Queue a fault for each coming request. A client's retry is a request too."""
        faults = [str(fault) for fault in faults]
        assert set(faults) <= set(FAULTS), f"the faults are {FAULTS}"
        self.faults.extend(faults)

    def _answer_offline(self, body):
        model = OfflineChatModel(self.context_window).bind_tools(body.get("tools", []))
        return model.invoke(convert_to_messages(body["messages"]))


def order_fault(messages):
    """Why OpenAI would reject this history, if it would."""
    if not messages:
        return "'messages' must not be empty."
    waiting = []
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return f"messages[{at}] has the role 'tool' but answers no open 'tool_calls'."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    if waiting:
        return f"'tool_calls' must be followed by tool messages. No response for: {waiting}"
    return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.close_connection = True
        with suppress(ConnectionError):  # The client may have given up.
            self._serve(self.server.provider)

    def _serve(self, provider):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.path != "/v1/chat/completions":
            return self._error(404, f"Unknown path {self.path}")
        provider.requests.append(Request(body, key))
        fault = provider.faults.popleft() if provider.faults else None
        if fault == "timeout":
            return provider.closing.wait()
        errors = {
            "401": f"Incorrect API key provided: {key[:8]}{'*' * 12}{key[-4:]}.",
            "404": f"The model `{body['model']}` does not exist.",
            "429": "Rate limit reached for requests.",
            "500": "The server had an error while processing your request.",
        }
        if fault in errors:
            return self._error(int(fault), errors[fault])
        if reason := order_fault(body["messages"]):
            return self._error(400, reason)
        try:
            answer = "" if fault == "empty" else provider.answer(body)
        except ContextOverflowError as error:
            return self._error(400, str(error), "context_length_exceeded")

        reply = to_message(AIMessage(answer) if isinstance(answer, str) else answer)
        sent, written = count_tokens(body["messages"]) + USAGE_OVERHEAD, count_tokens([reply])
        usage = {
            "prompt_tokens": sent,
            "completion_tokens": written,
            "total_tokens": sent + written,
        }
        head = {"id": f"chatcmpl-{len(provider.requests)}", "created": 0, "model": body["model"]}
        message, finish = to_openai(reply), "tool_calls" if reply.tool_calls else "stop"
        if body.get("stream"):
            wanted = body.get("stream_options", {}).get("include_usage")
            return self._stream(_chunks(head, message, finish, wanted and usage), fault, provider)
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return self._json(200, whole, cut=fault in ("cut", "drop"))

    def _stream(self, chunks, fault, provider):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        events = [*map(json.dumps, chunks), "[DONE]"]
        for event in events[:2] if fault in ("cut", "drop") else events:
            data = f"data: {event}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            provider.closing.wait(provider.delay)
        if fault != "drop":
            self.wfile.write(b"0\r\n\r\n")

    def _error(self, status, message, code=None):
        self._json(status, {"error": {"message": message, "type": "error", "code": code}})

    def _json(self, status, payload, cut=False):
        data = json.dumps(payload).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        self._begin(status, headers | {"Retry-After-Ms": "1"})
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()


def _chunks(head, message, finish, usage):
    head = head | {"object": "chat.completion.chunk"}
    words = re.findall(r"\s*\S+\s*", message["content"]) or [""]
    calls = [call | {"index": at} for at, call in enumerate(message.get("tool_calls", ()))]
    deltas = [
        {"role": "assistant", "content": ""},
        *({"content": word} for word in words),
        *({"tool_calls": [call]} for call in calls),
    ]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    if usage:
        yield head | {"choices": [], "usage": usage}
