import json

import pytest
from click.testing import CliRunner
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt

from tests.checkpoints.graphs import chain, keep_three, on, read_file, say, write_file
from threadglass.agent.cli.main import main


def run(*words):
    result = CliRunner().invoke(main, ["steps", *map(str, words)])
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def test_json_names_what_each_step_changed(tmp_path):
    path = write_file(tmp_path / "a.db", "Анна", "two", "three", middleware=[keep_three])
    rows = list(map(json.loads, run(path, "--json").splitlines()))
    steps = read_file(path)
    first, second = steps[7].before[:2]
    assert len(rows) == 9
    assert rows[7] == {
        "thread": "t",
        "checkpoint": steps[7].checkpoint,
        "parent": steps[6].checkpoint,
        "turn": 3,
        "nodes": ["keep_three.before_model"],
        "before": 5,
        "after": 3,
        "removed": [
            {"id": first.id, "role": "user", "text": "Анна"},
            {"id": second.id, "role": "assistant", "text": "ok"},
        ],
        "added": [],
        "edited": [],
        "fields": [],
        "interrupts": [],
        "errors": [],
        "unreadable": False,
        "follows_unreadable": False,
        "calls": None,
        "unfinished_calls": [],
        "unreadable_calls": False,
        "store": None,
        "unfinished_store": [],
        "without_wal": True,
    }


def test_the_table(tmp_path):
    write_file(tmp_path / "a.db", "[red]hi[/red]", thread="b")
    path = write_file(tmp_path / "a.db", "hello", thread="a")
    assert run(path).splitlines() == [
        "thread  turn  nodes      messages  changes",
        "b       1     __start__  0 > 1     + user: [red]hi[/red]",
        "b       1     model      1 > 2     + assistant: ok",
        "a       1     __start__  0 > 1     + user: hello",
        "a       1     model      1 > 2     + assistant: ok",
    ]
    assert len(run(path, "--thread", "a").splitlines()) == 3


def test_terminal_escapes_stay_text(tmp_path):
    text = "a\x1b[2J\x07\x9b\u202e\u2028\0b"
    path = write_file(tmp_path / "a.db", text, thread="\x1b]0;title\x07")
    table, lines = run(path), run(path, "--json")
    assert (table + lines).replace("\n", "").isprintable()
    assert "a\\u001b[2J" in table
    assert json.loads(lines.splitlines()[0])["added"][0]["text"] == text


def test_the_table_marks_a_cut_text_an_interrupt_and_a_fork(tmp_path):
    with SqliteSaver.from_conn_string(str(path := tmp_path / "a.db")) as saver:
        say(graph := chain(saver, ask=lambda _: interrupt("Refund?")), "a" * 101)
        past = graph.get_state(on()).config
        say(graph, "two")
        graph.update_state(past, {"messages": "other"}, as_node="ask")
    assert run(path).splitlines()[1:] == [
        f"t       1     __start__     0 > 1     + user: {'a' * 100}...",
        '                                      interrupt: "Refund?"',
        "t       2     __start__     1 > 2     + user: two",
        '                                      interrupt: "Refund?"',
        "t       1     update_state  1 > 2     forks from a step in turn 1",
        "                                      + user: other",
    ]


def test_a_narrow_terminal_keeps_a_node_s_name_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    table = run(write_file(tmp_path / "a.db", "word " * 15, middleware=[keep_three]))
    assert "keep_three.before_model" in table
    assert (table.count("word"), max(map(len, table.splitlines())) <= 60) == (15, True)


def test_what_a_crashed_node_raised_is_told(tmp_path):
    path = str(tmp_path / "a.db")
    with SqliteSaver.from_conn_string(path) as saver, pytest.raises(ZeroDivisionError):
        say(chain(saver, boom=lambda _: 1 / 0), "Hello")
    assert "then raised: ZeroDivisionError" in run(path)
