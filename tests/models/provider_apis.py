"""Each provider's API on loopback: its wire format, and the rules that its docs give for a history.

An API reads a request as `(role, text)` lines and raises `Rejected` where the real one sends 400.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass

from tests.models.fake_provider import order_fault

TOOL, ARGUMENTS = "order_status", {"order_id": "1042"}
WRITTEN = 7
"""The output tokens that every reply reports."""
READ, CACHED = 9, 4
"""The input tokens that every reply reports, and how many of them came from a cache."""
TOTAL = READ + WRITTEN


class Rejected(Exception):
    pass


@dataclass
class Reply:
    number: int
    text: str = ""
    calls: bool = False
    finish: str | None = None
    """In place of the usual reason. Besides each provider's own, `unfinished` sends none."""


def events(payloads, named=False):
    lines = (f"event: {p.get('type')}\n" * named + f"data: {json.dumps(p)}\n\n" for p in payloads)
    return "text/event-stream", "".join(lines)


def whole(payload):
    return "application/json", json.dumps(payload)


def text_in(content):
    parts = [{"text": content}] if isinstance(content, str) else content or []
    return "".join(part.get("text", "") for part in parts)


class ChatCompletions:
    model, root, path = "openai:gpt-6-luna", "/v1", r"/v1/chat/completions"

    def error(self, status, message):
        return {"error": {"message": message, "type": "invalid_request_error", "code": None}}

    def read(self, body):
        if body.get("tools") and body.get("reasoning_effort") != "none":
            raise Rejected("Function tools need reasoning_effort 'none' here. Use /v1/responses.")
        if fault := order_fault(body["messages"]):
            raise Rejected(fault)
        parts = (m["content"] for m in body["messages"] if isinstance(m["content"], list))
        if any(part["type"] != "text" for content in parts for part in content):
            raise Rejected("A content part has an unknown type.")
        return [(m["role"], text_in(m["content"])) for m in body["messages"]]

    def write(self, body, reply, streamed):
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        message = {"role": "assistant", "content": reply.text}
        if finish == "refusal":
            message, finish = {"role": "assistant", "content": None, "refusal": "I can't."}, "stop"
        if reply.calls:
            arguments = "{order" if finish == "bad-arguments" else json.dumps(ARGUMENTS)
            call = {"index": 0, "id": f"call_{reply.number}", "type": "function"}
            message["tool_calls"] = [call | {"function": {"name": TOOL, "arguments": arguments}}]
            finish = "tool_calls" if finish == "bad-arguments" else finish
        usage = {
            "prompt_tokens": READ,
            "completion_tokens": WRITTEN,
            "total_tokens": TOTAL,
        }
        usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
        head = {"id": f"chatcmpl-{reply.number}", "created": 0, "model": body["model"]}
        if not streamed:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return whole(head | {"choices": [choice], "usage": usage})
        head["object"] = "chat.completion.chunk"
        chunks = [
            head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        ]
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append(head | {"choices": [], "usage": usage})
        return events(chunks[:1] if finish == "unfinished" else chunks)


