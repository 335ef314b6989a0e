import pytest

from tests.workspace.database.backends import provider, sqlite_location, sqlite_workspace  # noqa: F401
from tests.workspace.turns.chat import NAME, say, served_by, view
from threadglass.agent.analysis.remarks import idle_remarks, remarks
from threadglass.agent.analysis.window.bars import summary_cost
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.policies.spec import parse_policy

STAYS = "the current turn stays whole."
MESSAGES, TOKENS = (f"{unit}: {{value}}, and its limit" for unit in ("messages", "tokens"))


@pytest.fixture
def last_turn(sqlite_workspace):
    def run(policy, *texts, thread="anna-1", **options):
        turn = say(sqlite_workspace, *texts, thread=thread, policy=policy, **options)
        assert turn.status == "answered"
        steps = view(sqlite_workspace, thread).steps
        found = [str(said) for step in steps for _, said in remarks(step, parse_policy(policy))]
        bars = view(sqlite_workspace, thread).bars
        return summary_cost(bar for bar in bars if bar.place.turn == turn.number), steps, found

    return run


@pytest.mark.parametrize("policy", ["none", "trim:messages=2", "summarize", "clear-tools", "pin"])
def test_an_ordinary_turn_needs_no_remark(last_turn, policy):
    assert last_turn(policy, NAME, "Hello.")[2] == []


@pytest.mark.parametrize(
    "text",
    [
        "Check orders 1042, 2087 and 3150 one by one.",
        "Where are orders 1042, 2087, 3150, 4001 and 5002?",
    ],
    ids=["three rounds", "five parallel calls"],
)
def test_a_long_tool_turn_stays_whole_over_the_limit(last_turn, text):
    _, steps, found = last_turn("trim:messages=6", NAME, text)
    assert found == ["Messages kept: 7, over the limit of 6: the current turn stays whole."]
    assert steps[-1].calls[0].sent[1].text == text


def test_a_message_over_the_whole_budget_is_still_sent(last_turn):
    _, steps, found = last_turn("trim:tokens=50", NAME, "word " * 200)
    _, question = steps[-1].calls[0].sent
    assert question.text == "word " * 200
    assert found == [f"Tokens kept: {count_tokens([question])}, over the budget of 50: {STAYS}"]


def test_a_repeated_policy_is_judged_by_its_own_limit(last_turn):
    found = last_turn("trim:messages=9+trim:messages=2", "Where is order 1042?")[2]
    assert found == [f"Messages kept: 3, over the limit of 2: {STAYS}"]


def test_which_trigger_fired(last_turn):
    policy = "summarize:tokens=300,messages=7,keep=1"
    _, steps, found = last_turn(policy, "word " * 200, "more " * 200)
    assert found == [f"Fired on counted tokens: {count_tokens(steps[1].before)} ≥ 300."]
    assert last_turn(policy, *["Hello."] * 4, thread="short")[2] == [
        "Fired on the message count: 7 ≥ 7."
    ]


def test_a_trigger_on_the_providers_reported_usage(last_turn, provider):
    provider.answer = lambda body: "Yes."
    model = served_by(provider)
    answer = last_turn("none", "word " * 100, model=model)[1][-1].after[-1]
    reported = answer.reported_input + answer.reported_output
    _, steps, found = last_turn(f"summarize:tokens={reported},keep=1", "Hi", model=model)
    assert count_tokens(steps[1].before) < reported
    assert found == [f"Fired on the provider's reported usage: {reported} ≥ {reported}."]


@pytest.mark.parametrize(
    ("policy", "every_turn"),
    [
        ("summarize:tokens=200,keep=5", True),
        ("summarize:messages=6,keep=3", True),
        ("summarize:messages=7,keep=3", False),
    ],
)
def test_the_every_turn_warning_comes_true_and_gives_the_cost(last_turn, policy, every_turn):
    cost, _, found = last_turn(policy, *["word " * 100] * 4)
    warnings = [said.split()[-1] for said in found if "at every turn" in said]
    assert cost > 0
    assert warnings == [f"{cost}."] * every_turn
    assert (last_turn(policy, "word " * 100)[0] > 0) == every_turn


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("trim:messages=3", [(MESSAGES, 3)]),
        ("trim:messages=2", []),
        ("summarize:messages=4,keep=1", [(MESSAGES, 4)]),
        ("summarize:messages=3,keep=1", []),
        ("summarize:messages=3,keep=5", [("messages: {value}, and it keeps", 5)]),
        ("summarize:tokens=25,messages=50", [(TOKENS, 25)]),
        ("pin:tokens=100+clear-tools", [("tokens in finished turns", 100), ("tool results", 3)]),
        ("pin:tokens=1", []),
    ],
)
def test_a_middleware_that_did_not_fire_says_why(last_turn, policy, expected):
    _, steps, _ = last_turn(policy, NAME, "Hello.")
    reasons = [said.values["reason"] for _, said in idle_remarks(steps, parse_policy(policy))]
    for reason, (start, limit) in zip(reasons, expected, strict=True):
        assert reason.template.startswith(start)
        assert reason.values["value"] <= reason.values["limit"] == limit


def test_clear_tools_is_not_called_idle_when_it_cleared(last_turn):
    _, steps, _ = last_turn("clear-tools:keep=0", "Where is order 1042?")
    assert list(idle_remarks(steps, parse_policy("clear-tools:keep=0"))) == []
