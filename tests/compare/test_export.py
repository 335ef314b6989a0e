import ast
import csv
import doctest
import io
import json
import re
import subprocess
import sys
from dataclasses import replace

from tests.compare.shop import shop_conversations
from tests.policies.chats import assistant, conversation, prompts, small_talk, system, user
from tests.workspace.database.backends import provider  # noqa: F401
from tests.workspace.turns.chat import KEY, served_by
from threadglass import agent
from threadglass.agent.analysis.cost import Prices, PromptCache, Usage
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.compare import testing
from threadglass.agent.compare.compare import compare
from threadglass.agent.compare.export import export_policy, results_csv
from threadglass.agent.compare.scores import Score
from threadglass.agent.middleware.messages import to_openai
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.providers import ModelChoice, build_model
from threadglass.agent.policies.spec import FileRule, Policy, parse_policy

AWKWARD = "'''\"\"\" \\ $watch\nraise SystemExit(3) \0"
FACT = 'Anna "the $best"'
CHATS = [
    conversation(
        user(f"I am {FACT}."), assistant(AWKWARD), *small_talk(5), name=AWKWARD + "\ud800"
    ),
    shop_conversations()[3],
]
PROBED = replace(CHATS[0], probes=(Probe(f"Who is Anna?{AWKWARD}", (FACT,)),))
WATCH = [FACT, "широкая стопа"]


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def exported(spec, chats, watch, choice=None):
    model = build_model(choice, local=True) if choice else OfflineChatModel()
    (score,) = compare(chats, [parse_policy(spec)], summarizer=model, watch=watch)
    return export_policy(score, chats, watch, choice or ModelChoice())


def test_exported_code_sends_the_same_histories(tmp_path):
    spec = "pin:tokens=400+summarize:messages=9,keep=4+trim:tokens=700+trim+clear-tools:keep=1"
    (tmp_path / "policy.py").write_bytes(exported(spec, CHATS, WATCH))
    done = python(tmp_path, "policy.py")
    assert done.returncode == 0, done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"name": chat.name, "call": call, "messages": list(map(to_openai, sent))}
        for chat in CHATS
        for call, sent in enumerate(prompts(chat.messages, spec))
    ]


def test_exported_tests_agree_with_the_comparison(tmp_path, provider, monkeypatch):
    choice = served_by(provider)
    prompted = [conversation(system("The shop is Acme."), *CHATS[0].messages)]
    files = {
        "kept": exported("pin:tokens=100", CHATS, WATCH),
        "lost_fact": exported("trim", CHATS[:1], [FACT]),
        "lost_values": exported("trim", CHATS, []),
        "uncounted": exported("pin:tokens=100", prompted, [FACT, "Ann", "Acme"]),
        "worsened": exported("pin:tokens=100", CHATS, []).replace(b"budget=1000", b"budget=10"),
        "added_typo": exported("pin:tokens=100", CHATS, []).replace(
            b"WATCH = []", b"WATCH = ['Ann']"
        ),
        "probed": exported("recall:messages=6", [PROBED], []),
        "lost_probe": exported("trim", [PROBED], []),
        "crashed": exported("naive-trim:messages=1", CHATS[1:], []),
        "real": exported("summarize:messages=9,keep=1", CHATS[:1], [], choice),
    }
    assert KEY.encode() not in files["real"]
    for name, code in files.items():
        (tmp_path / f"test_{name}.py").write_bytes(code)
    paid = len(provider.requests)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    report = python(tmp_path, "-m", "pytest", "-q", "--tb=no").stdout
    assert set(re.findall(r"FAILED test_(\w+).py::test_(\w+)", report)) == {
        ("lost_fact", "watched_facts_survive"),
        ("lost_probe", "probes_are_kept"),
        ("lost_values", "needed_values_survive"),
        ("worsened", "needed_values_survive"),
        ("added_typo", "watched_facts_survive"),
        ("real", "forgetting_could_show"),
        ("crashed", "every_recorded_call_is_made"),
        ("crashed", "needed_values_survive"),
    }
    assert len(provider.requests) == 2 * paid > 0


def test_an_export_imports_only_public_names():
    code = export_policy(Score(parse_policy("pin+summarize+clear-tools")), [], [], ModelChoice())
    imports = [node for node in ast.parse(code).body if isinstance(node, ast.ImportFrom)]
    ours = [node for node in imports if node.module.startswith("threadglass")]
    assert {node.module for node in ours} == {"threadglass.agent"}
    assert {name.name for node in ours for name in node.names} <= set(agent.__all__)


def test_a_base_url_is_exported_without_its_secrets():
    choice = ModelChoice("openai:x", KEY, "http://me:hunter2@localhost:1/v1?key=hunter2")
    score = Score(parse_policy("summarize"))
    code = export_policy(score, [], [], choice).decode()
    assert ("'http://localhost:1/v1'" in code, "hunter2" in code) == (True, False)
    other = export_policy(replace(score, policy=parse_policy("trim")), [], [], choice).decode()
    assert "SUMMARIZER = 'offline'" in other


def test_the_examples_of_the_public_functions_hold():
    failed, attempted = doctest.testmod(testing)
    assert (failed, attempted > 0) == (0, True)


def test_csv_cells_stay_text_and_a_crash_has_no_bill():
    usage = {PromptCache("off"): Usage(2 * 10**6), PromptCache("prefix"): Usage(10**6, 10**6)}
    sound = Score(Policy((FileRule("=1+1.py", "x"),)), conversations=500, usage=usage)
    crashed = Score(parse_policy("pin"), failed=1)
    text = results_csv([sound, crashed], Prices(2, 1, 0, 0, "@today", "prefix"))
    first, second = csv.DictReader(io.StringIO(text))
    assert (first["policy"], first["prices_date"]) == ("'=1+1.py:x", "'@today")
    assert float(first["billed_tokens"]) == 1.1e6
    assert (first["cache"], float(first["usd_per_1000"])) == ("prefix", 6)
    assert (second["policy"], second["usd_per_1000"], second["saving"]) == (
        str(crashed.policy),
        "",
        "",
    )
