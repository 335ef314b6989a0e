"""Compare recommends, and its gate passes, only on what earlier turns held."""

import json
import shutil

import pytest
from click.testing import CliRunner
from langchain_core.messages import RemoveMessage, SystemMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.checkpoints.graphs import chain, reply, say
from tests.compare.test_compare import ORDER, run
from tests.compare.test_export import python
from tests.policies.chats import assistant, calls, conversation, small_talk, system, user
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.cli.main import main
from threadglass.agent.compare.choice import recommend
from threadglass.agent.compare.transcripts.conversation import Conversation
from threadglass.agent.middleware.messages import to_openai

HARDEST = "trim:messages=1"


def own_turn(number):
    return [user(f"Where is order {number}?"), *calls(("find", {"id": number}, "ok")), assistant()]


OWN_TURNS = [message for number in range(1000, 1200) for message in own_turn(number)]


def command(path, words, *chats):
    if chats:
        lines = (json.dumps({"messages": list(map(to_openai, c.messages))}) for c in chats)
        path.write_text("\n".join(lines))
    return CliRunner().invoke(main, ["compare", str(path), *words.split()])


def test_values_of_the_calls_own_turn_are_counted_but_are_no_evidence(tmp_path):
    chat = conversation(*own_turn(1042), *own_turn(1042), *own_turn(2087))
    words = f"--policy none --policy {HARDEST} --watch 2087 --min-kept 0.5 --json"
    result = command(tmp_path / "chats.jsonl", words, chat)
    for row in map(json.loads, result.stdout.splitlines()):
        assert (row["needed"], row["kept"], row["watched_kept"]) == (3, 3, 1)
        assert (row["needed_earlier"], row["best"]) == (0, False)
    assert "No recommendation" in result.stderr
    assert (result.exit_code, "nothing to check" in result.stderr) == (1, True)


def test_a_message_that_a_tool_adds_starts_no_turn():
    chat = [*small_talk(1), user("Order 1042."), *calls(("shoot", {}, "ok")), user("[image]")]
    scores = run([conversation(*chat, *calls(("find", {"id": 1042}, "ok")))], HARDEST)
    assert (scores[0].kept, recommend(scores).reason) == (1, "nothing_to_keep")


@pytest.mark.parametrize(
    "messages",
    [[system("We are Acme."), *small_talk(3)], [*small_talk(3), user("I work at Acme.")]],
)
def test_a_probe_that_the_prompt_or_its_own_turn_answers_is_no_evidence(messages):
    scores = run([Conversation("chat", tuple(messages), (Probe("Who?", ("Acme",)),))], HARDEST)
    assert (scores[0].probes_kept, recommend(scores).reason) == (1, "nothing_to_keep")


def test_values_of_own_turns_do_not_make_up_for_a_lost_one(tmp_path):
    chats = [conversation(*OWN_TURNS), ORDER]
    none, trim = scores = run(chats, "none", HARDEST)
    assert trim.kept / trim.needed > 0.99
    assert recommend(scores).best is none
    result = command(tmp_path / "chats.jsonl", f"--policy {HARDEST} --min-kept 0.9", *chats)
    assert (result.exit_code, "0.0000 of the needed values from" in result.stderr) == (1, True)


def test_losing_a_value_of_the_calls_own_turn_still_counts(tmp_path):
    found = [user("Go."), *calls(("list", {}, "id 5555")), *calls(("get", {"id": 5555}, "ok"))]
    chat = conversation(*ORDER.messages, *found)
    (cleared,) = scores = run([chat], "clear-tools:keep=0")
    assert (cleared.retention, recommend(scores).is_enough) == (1, False)
    gate = command(tmp_path / "chats.jsonl", "--policy clear-tools:keep=0 --min-kept 1", chat)
    assert gate.exit_code == 1


SHORT = conversation(user("Order 1042."), assistant(), user("Go."), *calls(("f", {"id": 1042}, "")))


