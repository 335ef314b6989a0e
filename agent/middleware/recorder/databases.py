"""Opening a user's database for its table of calls.

If the checkpoints are there too, a trigger deletes a thread's records with its last checkpoint.
Looking for deleted threads at each write would take longer the more threads there are, and could
not tell one from a thread whose checkpoints are still to come, or are kept elsewhere.
"""

import logging
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cache
from typing import Any

from ..sql import Sql, postgres_sql, sqlite_sql
from .table import SCHEMA, TABLE

WAIT_SECONDS = 2
_BRIEF_SECONDS = 0.01
TRIGGER = "threadglass_erase_records"
_TRIGGER_RETRY_SECONDS = 60

_SQLITE_TRIGGER = f"""
    CREATE TRIGGER IF NOT EXISTS {TRIGGER} AFTER DELETE ON checkpoints
    WHEN NOT EXISTS (SELECT 1 FROM checkpoints WHERE thread_id = OLD.thread_id)
    BEGIN DELETE FROM {TABLE} WHERE thread = OLD.thread_id; END"""
_POSTGRES_TRIGGER = f"""
    CREATE OR REPLACE FUNCTION {TRIGGER}() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        DELETE FROM {TABLE} WHERE thread IN (
            SELECT thread_id FROM deleted
            WHERE NOT EXISTS (SELECT 1 FROM checkpoints WHERE thread_id = deleted.thread_id)
        );
        RETURN NULL;
    EXCEPTION WHEN undefined_table OR insufficient_privilege THEN
        RAISE WARNING 'The records in {TABLE} were not deleted.';
        RETURN NULL;
    END $$;
    DROP TRIGGER IF EXISTS {TRIGGER} ON checkpoints;
    CREATE TRIGGER {TRIGGER} AFTER DELETE ON checkpoints REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION {TRIGGER}()"""
_POSTGRES_STATE = f"""
    SELECT
        EXISTS (SELECT 1 FROM pg_attribute WHERE attrelid = checkpoints AND attname = 'thread_id'),
        EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = checkpoints AND tgname = '{TRIGGER}')
    FROM to_regclass('checkpoints') AS checkpoints"""
# Several processes may start at once, and Postgres fails if two create the same object.
_TAKE_LOCK = "SELECT pg_advisory_xact_lock(0, 1)"


class SqliteFile:
    """A file that is open only during a write, so it can be copied or deleted at any time."""

    can_try_briefly = True

    def __init__(self, path: str) -> None:
        self._path = path

    @contextmanager
    def opened(self, *, briefly: bool) -> Iterator[Sql]:
        """Open the file, and add the table and the trigger if they are missing."""
        timeout = _BRIEF_SECONDS if briefly else WAIT_SECONDS
        connection = sqlite3.connect(self._path, timeout=timeout, isolation_level=None)
        with closing(connection):
            sql = sqlite_sql(connection, nullcontext())
            names = {name for (name,) in sql("SELECT name FROM sqlite_master")}
            # A power cut may cost a file of records alone, but must not damage anybody's data.
            has_other_data = bool(names - {TABLE})
            sql("PRAGMA synchronous=NORMAL" if has_other_data else "PRAGMA synchronous=OFF")
            if TABLE not in names:
                sql(f"CREATE TABLE IF NOT EXISTS {SCHEMA} WITHOUT ROWID")
            if "checkpoints" in names and TRIGGER not in names:
                columns = sql("SELECT name FROM pragma_table_info('checkpoints')")
                if ("thread_id",) in columns:
                    sql(_SQLITE_TRIGGER)
            yield sql


class PostgresServer:
    """A server whose connection stays open, since connecting takes longer than a write."""

    can_try_briefly = False

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: Any = None
        self._trigger_due = 0.0

    @contextmanager
    def opened(self, *, briefly: bool) -> Iterator[Sql]:  # noqa: ARG002
        """Connect if need be, and add the table and the trigger if they are missing."""
        try:
            if not self._is_connected():
                self._connect()
            if time.monotonic() >= self._trigger_due:
                self._add_trigger()
            yield postgres_sql(self._connection)
        except Exception:
            if self._connection:
                self._connection.close()
            raise

    def _is_connected(self) -> bool:
        import psycopg

        try:
            # The server may have dropped an idle connection.
            return bool(self._connection and self._connection.execute("SELECT 1"))
        except psycopg.OperationalError:
            return False

    def _connect(self) -> None:
        import psycopg

        self._connection = psycopg.connect(self._url, autocommit=True, connect_timeout=WAIT_SECONDS)
        self._trigger_due = 0.0
        run = self._connection.execute
        run(f"SET synchronous_commit = off; SET statement_timeout = '{WAIT_SECONDS}s'")
        # Look first, since a role may write to the table without the right to create one.
        if run(f"SELECT to_regclass('{TABLE}')").fetchone() == (None,):
            run(f"{_TAKE_LOCK}; CREATE TABLE IF NOT EXISTS {SCHEMA}")

    def _add_trigger(self) -> None:
        import psycopg

        has_checkpoints, has_trigger = self._connection.execute(_POSTGRES_STATE).fetchone()
        if not has_checkpoints:
            return
        try:
            if not has_trigger:
                self._connection.execute(f"{_TAKE_LOCK}; {_POSTGRES_TRIGGER}")
            self._trigger_due = math.inf
        except (psycopg.errors.InsufficientPrivilege, psycopg.errors.QueryCanceled):
            self._trigger_due = time.monotonic() + _TRIGGER_RETRY_SECONDS
            warn_once(
                "CallRecorder could not add its trigger to the table checkpoints. Until it can,"
                f" delete_thread leaves a thread's records in {TABLE}."
            )


@cache
def warn_once(text: str) -> None:
    logging.getLogger("threadglass").warning(text)
