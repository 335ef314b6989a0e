"""Our tables, as one ordered list of migrations that suits both SQLite and Postgres.

A database's format is the number of migrations that it has had. To change a table, add a function
to the end of `MIGRATIONS`. Never edit a function that has been released.
"""

import json

from ...middleware.recorder.table import SCHEMA as RECORDER_TABLE
from ...middleware.sql import Sql
from ...problems import Problem
from .base import SCOPE_END


def _create_tables(sql: Sql) -> None:
    sql(
        "CREATE TABLE IF NOT EXISTS threadglass_turns"
        " (thread TEXT, turn INTEGER, scope TEXT, data TEXT, PRIMARY KEY (thread, turn))"
    )
    sql(
        "CREATE TABLE IF NOT EXISTS threadglass_calls (thread TEXT, parent TEXT, position INTEGER,"
        " encoding TEXT, record BYTEA, PRIMARY KEY (thread, parent, position))"
    )
    sql(
        "CREATE TABLE IF NOT EXISTS threadglass_documents"
        " (thread TEXT, name TEXT, data TEXT, PRIMARY KEY (thread, name))"
    )


def _add_recorder(sql: Sql) -> None:
    # Some releases of format 1 created this table, and so does `CallRecorder`.
    sql(f"CREATE TABLE IF NOT EXISTS {RECORDER_TABLE}")


def _give_turns_ids(sql: Sql) -> None:
    """Key each turn by an id, since a queued turn has no number yet."""
    sql(
        "CREATE TABLE threadglass_turns_by_id"
        " (thread TEXT, id TEXT, turn INTEGER, scope TEXT, data TEXT, PRIMARY KEY (thread, id))"
    )
    sql(
        "INSERT INTO threadglass_turns_by_id"
        " SELECT thread, '0-' || CAST(turn AS TEXT), turn, scope, data FROM threadglass_turns"
    )
    sql("DROP TABLE threadglass_turns")
    sql("ALTER TABLE threadglass_turns_by_id RENAME TO threadglass_turns")
    sql("CREATE UNIQUE INDEX threadglass_turn_numbers ON threadglass_turns (thread, turn)")
    sql("CREATE INDEX threadglass_scopes ON threadglass_turns (scope, thread, turn)")


def _queue_unsent_messages(sql: Sql) -> None:
    """Turn each document named `unsent/<id>` into a queued turn."""
    query = "SELECT thread, name, data FROM threadglass_documents WHERE name LIKE ?"
    for thread, name, data in sql(query, ("unsent/%",)):
        try:
            message = json.loads(data)
            turn = {field: message[field] for field in ("text", "speaker", "scripted", "problem")}
        except (ValueError, TypeError, KeyError):
            continue  # One damaged document must not lock everybody out of a shared database.
        turn["status"] = "queued"
        scope = thread[: thread.rfind(SCOPE_END) + 1]
        sql(
            "INSERT INTO threadglass_turns VALUES (?, ?, NULL, ?, ?)",
            (thread, name.removeprefix("unsent/"), scope, json.dumps(turn)),
        )
        sql("DELETE FROM threadglass_documents WHERE thread = ? AND name = ?", (thread, name))
    sql("DROP INDEX IF EXISTS threadglass_document_scopes")  # Postgres found them through it.


def _add_store_entries(sql: Sql) -> None:
    sql(
        "CREATE TABLE IF NOT EXISTS threadglass_store_entries"
        " (item TEXT PRIMARY KEY, created TEXT, fields TEXT)"
    )


MIGRATIONS = (
    _create_tables,
    _add_recorder,
    _give_turns_ids,
    _queue_unsent_messages,
    _add_store_entries,
)
FORMAT = len(MIGRATIONS)


def migrate(sql: Sql) -> None:
    """Run the migrations that the database lacks. The caller makes this one transaction."""
    sql("CREATE TABLE IF NOT EXISTS threadglass_format (version INTEGER PRIMARY KEY)")
    done = check_format(sql)
    for version, migration in enumerate(MIGRATIONS[done:], start=done + 1):
        migration(sql)
        sql("INSERT INTO threadglass_format VALUES (?)", (version,))


def check_format(sql: Sql) -> int:
    """Return the database's format. Raise if a newer release wrote the database."""
    version: int = sql("SELECT max(version) FROM threadglass_format")[0][0] or 0
    if version > FORMAT:
        raise Problem(
            "A newer Threadglass wrote this database (format {version}). Upgrade to open it.",
            version=version,
        )
    return version
