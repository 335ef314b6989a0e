import json
from dataclasses import replace

import pytest
from click.testing import CliRunner
from langchain_core.language_models import FakeListChatModel

from tests.compare.test_compare import replayed_none, run
from tests.policies.chats import assistant, calls, conversation, small_talk, system, user
from threadglass.agent.analysis.cost import PromptCache
from threadglass.agent.analysis.probes import Probe
from threadglass.agent.cli.main import main
from threadglass.agent.compare.choice import recommend
from threadglass.agent.compare.needed import values_to_watch
from threadglass.agent.compare.scores import LostValue
from threadglass.agent.compare.sources import SAMPLE_SPECS, sample_conversations
from threadglass.agent.compare.steps import steps_around
from threadglass.agent.compare.transcripts.conversation import Conversation
from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.middleware.messages import to_openai
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem

SAID = (system("Be kind."), user("My name is Anna, my order is 1042."), assistant(), *small_talk(4))
NAME = Probe("What is my name?", ("anna",))
BOTH = Probe("What was my order?", ("1042", "Anna"))
# It declares state, so its replay has a checkpointer.
STATEFUL = "+call-limit:calls=99"


def probed(*probes, messages=SAID):
    return Conversation("chat", tuple(messages), probes)


def file_with(probes):
    return json.dumps({"messages": list(map(to_openai, SAID)), "probes": probes}, indent=1)


def test_a_probe_is_kept_if_its_call_has_every_expected_text():
    unsaid = Probe("My order?", ("1042", "Oslo"))
    none, trim, recall = run([probed(NAME, BOTH, unsaid)], "none", "trim", "recall:messages=6")
    assert [(s.probes, s.probes_kept) for s in (none, trim, recall)] == [(3, 2), (3, 0), (3, 2)]
    assert recall.losses == [LostValue(0, 5, "Oslo", ask="My order?")]
    assert none == replayed_none([probed(NAME, BOTH, unsaid)])
    assert none.losses == recall.losses
    assert recommend([trim, recall]).reason == "cheapest_that_keeps"


@pytest.mark.parametrize(
    "spec", ["summarize:messages=11,keep=1", "recall:messages=6", "pin:tokens=9"]
)
def test_probes_count_in_no_other_score_but_the_largest_call(spec):
    long = Probe("Well? " * 500, ("Anna",))
    plain, with_probes = (
        run([chat], spec, summarizer=FakeListChatModel(responses=["Anna"]))[0]
        for chat in (probed(), probed(NAME, long))
    )
    assert with_probes.largest_call >= count_tokens([user(long.ask)]) > plain.largest_call
    own = dict.fromkeys(
        ("probes", "probes_kept", "largest_call", "largest_prompt", "losses", "baseline")
    )
    assert replace(with_probes, **own) == replace(plain, **own)


@pytest.mark.parametrize("chain", ["", STATEFUL])
def test_each_probe_is_asked_apart_from_the_others(chain):
    probes = [Probe("Is it Zanzibar?", ("Anna",)), *[Probe("Where?", ("Zanzibar",)), NAME] * 3]
    (score,) = run([probed(*probes)], f"trim:messages=11{chain}")
    assert score.probes_kept == 4


@pytest.mark.parametrize("chain", ["", STATEFUL])
@pytest.mark.parametrize(
    "end",
    [
        [user("Also, Zanzibar.")],
        [user("Look."), *calls(("find", {}, "Zanzibar"))],
        [user("Look."), *calls(("find", {"place": "Zanzibar"}, ""))[:1]],
    ],
)
def test_a_probe_follows_whatever_the_conversation_ends_with(chain, end):
    probe = Probe("Where?", ("Zanzibar", "Anna"))
    (score,) = run([probed(probe, messages=[*SAID, *end])], f"trim:messages=99{chain}")
    assert (score.probes_kept, score.failed) == (1, 0)
    assert score.largest_call == score.baseline.largest_call


def test_a_question_that_holds_its_answer_is_kept_but_is_no_evidence():
    scores = run([probed(Probe("Is my dog Rex?", ("Rex",)))], "trim")
    assert (scores[0].probes_kept, scores[0].probes_given_away) == (1, 1)
    assert recommend(scores).reason == "nothing_to_keep"


def test_questions_that_hold_their_answers_do_not_outweigh_a_real_loss(tmp_path):
    free = [Probe(f"Is my seat {n}?", (str(n),)) for n in range(70, 79)]
    trim, recall = scores = run([probed(NAME, *free)], "trim", "recall:messages=6")
    assert (trim.probes_kept, recall.probes_kept) == (9, 10)
    assert recommend(scores).best is recall
    assert recommend([trim]).reason == "nothing_kept"
    listed = [{"ask": probe.ask, "expect": probe.expect} for probe in (NAME, *free)]
    (file := tmp_path / "chat.json").write_text(file_with(listed))
    result = CliRunner().invoke(main, ["compare", str(file), "--policy=trim", "--min-kept=0.9"])
    assert "0.0000 of the probes" in result.stderr


def test_a_probes_call_is_in_the_scene_however_far_from_the_loss():
    (score,) = run([chat := probed(NAME, messages=[*SAID, *small_talk(30)])], "trim")
    scene = steps_around(score.losses[0], chat, score.policy, OfflineChatModel())
    assert scene.steps[-1].calls[0].sent[-1].text == NAME.ask
    assert scene.steps[-1].turn == scene.turns == 36


