"""The one token counter: tiktoken's `o200k_base`, or an estimate until that has loaded."""

import hashlib
import logging
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from .messages import to_message
from .values import Message

if TYPE_CHECKING:
    import tiktoken

PER_MESSAGE = 4
DEADLINE_SECONDS = 15.0

_CACHED_NAME = "fb374d419588a4632f3f557e76b4b70aebbca790"
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
# tiktoken is quadratic in the length of an unbroken run, and panics on a very long one.
_LONG_RUN = re.compile(r"(?<!\s)\s{1000,}|(?<!\S)\S{1000,}")
# Counting makes a list with an item a token. A cut before a space falls between two tokens.
_SLICE = re.compile(r".{100000}.{0,1000}?(?= \S)|.{1,101000}", re.DOTALL)
# Roughly one match a token: parts of words, three digits, a few signs, or any other character.
_PIECE = re.compile(r"[A-Za-z]{1,10}|[Ѐ-ӿ]{1,4}|\d{1,3}|[!-/:-@\[-`{-~]{1,3}|\s{2,64}|\S")

_log = logging.getLogger(__name__)
_encoding: "tiktoken.Encoding | None" = None
_loader: threading.Thread | None = None
_in_background = False
_give_up_at = 0.0
_starting = threading.Lock()
# Keyed by hash, so that the cache holds nobody's text.
_counts: dict[tuple[int, bool], int] = {}


def count_tokens(messages: Iterable[Any]) -> int:
    """Count LangChain messages: 4 tokens each, their text, their calls' names and arguments."""
    return sum(message_tokens(m if isinstance(m, Message) else to_message(m)) for m in messages)


def message_tokens(message: Message) -> int:
    calls = (text_tokens(call.name) + text_tokens(call.arguments) for call in message.tool_calls)
    return PER_MESSAGE + text_tokens(message.text) + sum(calls)


def text_tokens(text: str) -> int:
    if _encoding is None and not _in_background:
        # Nobody chose to load in the background, so counts must not change in mid-run.
        wait_for_vocabulary()
    encoding = _encoding
    key = (hash(text), encoding is None)
    if (count := _counts.get(key)) is None:
        if len(_counts) > 50_000:
            _counts.clear()
        split = encoding.encode_ordinary if encoding else _PIECE.findall
        count = _counts[key] = sum(len(split(piece)) for piece in _pieces(text))
    return count


def is_estimated() -> bool:
    return _encoding is None


def load_vocabulary() -> threading.Thread:
    """Start loading in the background. Until that is done, counts are estimates."""
    global _in_background
    _in_background = True
    return _start_loading()


def wait_for_vocabulary() -> None:
    """Until the deadline at most, since tiktoken's download has no timeout."""
    _start_loading().join(max(0.0, _give_up_at - time.monotonic()))


def _start_loading() -> threading.Thread:
    global _loader, _give_up_at
    with _starting:
        if _loader is None:
            _give_up_at = time.monotonic() + DEADLINE_SECONDS
            _loader = threading.Thread(target=_load, name="vocabulary", daemon=True)
            _loader.start()
        return _loader


def _pieces(text: str) -> Iterator[str]:
    for found in _SLICE.finditer(text):
        part = found[0]
        # The search is slower than the count, and a long run must fill one of these blocks.
        blocks = (part[at : at + 500] for at in range(0, len(part) - 499, 500))
        has_run = any(len(block.split(maxsplit=1)) < 2 for block in blocks)
        runs = _LONG_RUN.finditer(part) if has_run else ()
        cuts = [0, *(at for run in runs for at in range(run.start() + 1000, run.end(), 1000))]
        yield from (part[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))


def _folder() -> str:
    # tiktoken's own cache is a temporary folder.
    return os.environ.get("TIKTOKEN_CACHE_DIR") or platformdirs.user_cache_dir("threadglass")


def _may_download() -> bool:
    setting = os.environ.get("THREADGLASS_VOCABULARY_DOWNLOAD", "").strip() or "1"
    return setting.lower() in ("1", "true", "yes", "on")


def _load() -> None:
    global _encoding
    folder = os.environ["TIKTOKEN_CACHE_DIR"] = _folder()
    file = Path(folder, _CACHED_NAME)
    try:
        # tiktoken downloads what is missing or damaged, and has no switch for that.
        is_cached = file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == _SHA256
        if is_cached or _may_download():
            import tiktoken

            encoding = tiktoken.get_encoding("o200k_base")
            # A late download serves the next start: counts must not change in mid-run.
            _encoding = encoding if is_cached or time.monotonic() < _give_up_at else None
    except Exception as error:
        _log.info("Token counts are estimates: %s", error)