def test_a_policy_that_acts_only_where_nothing_is_checked_is_not_recommended():
    scores = run([SHORT, conversation(*small_talk(9))], "trim")
    assert (scores[0].changed, scores[0].retention) == (1, 1)
    assert recommend(scores) == ("nothing_tested", None)


def test_chats_too_short_for_a_policy_do_not_make_up_for_the_long_one():
    (trim,) = scores = run([*[SHORT] * 100, ORDER], "trim")
    assert trim.retention > 0.99
    assert not recommend(scores).is_enough


def test_an_export_that_will_fail_says_so_and_does(tmp_path):
    for name, chats, cause, test in [
        ("little", [SHORT, ORDER], "it keeps 1, and must keep 2", "needed_values_survive"),
        ("unchecked", [conversation(*own_turn(1042))], "earlier turn", "forgetting_could_show"),
    ]:
        out = tmp_path / f"test_{name}.py"
        result = command(tmp_path / "chats.jsonl", f"--policy trim --export {out}", *chats)
        assert "Best choice" not in result.output
        assert cause in result.stderr.partition("The exported tests will fail.")[2]
        report = python(tmp_path, "-m", "pytest", "-q", "--tb=no", out.name).stdout
        assert (f"::test_{test}" in report, "1 failed" in report) == (True, True)


def test_a_graphs_own_summary_does_not_keep_a_fact_for_a_trimmer(tmp_path):
    def summarize(state):
        old = state["messages"][:-1]
        summary = SystemMessage("Summary: " + " ".join(message.text for message in old))
        return {"messages": [*(RemoveMessage(id=message.id) for message in old), summary]}

    with SqliteSaver.from_conn_string(str(tmp_path / "agent.db")) as saver:
        say(chain(saver, summarize=summarize, reply=reply), "My locker is 7731.", *"abcdef")
    row = json.loads(command(tmp_path / "agent.db", "--policy trim --watch 7731 --json").stdout)
    assert (row["calls"], row["watched"], row["watched_kept"]) == (7, 1, 0)


def test_a_copy_without_its_log_is_said_to_lack_threads(tmp_path):
    live, copy = tmp_path / "agent.db", tmp_path / "copy.db"
    with SqliteSaver.from_conn_string(str(live)) as saver:
        say(graph := chain(saver, reply=reply), "Hi.", thread="old")
        saver.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        say(graph, "Hi.", thread="new")
        shutil.copy(live, copy)
        for path, threads, is_behind in ((copy, 1, True), (live, 2, False)):
            result = command(path, "--policy none --json")
            row = json.loads(result.stdout)
            assert (row["conversations"], row["without_wal"]) == (threads, is_behind)
            assert ("may be missing" in result.stderr) == is_behind


def test_the_encoding_can_be_named(tmp_path):
    (path := tmp_path / "chat.txt").write_bytes(
        "User: Ich heiße Jiří\nAssistant: Ok\n".encode("cp1250")
    )
    words = "--policy none --watch Jiří --json"
    assert json.loads(command(path, f"{words} --encoding cp1250").stdout)["watched"] == 1
    assert "not a text encoding" in command(path, f"{words} --encoding klingon").stderr


def test_a_watched_fact_is_not_kept_by_the_tool_call_that_needed_it():
    query = {"sql": "SELECT status FROM orders WHERE customer = 'CU778812' ORDER BY day"}
    chat = [user("I am CU778812."), assistant(), *small_talk(4), user("Look me up.")]
    chat += [*calls(("query", query, "ok")), assistant()]
    whole, trimmed = run([conversation(*chat)], "none", HARDEST, watch=["CU778812"])
    assert (whole.watched_kept_earlier, trimmed.watched_kept) == (1, 0)
    assert [(loss.call, loss.value) for loss in trimmed.losses] == [(5, "CU778812")]
    assert recommend([whole, trimmed]).best is whole
