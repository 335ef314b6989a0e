import sys

import pytest

from threadglass.agent.user_agent import environment, importing, loading


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder. What loading an agent does to the process is undone."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    yield folder
    importing._forget_modules()
    environment.set_variables({})
    importing._roots.clear()
    loading._loaded.clear()
