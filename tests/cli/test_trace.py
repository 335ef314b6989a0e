import json
import sys

import pytest
from click.testing import CliRunner
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import agent, chain, keep_three, saver_of, say, write_file
from threadglass.agent.cli.main import main


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "a.db"
    write_file(path, "order 1042", "two", "three", middleware=[keep_three], thread="anna")
    write_file(path, "order 10425", thread="boris")
    return write_file(path, "hello", "order 1042", thread="vera")


def run(*words):
    result = CliRunner().invoke(main, ["trace", *map(str, words)])
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_json(path):
    assert run(path, "1042", "--thread", "anna", "--json") == [
        '{"thread": "anna", "status": "lost", "node": "keep_three.before_model", "turn": 3,'
        ' "reason": "trimmed", "lost_in_thread": "anna", "entered": 1, "fields": [],'
        ' "ignored": null, "subgraph": null, "inner_loss": null, "sent": null,'
        ' "at_provider": false, "store_unrecorded": false, "calls": [], "store": [],'
        ' "without_wal": true}'
    ]


def test_the_table(path):
    assert run(path, "1042") == [
        "thread  status      entered  lost    node                     reason   also",
        "anna    lost        turn 1   turn 3  keep_three.before_model  trimmed",
        "boris   never_seen",
        "vera    present     turn 2" + " " * 45 + "stored; what was sent is unknown",
    ]


@pytest.mark.parametrize("words", [("trace", "1042"), ("steps",)])
def test_a_terminal_is_told_that_a_file_without_its_wal_may_be_behind(
    path, words, capsys, monkeypatch
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with pytest.raises(SystemExit, match="0"):
        main([words[0], str(path), *words[1:]])
    assert "may be behind" in capsys.readouterr().err


def test_a_name_in_the_2024_file(shared_data):
    (row,) = map(json.loads, run(shared_data / "academy-2024.db", "lance", "--json"))
    assert (row["thread"], row["entered"], row["fields"]) == ("1", 1, ["summary"])


def test_the_table_names_a_trimmer_inside_a_subgraph(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        say(chain(saver, inner=agent(None, keep_three)), "order 1042", "two", "three")
    assert run(path, "1042")[1].endswith("inside a subgraph in turn 3 at keep_three.before_model")
    assert run(path, "1042")[1].split()[:2] == ["t", "present"]


def test_a_postgres_url(postgres_url, request):
    with saver_of("postgres", request) as saver:
        say(agent(saver, keep_three), "Меня зовут Анна", "two", "three")
    (row,) = map(json.loads, run(postgres_url, "анне", "--json"))
    assert (row["status"], row["node"], row["turn"]) == ("lost", "keep_three.before_model", 3)
