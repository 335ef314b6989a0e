import pytest

from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    NAME,
    THREAD,
    reply,
    say,
    served_by,
    view,
)
from threadglass.agent.analysis.trace import trace_thread
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.workspace.columns import view as view_module
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.workspace import Workspace


@pytest.fixture
def fetched(monkeypatch):
    """The checkpoints that have been read."""
    checkpoints, fetch = set(), History._fetch

    def counted(self, thread, namespace, checkpoint):
        checkpoints.add(checkpoint)
        return fetch(self, thread, namespace, checkpoint)

    monkeypatch.setattr(History, "_fetch", counted)
    return checkpoints


def test_an_empty_thread(workspace):
    shown = view(workspace, facts=["Anna"])
    assert (shown.turn, shown.steps, shown.can_retry) == (None, (), False)
    assert shown.traces["Anna"].status == "never_seen"


def test_a_turn_and_its_view_read_no_more_as_the_thread_grows(workspace, location, fetched):
    counts = []
    for number in range(12):
        fetched.clear()
        say(workspace, f"Line {number}.", policy="trim")
        view(Workspace(connect_database(location)), facts=["Line 0"])
        counts.append(len(fetched))
    assert counts[11] == counts[1] < 8

    fetched.clear()
    assert view(workspace, turn=5).turn.text == "Line 4."
    assert 0 < len(fetched) <= counts[1]


def test_any_turn_can_be_chosen_beyond_the_chart(sqlite_workspace, monkeypatch):
    monkeypatch.setattr(view_module, "RECENT_TURNS", 4)
    say(sqlite_workspace, *(f"Line {number}." for number in range(1, 10)))
    for number in range(1, 10):
        shown = view(sqlite_workspace, turn=number)
        assert shown.steps[0].after[-1].text == f"Line {number}."
        assert (shown.last_number, shown.is_latest) == (9, number == 9)
        assert number == 1 or shown.recent[0].number < number
    assert view(sqlite_workspace, turn=99).turn.number == 9


@pytest.mark.parametrize(
    ("policy", "fact", "expected"),
    [
        ("trim:messages=6", "Anna", ["present", "present", "lost", "present"]),
        ("summarize:messages=7,keep=1", "Anna", ["present", "present", "summarized", "present"]),
        ("clear-tools:keep=0", "DPD", ["never_seen", "hidden", "hidden", "hidden"]),
    ],
)
def test_a_watched_fact_agrees_with_a_trace_of_the_whole_thread(workspace, policy, fact, expected):
    found = []
    for text in (NAME, ASK_ORDER, "Thanks.", NAME):
        say(workspace, text, policy=policy)
        trace = view(workspace, facts=[fact]).traces[fact]
        whole = trace_thread(workspace.memory().history(), THREAD, fact)
        assert (trace.status, trace.loss, trace.reason) == (whole.status, whole.loss, whole.reason)
        assert view(workspace, facts=[fact]).traces[fact] == trace
        found.append(trace.status)
    assert found == expected


def test_a_watched_fact_follows_a_retry_and_a_reset(workspace, provider):
    say(workspace, NAME)
    provider.fail("401")
    say(workspace, "Hello.", model=served_by(provider))
    assert view(workspace, facts=["Anna"]).traces["Anna"].status == "present"

    say(workspace, None, policy="trim:messages=1")
    trace = view(workspace, facts=["Anna"]).traces["Anna"]
    assert (trace.status, trace.loss.turn, trace.reason) == ("lost", 2, "trimmed")

    workspace.erase("sqlite", THREAD)
    say(workspace, "Hello.")
    assert view(workspace, facts=["Anna"]).traces["Anna"].status == "never_seen"


PASTE = [NAME, "word " * 6_000, *(f"Line {number}." for number in range(12))]
LONG_TURNS = [NAME, *(f"Line {number}. " + "word " * 195 for number in range(60))]


@pytest.mark.parametrize(
    ("texts", "policy", "reason"),
    [
        (PASTE, "summarize:tokens=4000", None),
        (PASTE, "summarize:tokens=4000,input=4000", "summarizer_skipped"),
        (LONG_TURNS, "summarize:tokens=8000", None),
        (LONG_TURNS, "summarize:tokens=8000,input=4000", "not_shown_to_summarizer"),
    ],
)
def test_a_name_survives_summaries_unless_their_input_is_limited(
    sqlite_workspace, texts, policy, reason
):
    say(sqlite_workspace, *texts, policy=policy)
    trace = view(sqlite_workspace, facts=["Anna"]).traces["Anna"]
    assert (trace.status, trace.reason) == ("lost" if reason else "summarized", reason)
    say(sqlite_workspace, ASK_NAME, policy=policy)
    assert (reply(sqlite_workspace) == ANSWER) == (reason is None)
