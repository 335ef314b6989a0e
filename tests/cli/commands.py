import json

from click.testing import CliRunner

from threadglass.agent.cli.main import main


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def rows(*words):
    result = run(*words, "--json")
    assert result.exit_code == 0, result.stderr or result.exception
    return [json.loads(line) for line in result.stdout.splitlines()]


def fields(row, names):
    return tuple(row[name] for name in names.split())
