"""These tests use `threadglass_middleware` alone, so they also run where only that is installed."""

import atexit
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

if not find_spec("threadglass_middleware"):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    source = Path(__file__).parents[2] / "agent" / "middleware"
    shutil.copytree(source, Path(folder, "threadglass_middleware"))
    sys.path.append(folder)


@pytest.fixture(autouse=True)
def no_timed_sweep():
    """The fixture of this name that other tests use imports the app."""
