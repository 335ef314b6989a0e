"""Settings, read from `THREADGLASS_*` environment variables."""

import os
import sys
from dataclasses import dataclass, fields
from pathlib import Path

import platformdirs

from .problems import Problem

MB = 1_000_000
UNLIMITED = sys.maxsize


@dataclass(frozen=True, slots=True)
class Limits:
    """What public mode allows. `message_chars` is set by `THREADGLASS_MAX_MESSAGE_CHARS`."""

    message_chars: int = 40_000
    context_tokens: int = 128_000
    turns: int = 2_000
    threads: int = 50
    disk_mb: int = 100
    memory_mb: int = 5
    upload_mb: int = 25
    unzipped_mb: int = 100
    workspaces: int = 1_000
    running_turns: int = 200
    running_replays: int = 2
    idle_hours: int = 72
    visitor_key_tokens: int = 100_000
    daily_key_tokens: int = 2_000_000
    rooms: int = 100
    room_students: int = 200
    room_hours: int = 24


def is_local() -> bool:
    """Whether a page may name server paths, databases, base URLs and Python files."""
    return _flag("LOCAL", default=False)


def limits() -> Limits:
    names = [field.name for field in fields(Limits)]
    if is_local():
        kept = {"upload_mb": 500, "unzipped_mb": 2_000, "room_hours": 24}
        return Limits(**dict.fromkeys(names, UNLIMITED) | kept)
    chosen = {}
    for name in names:
        if value := _read(f"MAX_{name.upper()}"):
            if not value.isdecimal():
                raise Problem(
                    "The setting {name} must be a whole number, not “{value}”.",
                    name=f"THREADGLASS_MAX_{name.upper()}",
                    value=value,
                )
            chosen[name] = int(value)
    return Limits(**chosen)


def data_dir() -> Path:
    return Path(_read("DATA_DIR") or platformdirs.user_data_path("threadglass")).expanduser()


def database_url() -> str | None:
    """The Postgres server that holds all visitors' workspaces, in place of `data_dir`."""
    return _read("DATABASE_URL")


def opened_database() -> str | None:
    """The database that `threadglass serve --db` named."""
    return _read("DB") if is_local() else None


def own_agent() -> str | None:
    """The agent that `threadglass serve --agent` named."""
    return _read("AGENT") if is_local() else None


def shared_model() -> str | None:
    """The one model that visitors may run on the host's key in public mode."""
    return _read("SHARED_MODEL")


def may_run_code() -> bool:
    """Whether visitors' own hooks and nodes run, in the sandbox."""
    return _flag("CODE", default=True)


def _read(name: str) -> str | None:
    return os.environ.get(f"THREADGLASS_{name}", "").strip() or None


def _flag(name: str, *, default: bool) -> bool:
    value = _read(name)
    return default if value is None else value.lower() in ("1", "true", "yes", "on")
