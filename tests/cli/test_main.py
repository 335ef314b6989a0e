import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.checkpoints.graphs import write_file
from threadglass.agent.cli.main import main
from threadglass.agent.policies.spec import kinds

ROOT = Path(__file__).parents[2]
RUN = "from threadglass.agent.cli.main import main; main()"


@pytest.fixture
def path(tmp_path):
    return str(write_file(tmp_path / "a.db", "Анна"))


def command(*words, program=RUN, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", program, *words], cwd=ROOT, **options)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["steps", "no\n\x1b.db"], 1, "There is no file no \\u001b.db."),
        (["steps", "DB", "--thread", "x"], 1, "The database has no thread “x”."),
        (["steps", "DB", "--thread", "\udcff"], 1, "The database has no thread “\\udcff”."),
        (["trace", "DB", " "], 1, "A fact to look for needs 1 to 200 characters."),
        (["trace", "DB"], 2, "Missing argument 'TEXT'."),
        (["nothing"], 2, "No such command 'nothing'."),
    ],
)
def test_an_error_is_one_line_on_stderr(path, words, status, said):
    result = CliRunner().invoke(main, [path if word == "DB" else word for word in words])
    assert (result.exit_code, result.stdout) == (status, "")
    assert result.stderr == f"threadglass: {said}\n"


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_it_quietly(path, options):
    reader, writer = os.pipe()
    os.close(reader)
    result = command("steps", path, *options, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_a_terminal_without_russian(path):
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"+ user: \\u0410" in command("steps", path, env=env).stdout
    first = command("steps", path, "--json", env=env).stdout.splitlines()[0]
    assert json.loads(first)["added"][0]["text"] == "Анна"


@pytest.mark.parametrize("words", [["steps"], ["trace", "x"]])
def test_reading_a_file_does_not_wait_for_langchain(path, words):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = command(words[0], path, *words[1:], program=f"{report}; {RUN}")
    loaded = {name.partition(".")[0] for name in result.stderr.decode().split()}
    assert (result.returncode, "ormsgpack" in loaded) == (0, True)
    assert not loaded & {"langchain", "langchain_core", "langgraph", "streamlit", "tiktoken"}


@pytest.mark.parametrize("name", ["say", "compare"])
def test_the_help_lists_every_policy_with_its_defaults(name):
    printed = CliRunner().invoke(main, [name, "--help"]).stdout
    assert "trim:messages=6" in printed
    assert [kind for kind in kinds() if f"\n  {kind}" not in printed] == []


def test_the_help_lists_the_commands_without_importing_one():
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = command("--help", program=f"{report}; {RUN}")
    names = main.list_commands(None)
    assert [name for name in names if f"\n  {name} " not in result.stdout.decode()] == []
    assert not {f"threadglass.agent.cli.{name}" for name in names} & {
        *result.stderr.decode().split()
    }
    assert [main.get_command(None, name).name for name in names] == names
