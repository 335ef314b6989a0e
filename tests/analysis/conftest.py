import pytest
from langgraph.checkpoint.sqlite import SqliteSaver


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.db"


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver
