"""Opening the database that a path or a URL names."""

from importlib.util import find_spec
from pathlib import Path

from ...middleware.sql import is_postgres_url
from ...problems import Problem
from .base import Database


def is_postgres(location: str) -> bool:
    """Return True for a Postgres URL. Raise if the extra that opens one is not installed."""
    if not is_postgres_url(location):
        return False
    if not (find_spec("psycopg_pool") and find_spec("langgraph.checkpoint.postgres")):
        raise Problem("Postgres needs the “postgres” extra of Threadglass, which is not installed.")
    return True


def connect_database(location: str) -> Database:
    """Open a database for writing, and create or migrate its tables."""
    # These are imported late. Postgres is an extra, and reading a file must not wait for LangGraph.
    if is_postgres(location):
        from .postgres import PostgresDatabase

        return PostgresDatabase(location)
    from .sqlite import SqliteDatabase

    # The path is resolved, so that every name of one file leads to the same locks.
    path = Path(location).expanduser().resolve()
    if "://" in location or location == ":memory:" or path.is_dir():
        raise Problem("A database is the path of a SQLite file, or a postgresql:// URL.")
    return SqliteDatabase(path)


from .location import connect_database as open_store  # noqa: E402, F401  # MOVED