class Responses(ChatCompletions):
    # LangChain sends every call of a Codex model to this API, with tools or without.
    model, path = "openai:gpt-6-codex", r"/v1/responses"

    def read(self, body):
        lines, waiting = [], set()
        items = body["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            match item.get("type", "message"):
                case "reasoning":
                    if following.get("id", "").partition("_")[2] != item["id"].partition("_")[2]:
                        raise Rejected(f"{item['id']} came without its required following item.")
                case "function_call":
                    self._check_reasoning(item, items)
                    waiting.add(item["call_id"])
                case "function_call_output":
                    if item["call_id"] not in waiting:
                        raise Rejected("No tool call found for a function call output.")
                    waiting.remove(item["call_id"])
                    lines.append(("tool", item["output"]))
                case "message":
                    self._check_reasoning(item, items)
                    lines.append((item["role"], text_in(item["content"])))
                case other:
                    raise Rejected(f"Invalid item type {other}.")
        if waiting:
            raise Rejected("No tool output found for a function call.")
        return lines

    def _check_reasoning(self, item, items):
        kind, _, number = item.get("id", "").partition("_")
        if kind in ("fc", "msg") and all(i.get("id") != f"rs_{number}" for i in items):
            raise Rejected(f"{item['id']} came without its required reasoning item.")

    def write(self, body, reply, streamed):
        number, finish = reply.number, reply.finish
        output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        if finish == "refusal":
            part, finish = {"type": "refusal", "refusal": "I can't."}, None
        if reply.calls:
            call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
            output.append(call | {"name": TOOL, "arguments": json.dumps(ARGUMENTS)})
        elif reply.text:
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            output.append(message | {"status": "completed", "content": [part]})
        response = {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 0,
            "model": body["model"],
            "status": "incomplete" if finish else "completed",
            "incomplete_details": finish and {"reason": finish},
            "output": output,
            "usage": {
                "input_tokens": READ,
                "input_tokens_details": {"cached_tokens": CACHED},
                "output_tokens": WRITTEN,
                "total_tokens": TOTAL,
            },
        }
        if finish == "failed":
            error = {"code": "invalid_prompt", "message": "It failed."}
            response |= {"status": "failed", "incomplete_details": None, "error": error}
        if not streamed:
            return whole(response)
        sent = [{"type": "response.created", "response": response | {"output": []}}]
        for at, item in enumerate(output):
            place = {"output_index": at, "content_index": 0, "item_id": item["id"]}
            sent.append({"type": "response.output_item.added", "output_index": at, "item": item})
            if item["type"] == "message" and "refusal" in part:
                sent.append(place | part | {"type": "response.refusal.done"})
            elif item["type"] == "message":
                sent.append(place | {"type": "response.output_text.delta", "delta": reply.text})
                sent.append(place | {"type": "response.output_text.done", "text": reply.text})
        if finish != "unfinished":
            sent.append({"type": f"response.{response['status']}", "response": response})
        return events(sent, named=True)


class Anthropic:
    """A signature holds a digest of its block's prefix, and the name of the block before it."""

    model, root, path = "anthropic:claude-sonnet-5-5", "", r"/v1/messages"

    def error(self, status, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def read(self, body):
        lines, waiting, previous = [], set(), None
        for at, message in enumerate(body["messages"]):
            blocks = self._blocks(message)
            if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
                raise Rejected(f"messages.{at}: content must not be empty.")
            if waiting != {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}:
                raise Rejected(f"messages.{at}: tool_use and tool_result blocks must pair.")
            waiting = {b["id"] for b in blocks if b["type"] == "tool_use"}
            for block in blocks:
                if seal := self._seal(block):
                    prefix, follows, name = seal.split(":")
                    if prefix != self._prefix(body, at) or previous not in (None, follows):
                        raise Rejected(f"messages.{at}: bound to a different conversation.")
                    previous = name
                elif block["type"] == "tool_result":
                    lines.append(("tool", text_in(block["content"])))
                elif block["type"] == "text":
                    lines.append((message["role"], block["text"]))
                elif block["type"] != "tool_use":
                    raise Rejected(f"messages.{at}: unknown block {block['type']}.")
        if body["messages"][-1]["role"] != "user":
            raise Rejected("The conversation must end with a user message.")
        return lines

    def seals(self, body):
        blocks = (block for message in body["messages"] for block in self._blocks(message))
        return list(filter(None, map(self._seal, blocks)))

    def _seal(self, block):
        return block.get("signature") or block.get("data")

    def _blocks(self, message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def _prefix(self, body, count):
        before = [
            [message["role"], [block for block in self._blocks(message) if not self._seal(block)]]
            for message in body["messages"][:count]
        ]
        prefix = json.dumps([body.get("system"), body.get("tools"), before], sort_keys=True)
        return hashlib.sha256(prefix.encode()).hexdigest()[:16]

    def write(self, body, reply, streamed):
        previous = ["::", *self.seals(body)][-1].split(":")[2]
        seal = f"{self._prefix(body, None)}:{previous}:{reply.number}"
        blocks = [{"type": "thinking", "thinking": "Hm.", "signature": seal}]
        if reply.number % 3 == 0:
            blocks = [{"type": "redacted_thinking", "data": seal}]
        if reply.calls:
            call = {"type": "tool_use", "id": f"toolu_{reply.number}"}
            blocks.append(call | {"name": TOOL, "input": ARGUMENTS})
        elif reply.text:
            blocks.append({"type": "text", "text": reply.text})
        stop = {"stop_reason": reply.finish or ("tool_use" if reply.calls else "end_turn")}
        # Anthropic's `input_tokens` leaves out the cached ones.
        usage = {"input_tokens": READ - CACHED, "output_tokens": WRITTEN}
        usage["cache_read_input_tokens"] = CACHED
        head = {"id": f"msg_{reply.number}", "type": "message", "role": "assistant"}
        head |= {"model": body["model"], "content": [], "usage": usage}
        if not streamed:
            return whole(head | stop | {"content": blocks})
        sent = [{"type": "message_start", "message": head}]
        for at, block in enumerate(blocks):
            start, deltas = self._in_pieces(block)
            sent.append({"type": "content_block_start", "index": at, "content_block": start})
            sent += ({"type": "content_block_delta", "index": at, "delta": d} for d in deltas)
            sent.append({"type": "content_block_stop", "index": at})
        if reply.finish != "unfinished":
            sent.append({"type": "message_delta", "delta": stop, "usage": usage})
            sent.append({"type": "message_stop"})
        return events(sent, named=True)

    def _in_pieces(self, block):
        if block["type"] == "tool_use":
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            return block | {"input": {}}, [delta]
        fields = [name for name in ("text", "thinking", "signature") if name in block]
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in fields]
        return block | dict.fromkeys(fields, ""), deltas


class Gemini:
    model, root = "gemini:gemini-3-flash", ""
    path = r"/v1beta/models/[\w.-]+:(generateContent|streamGenerateContent\?alt=sse)"
    signature = base64.b64encode(b"signed").decode()

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}

    def read(self, body):
        lines, unsigned, calls = [], False, 0
        for at, content in enumerate(body["contents"]):
            parts = content.get("parts") or []
            if not parts or any(part == {"text": ""} for part in parts):
                raise Rejected("contents.parts must not be empty.")
            if calls != sum("functionResponse" in part for part in parts):
                raise Rejected("A function response must come right after its function call.")
            asked = [part for part in parts if "functionCall" in part]
            if asked and (at == 0 or body["contents"][at - 1]["role"] != "user"):
                raise Rejected("A function call must follow a user turn or a function response.")
            if calls:
                lines.append(("tool", json.dumps(parts)))
            elif asked:
                unsigned |= asked[0].get("thoughtSignature") != self.signature
            else:
                unsigned &= content["role"] != "user"  # Only the current turn is checked.
                lines.append((content["role"], text_in(parts)))
            calls = len(asked)
        if unsigned:
            raise Rejected("Function call is missing a thought_signature.")
        return lines

    def write(self, body, reply, streamed):
        parts = [{"text": "Hm.", "thought": True}]
        if reply.calls:
            call = {"name": TOOL, "args": ARGUMENTS}
            parts.append({"functionCall": call, "thoughtSignature": self.signature})
        elif reply.text:
            parts.append({"text": reply.text, "thoughtSignature": self.signature})
        candidate = {"content": {"role": "model", "parts": parts}}
        if reply.finish != "unfinished":
            candidate["finishReason"] = reply.finish or "STOP"
        usage = {
            "promptTokenCount": READ,
            "candidatesTokenCount": WRITTEN,
            "totalTokenCount": TOTAL,
        }
        usage["cachedContentTokenCount"] = CACHED
        response = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3"}
        if reply.finish == "JAILBREAK":
            response = {"promptFeedback": {"blockReason": reply.finish}}
        return events([response]) if streamed else whole(response)


class Ollama:
    """Its model reads a word as a token, and no more than `trained_length` of them."""

    model, root, path = "ollama:smol", "", r"/api/chat"
    trained_length = 8_192

    def error(self, status, message):
        return {"error": message}

    def read(self, body):
        size = min(body.get("options", {}).get("num_ctx", 4_096), self.trained_length)
        lines = [(m["role"], m.get("content", "")) for m in body["messages"]]
        while sum(len(text.split()) for _, text in lines) > size and len(lines) > 1:
            if not body.get("truncate", True):
                raise Rejected("the input length exceeds the context length")
            del lines[0]
        return lines

    def write(self, body, reply, streamed):
        message = {"role": "assistant", "content": reply.text, "thinking": "Hm."}
        if reply.calls:
            message["tool_calls"] = [{"function": {"name": TOOL, "arguments": ARGUMENTS}}]
        last = {"message": {"role": "assistant", "content": ""}, "done": True}
        last |= {"done_reason": reply.finish or "stop", "prompt_eval_count": READ}
        parts = [{"message": message, "done": False}, last | {"eval_count": WRITTEN}]
        parts = parts[:1] if reply.finish == "unfinished" else parts
        lines = (json.dumps(part | {"model": body["model"]}) + "\n" for part in parts)
        return "application/x-ndjson", "".join(lines)


APIS = {
    "chat": ChatCompletions(),
    "responses": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "ollama": Ollama(),
}


def api_at(path):
    return next((api for api in APIS.values() if re.fullmatch(api.path, path)), None)
