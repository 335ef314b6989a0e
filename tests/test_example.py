"""The worked example, run from the docs' own text."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "docs" / "example.md"
PROGRAMS = {
    "python": [sys.executable, "-B"],
    "threadglass": [
        sys.executable,
        "-P",
        "-c",
        "from threadglass.agent.cli.main import main; main()",
    ],
}


def edit(file, lines):
    for old, new in re.findall(r"((?:^[ -].*\n)+)((?:^\+.*\n)+)", lines, re.MULTILINE):
        before = re.sub(r"(?m)^.", "", old)
        after = re.sub(r"(?m)^.", "", re.sub(r"(?m)^-.*\n", "", old) + new)
        assert before in file.read_text()
        file.write_text(file.read_text().replace(before, after))


def test_each_command_prints_what_the_page_says(tmp_path):
    commands = 0
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", EXAMPLE.read_text("utf-8"), re.DOTALL):
        first, _, rest = block.partition("\n")
        if kind in ("python", "toml"):
            (tmp_path / first.removeprefix("# ")).write_text(rest)
        elif kind == "diff":
            edit(tmp_path / first.removeprefix("--- "), rest)
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$).*\n)*)", block):
            command, fails, _ = command.partition(" || echo failed")
            program, *words = shlex.split(command)
            done = subprocess.run(
                [*PROGRAMS[program], *words], cwd=tmp_path, capture_output=True, text=True
            )
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert done.returncode == (1 if fails else 0), done.stderr
            shown = shown.removesuffix("failed\n") if fails else shown
            assert doctest.OutputChecker().check_output(shown, done.stdout, flags), done.stdout
            assert "never changed a prompt" not in done.stderr
            commands += 1
    assert commands == 9
    assert "My locker is" in (tmp_path / "locker.html").read_text("utf-8")
