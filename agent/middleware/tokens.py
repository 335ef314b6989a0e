"""The one token counter: tiktoken's `o200k_base`, or an estimate while that is not loaded."""

import hashlib
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from .messages import compact_json, to_message
from .values import Message

if TYPE_CHECKING:
    import tiktoken

PER_MESSAGE = 4
DEADLINE_SECONDS = 15.0

# These are the name and the hash of the vocabulary in tiktoken's cache.
_CACHED_NAME = "fb374d419588a4632f3f557e76b4b70aebbca790"
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
# tiktoken is quadratic in the length of an unbroken run, and panics on a very long one. So a text
# is counted in slices. A slice ends before a word if it can, since no token crosses that place.
_SLICE = re.compile(r".{1,1000}(?:\Z|(?= \S)|(?<=\n)(?=\w))|.{1000}", re.DOTALL)
# One match is roughly one token: a part of a word, three digits, a few signs, or any character.
_ROUGH_TOKEN = re.compile(r"[A-Za-z]{1,10}|[Ѐ-ӿ]{1,4}|\d{1,3}|[!-/:-@\[-`{-~]{1,3}|\s{2,64}|\S")
_MAX_COUNTS = 50_000

_encoding: "tiktoken.Encoding | None" = None
_loader: threading.Thread | None = None
_loader_lock = threading.Lock()
_deadline = 0.0
_in_background = False
# The keys are hashes, so that the cache holds nobody's text.
_counts: dict[tuple[int, bool], int] = {}


def count_tokens(messages: Iterable[Any]) -> int:
    """Count messages: 4 tokens each, their text, and their tool calls' names and arguments."""
    return sum(message_tokens(to_message(message)) for message in messages)


def text_tokens(text: str) -> int:
    if _encoding is None and not _in_background:
        # In a user's agent or a command, counts must not change halfway through a run.
        wait_for_vocabulary()
    encoding = _encoding
    key = (hash(text), encoding is None)
    count = _counts.get(key)
    if count is None:
        split = encoding.encode_ordinary if encoding else _ROUGH_TOKEN.findall
        count = sum(len(split(piece[0])) for piece in _SLICE.finditer(text))
        if len(_counts) > _MAX_COUNTS:
            _counts.clear()
        _counts[key] = count
    return count


def message_tokens(message: Message, count: Callable[[str], int] = text_tokens) -> int:
    total = PER_MESSAGE + count(message.text)
    for call in message.tool_calls:
        total += count(call.name) + count(call.arguments)
    return total


def tool_tokens(
    definitions: Iterable[Any] | None, count: Callable[[str], int] = text_tokens
) -> int:
    """Count tools' definitions as JSON. Providers do not say how they write them into a prompt."""
    return sum(count(compact_json(definition)) for definition in definitions or ())


def is_estimated() -> bool:
    return _encoding is None


def load_vocabulary() -> threading.Thread:
    """Load the vocabulary in the background, for pages. Until it is there, counts are estimates."""
    global _in_background
    _in_background = True
    return _start_loader()


def wait_for_vocabulary() -> None:
    """Load the vocabulary, but wait only until the deadline: tiktoken's download has no timeout."""
    loader = _start_loader()
    loader.join(max(0.0, _deadline - time.monotonic()))


def _start_loader() -> threading.Thread:
    global _loader, _deadline
    with _loader_lock:
        if _loader is None:
            _deadline = time.monotonic() + DEADLINE_SECONDS
            _loader = threading.Thread(target=_load, name="vocabulary", daemon=True)
            _loader.start()
        return _loader


def _load() -> None:
    global _encoding
    # By default tiktoken caches in a temporary folder, and would download again after a reboot.
    folder = os.environ.get("TIKTOKEN_CACHE_DIR") or platformdirs.user_cache_dir("threadglass")
    os.environ["TIKTOKEN_CACHE_DIR"] = folder
    file = Path(folder, _CACHED_NAME)
    setting = os.environ.get("THREADGLASS_VOCABULARY_DOWNLOAD", "").strip().lower()
    try:
        # tiktoken downloads a file that is missing or damaged, and has no switch for that.
        is_cached = file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == _SHA256
        if not is_cached and setting not in ("", "1", "true", "yes", "on"):
            return
        import tiktoken

        encoding = tiktoken.get_encoding("o200k_base")
    except Exception as error:
        logging.getLogger(__name__).info("Token counts are estimates: %s", error)
        return
    # A late download serves only the next start, since runs have begun with estimates.
    if is_cached or time.monotonic() < _deadline:
        _encoding = encoding
