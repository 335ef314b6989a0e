"""Which backend a path or a URL names."""

from importlib.util import find_spec
from pathlib import Path

from ...middleware.sql import is_postgres_url
from ...problems import Problem
from .store import Store


def is_postgres(location: str) -> bool:
    if not is_postgres_url(location):
        return False
    if not (find_spec("psycopg_pool") and find_spec("langgraph.checkpoint.postgres")):
        raise Problem("Postgres needs the “postgres” extra of Threadglass, which is not installed.")
    return True


def open_store(location: str) -> Store:
    # Imported late: one is an extra, and reading a file must not wait for LangGraph.
    if is_postgres(location):
        from .postgres import PostgresStore

        return PostgresStore(location)
    from .sqlite import SqliteStore

    # Resolved, so that every name of one file leads to the same locks.
    path = Path(location).expanduser().resolve()
    if "://" in location or location == ":memory:" or path.is_dir():
        raise Problem("A database is the path of a SQLite file, or a postgresql:// URL.")
    return SqliteStore(path)