def test_a_crash_loses_the_probes():
    messages = [user("I am Anna."), *calls(("find", {}, "x")), assistant()]
    (score,) = run([probed(NAME, messages=messages)], "naive-trim:messages=1")
    assert (score.failed, score.probes, score.probes_kept) == (1, 1, 0)


def test_a_public_server_fails_only_recall_on_a_huge_conversation(monkeypatch):
    monkeypatch.setattr("threadglass.agent.compare.compare.MAX_RECALL_TOKENS", 100)
    trim, recall = run([probed(NAME)], "trim", "recall:messages=6", is_public=True)
    assert (trim.failed, recall.failed) == (0, 1)
    assert "up to 100 tokens" in str(recall.failure)
    assert not run([probed(NAME)], "recall:messages=6")[0].failed


def test_a_typed_probe_is_asked_where_its_answer_was_said():
    chats, unsaid = [probed(), conversation(*small_talk(2))], Probe("Where?", ("Oslo",))
    (score,) = run(chats, "trim", probes=[NAME, unsaid])
    assert (score.probes, score.unasked) == (1, (unsaid,))


@pytest.mark.parametrize(
    ("spec", "node", "turn"),
    [
        ("trim", "TrimMiddleware.before_model", 4),
        ("trim:messages=10", "TrimMiddleware.before_model", 6),
        ("recall:messages=6,budget=1", "model", 6),
    ],
)
def test_a_lost_probe_opens_at_the_step_that_lost_it(spec, node, turn):
    (score,) = run([chat := probed(NAME)], spec)
    scene = steps_around(score.losses[0], chat, parse_policy(spec), OfflineChatModel())
    assert (scene.steps[scene.cause].nodes, scene.steps[scene.cause].turn) == ((node,), turn)
    assert scene.steps[-1].calls[0].sent[-1].text == NAME.ask


def test_probes_are_read_as_people_write_them():
    given = [{"ask": "A?", "expect": ["x", 1042]}, {"Ask": "B?", "expect": " y ", "kind": "hard"}]
    transcript = read_transcript(file_with(given))
    assert transcript.conversations[0].probes == (Probe("A?", ("x", "1042")), Probe("B?", ("y",)))
    assert "kind" in str(transcript.notes[0])


@pytest.mark.parametrize(
    ("probes", "cause"),
    [
        (["A?"], "needs a question"),
        ([{"ask": "A?"}], "needs a question"),
        ([{"ask": "A?", "expect": []}], "needs a question"),
        ([{"ask": " ", "expect": ["x"]}], "needs a question"),
        ([{"ask": "A?", "expect": [None]}], "needs a question"),
        ([{"ask": "A?", "expect": ["x" * 201]}], "1 to 200"),
    ],
)
def test_a_faulty_probe_is_refused_with_its_line(probes, cause):
    with pytest.raises(Problem, match=rf"Line \d+: .*{cause}"):
        read_transcript(file_with(probes))


def test_the_command_reports_probes_and_holds_them_to_min_kept(tmp_path):
    (file := tmp_path / "chat.json").write_text(file_with([{"ask": NAME.ask, "expect": ["Anna"]}]))

    def compare(words):
        return CliRunner().invoke(main, ["compare", str(file), *words.split()])

    passed = compare("--policy recall:messages=6 --min-kept 1 --json --cache off")
    row = json.loads(passed.stdout)
    assert (passed.exit_code, row["probes"], row["probes_kept"]) == (0, 1, 1)
    assert row["billed_tokens"] == row["history_tokens"] + 5 * count_tokens(SAID[:1])
    default = json.loads(compare("--policy trim --json").stdout)["billed_tokens"]
    assert run([probed()], "trim")[0].billed_tokens == default
    assert "0.0000 of the probes" in compare("--policy trim --min-kept 0.5").stderr
    file.write_text(file_with([]))
    assert "facts with probes" in compare("--policy recall:messages=6 --watch Anna").stderr
    assert "--watch: Anna; 1042" in compare("--policy trim").stderr


def test_values_to_watch_come_from_each_conversation_and_not_from_its_end():
    other = conversation(user("Ticket TK-7."), assistant(), *small_talk(2), user("Seat TK-9."))
    assert values_to_watch([probed(), other]) == ["Anna", "TK-7", "1042"]


@pytest.mark.parametrize("language", ["en", "ru"])
def test_the_samples_best_policy_keeps_everything_for_less(language, vocabulary):
    scores = run(sample_conversations(language), *SAMPLE_SPECS)
    assert all(s.is_sound and not s.is_idle and not s.without_definitions for s in scores)
    best = recommend(scores).winner
    assert best.retention == 1
    assert best.ratio_under(PromptCache("last-message")) < 0.85


@pytest.mark.parametrize(
    ("file", "tokens", "least_kept", "highest_bill"),
    [
        ("long-chats", 2000, 0.92, 1),
        ("long-chats", 4000, 0.92, 0.9),
        ("long-chats-all-questions", 2000, 0.8, 1),
    ],
)
def test_the_documented_figures_on_long_chats(
    shared_data, vocabulary, file, tokens, least_kept, highest_bill
):
    chats = read_transcript((shared_data / f"{file}.jsonl").read_bytes()).conversations
    (score,) = run(chats, f"recall:tokens={tokens}")
    assert (score.invalid, score.failed) == (0, 0)
    assert score.probes_kept / score.probes >= least_kept
    assert score.largest_call <= tokens
    assert score.ratio_under(PromptCache("last-message")) <= highest_bill
