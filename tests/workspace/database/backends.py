"""Fixtures that run a test on a SQLite file and again on a real Postgres server."""

import pytest

from tests.models.fake_provider import FakeProvider
from threadglass.agent.hosting import open_visitors
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.workspace import Workspace


@pytest.fixture
def sqlite_location(tmp_path):
    return str(tmp_path / "workspace.db")


@pytest.fixture(scope="session")
def reused_database(postgres):
    """Emptying a database is much quicker than making one, and a process keeps its pools."""
    return postgres.new_database()


@pytest.fixture
def postgres_location(reused_database):
    sql = connect_database(reused_database).sql
    for (table,) in sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", ()):
        if table not in ("checkpoint_migrations", "threadglass_format"):
            sql(f"DELETE FROM {table}", ())
    return reused_database


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    return request.getfixturevalue(f"{request.param}_location")


@pytest.fixture
def workspace(location):
    return Workspace(connect_database(location))


@pytest.fixture
def sqlite_workspace(sqlite_location):
    """For what does not depend on the backend."""
    return Workspace(connect_database(sqlite_location))


@pytest.fixture
def sqlite_host(monkeypatch):
    """A public server with no visitors yet."""
    monkeypatch.setattr(open_visitors, "by_key", {})


@pytest.fixture(params=["sqlite", "postgres"])
def any_host(request, sqlite_host, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("THREADGLASS_DATABASE_URL", request.getfixturevalue("postgres_location"))


@pytest.fixture
def provider():
    with FakeProvider() as running:
        yield running
