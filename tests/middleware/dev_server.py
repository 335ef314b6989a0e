"""The real `langgraph dev`, on loopback. It refuses any blocking call on its event loop."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx


@contextmanager
def dev_server(folder, source, names, python_path, **settings):
    """Serve those names of the module `source`, and yield the URL.

    `settings` are more keys of langgraph.json.
    """
    (folder / "served.py").write_text(source)
    config = {"dependencies": ["."], "graphs": {name: f"./served.py:{name}" for name in names}}
    (folder / "langgraph.json").write_text(json.dumps(config | settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    environment = os.environ | quiet | {"PYTHONPATH": os.pathsep.join(map(str, python_path))}
    words = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload"]
    url, log = f"http://127.0.0.1:{port}", folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*words, "--host=127.0.0.1", f"--port={port}"],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        )
    try:
        for _ in range(1_200):
            assert server.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                httpx.get(f"{url}/ok", trust_env=False)
                break
            time.sleep(0.1)
        yield url
    finally:
        server.kill()
        server.wait()
