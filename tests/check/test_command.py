import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from tests.check.agents import AGENTS
from tests.cli.commands import fields, rows, run
from tests.user_agent.projects import write

DOCS = Path(__file__).parents[2] / "docs" / "check.md"
LINES = ["My order is AB-1042.", "Thanks.", "Good day."]
ORDER = {"ask": "What is my order?", "expect": ["AB-1042"]}


@pytest.fixture(autouse=True)
def agents(project):
    write(project, {"app.py": AGENTS})


def scenario(*users, **top):
    usual = {"name": "Mira", "thread": "mira", "lines": LINES, "probes": [ORDER]}
    Path("s.toml").write_text(tomli_w.dumps({**top, "users": [usual | user for user in users]}))
    return "s.toml"


def checked(*words):
    result = run("check", *words, "--json")
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


def test_the_manuals_first_example():
    file, console = re.findall(r"```\w+\n(.*?)```", DOCS.read_text("utf-8"), re.DOTALL)[:2]
    Path("order.toml").write_text(file)
    result = run("check", "order.toml")
    assert (result.exit_code, result.stdout) == (1, console.partition("\n")[2])


@pytest.mark.parametrize("policy", ["trim:messages=2", "naive-trim:messages=1"])
def test_a_loss_is_the_one_that_trace_names(policy):
    lines, probe = ["I read Dune twice.", "Thanks.", "Good day."], "What did I read?"
    user = {"policy": policy, "lines": lines, "probes": [{"ask": probe, "expect": ["twice"]}]}
    status, [row] = checked(scenario(user))
    rows("say", "--db", "a.db", "--thread", "mira", "--policy", policy, *lines, probe)
    [traced] = rows("trace", "a.db", "twice")
    assert (status, row["kept"], row["missing"]) == (1, False, ["twice"])
    assert row["node"]
    assert fields(row, "status turn node reason") == fields(traced, "status turn node reason")


@pytest.mark.parametrize("policy", ["none", "recall:messages=2"])
def test_a_policy_that_sends_the_fact_passes(policy):
    status, [row] = checked(scenario({"policy": policy}))
    assert (status, *fields(row, "kept node turn reason")) == (0, True, None, None, None)
    assert "AB-1042" in row["reply"]


def test_every_expected_text_must_be_sent():
    probe = ORDER | {"expect": ["Good day", "AB-1042", "ZZ-1"]}
    status, [row] = checked(scenario({"policy": "trim:messages=3", "probes": [probe]}))
    assert (status, row["missing"], row["reason"]) == (1, ["AB-1042", "ZZ-1"], "trimmed")


@pytest.mark.parametrize("memory", ["sqlite", "memory"])
def test_a_probe_neither_helps_nor_harms_the_next(memory):
    telling = {"ask": "Is my order AB-1042?", "expect": ["AB-1042"]}
    recent = {"ask": "What did I say?", "expect": ["Good day"]}
    user = {"policy": "trim:messages=3", "memory": memory, "probes": [telling, ORDER, recent]}
    status, found = checked(scenario(user))
    assert (status, [row["kept"] for row in found]) == (1, [True, False, True])
    assert "tests no memory" in run("check", "s.toml").stderr


def test_memories_restarts_and_changes_play_as_on_the_page():
    users = [{"thread": memory, "memory": memory} for memory in ("sqlite", "memory", "none")]
    users.append({"thread": "late", "changes": [{"round": 4, "policy": "trim:messages=1"}]})
    _, found = checked(scenario(*users, restart_after=1))
    assert [fields(row, "kept status") for row in found] == [
        (True, None),
        (False, "never_seen"),
        (False, "never_seen"),
        (False, "lost"),
    ]


def test_a_translation_is_played():
    lines = {"en": ["Hi."], "ru": ["Меня зовут Анна."]}
    file = scenario({"lines": lines, "probes": [{"ask": "Кто я?", "expect": ["Анна"]}]})
    assert (checked(file)[0], checked(file, "--lang", "ru")[0]) == (1, 0)


def test_an_own_agent_fails_before_its_fix_and_passes_after(project):
    status, [row] = checked(scenario({}), "--agent", "app.py:agent")
    assert (status, *fields(row, "turn node reason")) == (1, 3, "model", "request_edited")
    write(project, {"app.py": AGENTS.replace("WINDOW = 3", "WINDOW = 9")})
    assert checked("s.toml", "--agent", "app.py:agent")[0] == 0
    assert sorted(path.suffix for path in project.iterdir()) == [".py", ".py", ".toml"]


def test_each_probe_has_the_store_as_the_lines_left_it():
    first = {"lines": LINES[:1], "probes": [ORDER, ORDER]}
    later = {"thread": "later", "lines": []}
    other = {"name": "Noor", "thread": "noor", "lines": []}
    _, found = checked(scenario(first, later, other), "--agent", "app.py:storing")
    assert [row["kept"] for row in found] == [True, True, True, False]


def test_the_next_line_answers_an_interrupt():
    assert checked(scenario({"lines": ["Hi.", "AB-1042"]}), "--agent", "app.py:asking")[0] == 0


def test_only_a_decision_answers_an_approval():
    probes = [{"ask": "Which order was it?", "expect": ["1042"]}]
    user = {"policy": "approve", "probes": probes}
    assert checked(scenario(user | {"lines": ["Where is order 1042?", "Approve"]}))[0] == 0
    result = run("check", scenario(user | {"lines": ["Where is order 1042?", "Well?"]}))
    assert (result.exit_code, "waiting for Approve or Reject" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("user", "said"),
    [
        ({"probes": []}, "The scenario has no probe"),
        ({"probes": [{"ask": "Hm?"}]}, "Field users[1].probes[1]: A probe needs"),
        ({"probes": [ORDER | {"expect": []}]}, "Field users[1].probes[1]: A probe needs"),
        ({"probes": [ORDER | {"expect": [" "]}]}, "needs 1 to 200 characters"),
        ({"probes": [ORDER | {"never": ["x"]}]}, "A probe needs"),
        ({"probes": ORDER}, "Field users[1].probes: It must be a list."),
        ({"policy": "app.py:window"}, "Field users[1].policy"),
    ],
)
def test_a_faulty_scenario(user, said):
    result = run("check", scenario(user))
    assert (result.exit_code, result.stdout) == (1, "")
    assert said in result.stderr


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("failing", r"failed at “My order is AB-1042.”: .*app.py, line \d+: KeyError: 'no such"),
        ("looping", "ended after 1000 steps"),
    ],
)
def test_an_agent_that_fails(name, said):
    result = run("check", scenario({}), "--agent", f"app.py:{name}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.search(said, result.stderr), result.stderr


@pytest.mark.parametrize("name", ["hanging", "blocking", "hanging_factory"])
def test_a_hung_agent_does_not_keep_the_command_alive(name):
    program = [sys.executable, "-P", "-c", "from threadglass.agent.cli.main import main; main()"]
    words = ["check", scenario({}), "--agent", f"app.py:{name}", "--timeout", "2"]
    done = subprocess.run([*program, *words], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "The turn did not end within 2 s." in done.stderr
