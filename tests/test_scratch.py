import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

SERVER = """
from threadglass.agent.scratch import ScratchFolder
folder = ScratchFolder()
(folder.path / "input").write_text("My name is Anna.")
print(folder.path, flush=True)
input()
"""


@contextmanager
def server(temporary):
    """Yield a process that holds a scratch folder, and that folder."""
    environment = os.environ | {"TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER], env=environment, **pipes) as process:
        try:
            yield process, Path(process.stdout.readline().strip())
        finally:
            process.kill()


def test_a_new_server_removes_a_killed_ones_files_and_leaves_a_living_ones(tmp_path):
    with ExitStack() as stack:
        _, living = stack.enter_context(server(tmp_path))
        process, killed = stack.enter_context(server(tmp_path))
        process.kill()
        process.wait()
        assert (killed / "input").exists()
        _, new = stack.enter_context(server(tmp_path))
        assert {file.parent for file in tmp_path.glob("*/input")} == {living, new}
        assert len(list(tmp_path.glob("*.lock"))) == 2
