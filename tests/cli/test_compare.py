import json

import pytest
from click.testing import CliRunner

from tests.policies.chats import assistant, lookup, small_talk, system, user
from threadglass.agent.cli.main import main
from threadglass.agent.middleware.messages import to_openai
from threadglass.agent.policies.code import STARTER

CHAT = [
    system("Be kind."),
    user("I am Anna, and my order is 1042."),
    assistant(),
    *small_talk(3),
    *lookup("get_order", {"id": 1042}, "shipped"),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = json.dumps({"messages": list(map(to_openai, CHAT))})
    (tmp_path / "chats.jsonl").write_text(f"{line}\n" * 3)
    return lambda words: CliRunner().invoke(main, ["compare", "chats.jsonl", *words.split()])


def test_json_has_a_line_for_each_policy_as_typed(run):
    result = run("--policy trim --policy pin:tokens=100 --json --watch Anna")
    trim, pin = map(json.loads, result.stdout.splitlines())
    same = {"conversations": 3, "calls": 18, "needed": 3, "invalid": 0, "failed": 0, "watched": 3}
    assert trim.items() >= (same | {"policy": "trim", "kept": 0, "watched_kept": 0}).items()
    assert (
        pin.items() >= (same | {"policy": "pin:tokens=100", "kept": 3, "watched_kept": 3}).items()
    )
    assert trim.keys() >= {"history_tokens", "billed_tokens", "estimated"}


def test_hooks_come_from_a_file_and_a_fault_names_its_line(run, tmp_path):
    (tmp_path / "hooks.py").write_text(STARTER)
    result = run("--policy code --policy none --code hooks.py --json")
    own, none = map(json.loads, result.stdout.splitlines())
    assert (own["policy"], own["changed"], own["kept"], none["kept"]) == ("code", 3, 0, 3)
    (tmp_path / "hooks.py").write_text(STARTER.replace("len(old)", "old[0]"))
    failed = run("--policy trim+code --code hooks.py").stderr
    assert "Line 8 of your code: IndexError" in failed
    assert "Not replayed after its first failure" in failed
    for words in ("--policy code", "--policy trim --code hooks.py"):
        assert "go together" in run(words).stderr


def test_prompts_are_exact_and_in_order(run, tmp_path):
    run("--policy none --policy trim --prompts out.jsonl")
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [(line["conversation"], line["policy"], line["call"]) for line in lines] == [
        (chat, policy, call)
        for chat in range(3)
        for policy in ("none", "trim")
        for call in range(6)
    ]
    assert lines[5]["messages"] == list(map(to_openai, CHAT[:-1]))


def test_the_table_says_whose_summaries_they_are(run):
    result = run("--policy none --policy summarize:messages=6,keep=2")
    assert result.stdout.splitlines()[1].split()[:3] == ["none", "3/3", "(100.0%)"]
    assert "offline model" in result.stderr
    assert "offline model" not in run("--policy summarize").stderr


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--policy pin --min-kept 1", 0, ""),
        (
            "--policy pin --policy trim --min-kept 0.5",
            1,
            "trim kept 0.0000 of the needed values, below",
        ),
        ("--policy naive-trim:messages=1 --min-kept 0", 1, "crashed"),
        ("--policy naive-trim:messages=1 --policy trim --min-kept 0.5", 1, "trim kept 0.0000"),
        ("--policy summarize --min-kept 0.9", 0, "never changed a prompt: summarize"),
        ("--policy summarize", 0, "never changed a prompt: summarize"),
        ("--policy pin --min-kept 99", 2, "not in the range"),
        ("--policy forget", 1, "Unknown policy"),
        ("--policy absent.py:x", 1, "There is no file"),
        ("--policy pin --prompts chats.jsonl", 1, "would overwrite"),
        ("--policy pin --model nobody:x", 1, "provider:name"),
    ],
)
def test_the_exit_status_and_its_cause(run, words, status, cause):
    result = run(words)
    assert result.exit_code == status
    assert cause in result.stderr


def test_min_kept_does_not_pass_when_there_is_nothing_to_check(run, tmp_path):
    (tmp_path / "chats.jsonl").write_text("User: Hello\nAssistant: Hi\n")
    result = run("--policy pin --min-kept 0.9")
    assert (result.exit_code, "nothing to check" in result.stderr) == (1, True)


def test_scores_without_evidence_say_so(run, tmp_path):
    for text, cause in [
        ("User: Hi\nAssistant: Hi\n", "Nothing was"),
        ('{"role": "user", "content": "Hi"}', "no model call"),
    ]:
        (tmp_path / "chats.jsonl").write_text(text)
        assert cause in run("--policy trim").stderr


def test_min_kept_fails_a_policy_that_breaks_a_history(run, tmp_path):
    (tmp_path / "own.py").write_text("""
from langchain.agents.middleware import wrap_model_call
@wrap_model_call
def hide(request, handler):
    return handler(request.override(messages=[m for m in request.messages if m.type != "tool"]))
""")
    result = run("--policy own.py:hide --min-kept 0.5 --json")
    assert json.loads(result.stdout).items() >= {"kept": 3, "broken": 3, "changed": 3}.items()
    assert (result.exit_code, "broke a history" in result.stderr) == (1, True)


def test_a_file_policy_may_print_and_crash(run, tmp_path):
    (tmp_path / "own.py").write_text("""
from langchain.agents.middleware import before_model
print("loading")
@before_model
def fragile(state, runtime):
    print("running")
    if len(state["messages"]) > 4:
        raise SystemExit("too long")
""")
    result = run("--policy own.py:fragile --policy none --json")
    own, none = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, own["failed"], own["calls"], none["failed"]) == (0, 3, 6, 0)
    assert "too long" in result.stderr


def test_a_fact_that_nobody_states_is_named_and_fails_the_gate(run):
    noted = run("--policy none --watch Anna --watch Anan")
    assert (noted.exit_code, "no conversation states it: Anan" in noted.stderr) == (0, True)
    assert run("--policy none --watch Anna --watch Anan --min-kept 1").exit_code == 1
    assert run("--policy none --watch Anna --min-kept 1").exit_code == 0
