import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import platformdirs
import pytest
import tiktoken
import tiktoken.load
from langchain_core.messages import AIMessage, HumanMessage

from threadglass.agent.demo.tools import catalog
from threadglass.agent.middleware import tokens
from threadglass.agent.middleware.tokens import count_tokens, text_tokens

ODD = ["<|endoftext|>", " " * 1_000_000, "a" * 1_000_000, "a\ud800b", "\0", "🙂", "你好" * 50_000]
SAMPLES = [
    "My name is Anna, and I would like to know where my order 1042 is now.",
    "Меня зовут Анна, и я хочу узнать, где сейчас мой заказ 1042.",
    json.dumps(json.loads(catalog.invoke({}))),
    "我叫安娜，我想知道我的订单现在在哪里。",
]


@pytest.fixture(scope="module")
def real_vocabulary(vocabulary):
    folder = os.environ.get("TIKTOKEN_CACHE_DIR") or platformdirs.user_cache_dir("threadglass")
    return Path(folder, tokens._CACHED_NAME).read_bytes()


@pytest.fixture
def source(monkeypatch, tmp_path):
    """A counter that has not started, with an empty cache and its download on loopback."""
    served = SimpleNamespace(content=b"", requests=0, drips=False, over=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + served.content)
            while served.drips and not served.over.wait(0.02):
                try:
                    self.wfile.write(b".")
                except ConnectionError:
                    return

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    download = partial(tiktoken.load.read_file, f"http://127.0.0.1:{server.server_port}/vocabulary")
    monkeypatch.setattr(tiktoken.load, "read_file", lambda _: download())
    monkeypatch.setattr(tiktoken.registry, "ENCODINGS", {})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("THREADGLASS_VOCABULARY_DOWNLOAD", "1")
    for name, value in (("_encoding", None), ("_loader", None), ("_in_background", False)):
        monkeypatch.setattr(tokens, name, value)
    yield served
    served.over.set()
    if tokens._loader:
        tokens._loader.join()
    server.shutdown()
    server.server_close()


def test_a_message_is_four_tokens_its_text_and_its_calls():
    call = AIMessage("On it.", tool_calls=[{"id": "a", "name": "find", "args": {"id": "7"}}])
    parts = ["Hello", "On it.", "find", '{"id":"7"}']
    assert count_tokens([HumanMessage("Hello"), call]) == 8 + sum(map(text_tokens, parts))


def test_counts_are_tiktokens(vocabulary):
    encoding = tiktoken.get_encoding("o200k_base")
    for text in (*SAMPLES, "<|endoftext|>", "a\0b", "🙂"):
        assert text_tokens(text) == len(encoding.encode(text, disallowed_special=()))


def test_odd_text_is_counted(vocabulary):
    assert all(0 < text_tokens(text) <= len(text) for text in ODD)


def test_with_the_download_off_nothing_is_fetched_and_counts_are_estimates(source, monkeypatch):
    monkeypatch.setenv("THREADGLASS_VOCABULARY_DOWNLOAD", "0")
    assert all(0 < text_tokens(text) <= len(text) for text in ODD)
    assert (tokens.is_estimated(), source.requests) == (True, 0)


def test_the_estimate_is_near_in_each_script(vocabulary, monkeypatch):
    exact = list(map(text_tokens, SAMPLES))
    monkeypatch.setattr(tokens, "_encoding", None)
    ratios = [text_tokens(text) / count for text, count in zip(SAMPLES, exact, strict=True)]
    assert ratios != [1] * 4
    assert all(0.8 < ratio < 1.7 for ratio in ratios), ratios


def test_the_download_is_kept_and_a_damaged_copy_replaced(real_vocabulary, source, tmp_path):
    def start_again():
        tokens._encoding = tokens._loader = None
        tiktoken.registry.ENCODINGS.clear()
        tokens.wait_for_vocabulary()
        return tokens.is_estimated(), source.requests

    source.content = real_vocabulary
    assert start_again() == start_again() == (False, 1)
    (cached,) = (tmp_path / "cache").iterdir()
    cached.write_bytes(real_vocabulary[:100])
    assert start_again() == (False, 2)


def test_without_a_background_load_every_thread_waits_for_exact_counts(real_vocabulary, source):
    source.content = real_vocabulary
    with ThreadPoolExecutor(4) as pool:
        counts = set(pool.map(text_tokens, [SAMPLES[2]] * 4))
    assert counts == {len(tiktoken.get_encoding("o200k_base").encode(SAMPLES[2]))}


def test_a_download_with_the_wrong_content_is_not_kept(source, tmp_path):
    source.content = b"<html>Log in to this network</html>"
    tokens.wait_for_vocabulary()
    assert (tokens.is_estimated(), source.requests) == (True, 1)
    assert not (tmp_path / "cache").exists()


def test_counting_does_not_wait_for_a_background_download(source):
    source.drips = True
    loader = tokens.load_vocabulary()
    assert text_tokens("Hello there") == 2
    assert loader.is_alive()
    source.over.set()
    loader.join()


def test_a_download_that_never_ends_is_given_up(source, monkeypatch):
    monkeypatch.setattr(tokens, "DEADLINE_SECONDS", 0.3)
    source.drips = True
    assert (text_tokens("Hello there"), tokens.is_estimated()) == (2, True)
    assert tokens._loader.is_alive()


def test_a_late_download_is_kept_and_changes_no_count(real_vocabulary, source, monkeypatch):
    monkeypatch.setattr(tokens, "DEADLINE_SECONDS", 0)
    source.content = real_vocabulary
    tokens.load_vocabulary().join()
    assert tokens.is_estimated()
    assert Path(os.environ["TIKTOKEN_CACHE_DIR"], tokens._CACHED_NAME).exists()


@pytest.mark.parametrize(
    "text", [" ".join(SAMPLES) * 200, "word,\n\nother  7\n" * 500, "one_word\n" * 500], ids=len
)
def test_a_long_text_is_counted_in_slices_to_the_same_total(vocabulary, text):
    assert text_tokens(text) == len(tiktoken.get_encoding("o200k_base").encode(text))
