"""Settings, read from `THREADGLASS_*` environment variables."""

import os
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path

import platformdirs

from .problems import Problem

MB = 1_000_000
UNLIMITED = sys.maxsize


@dataclass(frozen=True, slots=True)
class Limits:
    """What public mode allows. Each field has a setting, such as `THREADGLASS_MAX_TURNS`."""

    message_chars: int = 40_000
    context_tokens: int = 128_000
    turns: int = 2_000
    threads: int = 50
    disk_mb: int = 100
    memory_mb: int = 5
    store_kb: int = 1_000
    upload_mb: int = 25
    unzipped_mb: int = 100
    workspaces: int = 1_000
    running_turns: int = 200
    idle_hours: int = 72
    visitor_key_tokens: int = 100_000
    daily_key_tokens: int = 2_000_000
    rooms: int = 100
    room_students: int = 200
    room_hours: int = 24


def is_local() -> bool:
    """Return whether a page may name server paths, databases, base URLs and Python files."""
    return _flag("LOCAL", default=False)


def limits() -> Limits:
    """Return the limits in force. Local mode has almost none, and ignores their settings."""
    names = [field.name for field in fields(Limits)]
    if is_local():
        unlimited = Limits(**dict.fromkeys(names, UNLIMITED))
        return replace(unlimited, upload_mb=500, unzipped_mb=2_000, room_hours=24)
    chosen = {}
    for name in names:
        value = whole_number(f"THREADGLASS_MAX_{name.upper()}")
        if value is not None:
            chosen[name] = value
    return Limits(**chosen)


def data_dir() -> Path:
    return Path(_read("DATA_DIR") or platformdirs.user_data_path("threadglass")).expanduser()


def database_url() -> str | None:
    """Return the Postgres server that holds all visitors' workspaces, in place of `data_dir`."""
    return _read("DATABASE_URL")


def opened_database() -> str | None:
    """Return the database that `threadglass serve --db` named."""
    return _read("DB") if is_local() else None


def own_agent() -> str | None:
    """Return the agent that `threadglass serve --agent` named."""
    return _read("AGENT") if is_local() else None


def shared_model() -> str | None:
    """Return the one model that visitors may run on the host's key in public mode."""
    return _read("SHARED_MODEL")


def may_run_code() -> bool:
    """Return whether visitors' own hooks and nodes run, in the sandbox."""
    return _flag("CODE", default=True)


def whole_number(variable: str) -> int | None:
    """Return the number in an environment variable, or `None` if the variable is not set."""
    value = os.environ.get(variable, "").strip()
    if not value:
        return None
    if not value.isdecimal():
        raise Problem(
            "The setting {name} must be a whole number, not “{value}”.", name=variable, value=value
        )
    return int(value)


def _read(name: str) -> str | None:
    return os.environ.get(f"THREADGLASS_{name}", "").strip() or None


def _flag(name: str, *, default: bool) -> bool:
    value = _read(name)
    return default if value is None else value.lower() in ("1", "true", "yes", "on")
