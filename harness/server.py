"""The app as a real server on loopback, and Chromium to visit it."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Community Cloud serves the app under this path, and shows it in a frame.
CLOUD_PATH = "/~/+"
# These override `config.toml`, as Cloud's do. Cloud also forces usage statistics, which stay off.
_CLOUD_SETTINGS = {
    "STREAMLIT_RUNNER_FAST_RERUNS": "true",
    "STREAMLIT_SERVER_BASE_URL_PATH": CLOUD_PATH,
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def chromium_options():
    """Return the arguments for Playwright's `launch`, or `None` if Chromium is not on the PATH."""
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        return None
    return {
        "executable_path": path,
        "args": [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ],
    }


class Server:
    """A Streamlit server for a `with` block, which fails if the server logged a traceback.

    `command` is the whole command line but for the port number, and `options` go to `Popen`.
    `cloud` applies Community Cloud's settings, which is the default without a `command`.
    `url` is the app itself, and `origin` is the address that a visitor is given.
    """

    def __init__(
        self, data, *, script=ROOT / "app.py", command=None, cloud=None, options=None, **environment
    ):
        self.cloud = command is None if cloud is None else cloud
        self.data = Path(data)
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = self.origin + (CLOUD_PATH if self.cloud else "")
        streamlit = [sys.executable, "-m", "streamlit", "run", script]
        self._command = command or [*streamlit, "--server.address=127.0.0.1", "--server.port"]
        self._options = {"cwd": ROOT} | (options or {})
        self._environment = {
            "THREADGLASS_DATA_DIR": str(data),
            "THREADGLASS_VOCABULARY_DOWNLOAD": "0",
            "STREAMLIT_SERVER_HEADLESS": "true",
            "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
            **(_CLOUD_SETTINGS if self.cloud else {}),
            **environment,
        }
        # A killed server's children can hold the log open for a moment, which Windows minds.
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "server.log")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        log = self.log
        self._folder.cleanup()
        assert "Traceback" not in log, log

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    @property
    def has_loaded_pandas(self):
        """Pandas would take a seventh of the smallest host's memory. Only Linux can tell."""
        mapped = Path(f"/proc/{self.process.pid}/maps")
        return mapped.exists() and bool(re.search("/(pandas|pyarrow)/", mapped.read_text()))

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._command, str(self.port)],
                env=os.environ | self._environment,
                stdout=log,
                stderr=log,
                **self._options,
            )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(1200):
            assert self.process.poll() is None, self.log
            try:
                with direct.open(f"{self.url}/_stcore/health", timeout=5):
                    return
            except OSError:
                time.sleep(0.05)
        raise TimeoutError(self.log)

    def kill(self):
        self.process.kill()
        self.process.wait()
