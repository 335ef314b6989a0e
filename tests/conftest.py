import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
from hypothesis import settings

for name in list(os.environ):
    if name.startswith(("THREADGLASS_", "LANGSMITH_", "OPENAI_")) and "_TEST_" not in name:
        del os.environ[name]
os.environ["THREADGLASS_VOCABULARY_DOWNLOAD"] = "0"

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

_MAIN = sys.modules["__main__"]
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def private_data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADGLASS_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def no_timed_sweep(monkeypatch):
    """Its thread would outlive the test, and write to the data folder of a much later one."""
    monkeypatch.setattr("threadglass.agent.hosting.host.start_sweeping", lambda: None)


@pytest.fixture(autouse=True)
def own_main_module(monkeypatch):
    """`AppTest` leaves the app as `__main__`, which a later test's child process would run."""
    monkeypatch.setitem(sys.modules, "__main__", _MAIN)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", "::1", None), f"a test reached for {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("optional: the public data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def vocabulary():
    from threadglass.agent.middleware import tokens

    tokens.wait_for_vocabulary()
    if tokens.is_estimated():
        pytest.skip("TIKTOKEN_CACHE_DIR holds no o200k_base vocabulary")


@pytest.fixture(scope="session")
def postgres():
    from harness.postgres import Postgres, find_programs

    programs = find_programs()
    if programs is None:
        pytest.skip("Postgres's initdb is not installed")
    server = Postgres(programs)
    server.start()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a missing browser, server or vocabulary fails instead of skipping."""
    report = yield
    is_strict = os.environ.get("THREADGLASS_TEST_EVERYTHING")
    if is_strict and report.skipped and "optional:" not in str(report.longrepr):
        report.outcome = "failed"
    return report
