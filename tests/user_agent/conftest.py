import builtins
import os
import sys

import pytest

from threadglass.agent.user_agent import importing, loading


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder. What loading an agent does to the process is undone."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(builtins, "__import__", builtins.__import__)
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    yield folder
    for name in importing.own_modules():
        del sys.modules[name]
    for name in importing._from_env_file:
        os.environ.pop(name, None)
    importing._roots.clear()
    loading._loaded.clear()
