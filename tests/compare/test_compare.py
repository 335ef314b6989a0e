from dataclasses import replace
from functools import cache, partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel

from tests.compare.shop import SHOP_POLICIES, SHOP_WATCH, shop_conversations
from tests.policies import chats as made_up
from tests.policies.chats import assistant, calls, conversation, lookup, small_talk, system, user
from threadglass.agent.analysis.cost import DEFAULT_PRICES, Prices, PromptCache, Usage
from threadglass.agent.analysis.matching import mentions
from threadglass.agent.compare import compare as replaying
from threadglass.agent.compare.choice import frontier, recommend, sweep
from threadglass.agent.compare.compare import compare
from threadglass.agent.compare.needed import ValueFinder, needed_values
from threadglass.agent.compare.player import script_of
from threadglass.agent.compare.scores import LostValue, Score, bill
from threadglass.agent.middleware.tokens import count_tokens
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.providers import ModelChoice, build_model
from threadglass.agent.policies.spec import parse_policy

PREFIX = PromptCache("prefix")
ORDER = conversation(
    user("I am Anna, and my order is 1042."),
    assistant(),
    *small_talk(3),
    *lookup("get_order", {"id": 1042}, "shipped"),
)
FAN_OUT = conversation(
    user("Order 1042."), *calls(*[("find", {}, "x")] * 6), *calls(("get", {"id": 1042}, "x"))
)


def run(conversations, *specs, **options):
    policies = [parse_policy(spec, allow_files=True) for spec in specs]
    return compare(conversations, policies, **{"summarizer": OfflineChatModel(), **options})


def replayed_none(conversations, **options):
    """`none` is really replayed only for a caller that wants its prompts."""
    return run(conversations, "none", on_prompt=lambda *_: None, **options)[0]


@cache
def shop_scores():
    return run(shop_conversations(), *map(str, SHOP_POLICIES), watch=SHOP_WATCH)


def test_needed_values_follow_their_definition():
    said = f"ab Oslo 1042 true X-77 7.5 1,500 {'y' * 41} inside"
    arguments = {
        "too short, too long, a boolean": ["ab", "y" * 41, True],
        "part of a word, part of a number, only in the prompt": ["side", 500, "secret"],
        "needed": ["oslo", {"deep": 1042}, "1042", "X-77", 7.5, "earlier"],
    }
    chat = [
        system("secret"),
        user(said),
        *calls(("f", {"a": "earlier"}, "")),
        *calls(("f", arguments, "")),
    ]
    assert needed_values(script_of(chat))[0] == [[], ["oslo", "1042", "X-77", "7.5", "earlier"]]


@given(st.lists(st.text("aя_-. 1", min_size=1, max_size=4)), st.text("aя_-. 1", max_size=16))
def test_many_values_are_found_as_each_would_be(values, text):
    values = [value for value in [*values, text[2:6], text[:3]] if value.strip()]
    assert ValueFinder(values).held([user(text)]) == {v for v in values if mentions(text, v)}


def test_tokens_and_cost_add_up_by_hand():
    prompt, one, reply, two = system("a " * 1100), user("One."), assistant(), user("Two.")
    chat = conversation(prompt, one, reply, two, reply)
    none, trim = run([chat], "none", "trim:messages=1")
    p, a, b, c = (count_tokens([message]) for message in (prompt, one, reply, two))
    assert (none.calls, none.history_tokens, trim.history_tokens) == (2, 2 * a + b + c, a + c)
    assert none.billed_under(PREFIX) == pytest.approx(1.1 * (p + a) + b + c)
    assert trim.billed_under(PREFIX) == pytest.approx(1.1 * p + a + c)
    assert trim.saving == 1 - (a + c) / (2 * a + b + c)
    bills = [bill(trim, Prices(1e6, 0, 0, 0, "", rule)) for rule in ("prefix", "off")]
    assert bills == [p + a + c, 2 * p + a + c]


def test_none_and_the_baseline_are_the_same_as_a_replay():
    (alone,) = run(shop_conversations(), "trim", watch=SHOP_WATCH)
    none = replayed_none(shop_conversations(), watch=SHOP_WATCH)
    assert shop_scores()[0] == none
    assert alone.baseline == replace(none, baseline=None, losses=())


@settings(max_examples=15)
@given(made_up.chats, st.sets(st.integers(0, 12), max_size=2))
def test_the_baseline_equals_a_replay_also_of_a_faulty_recording(chat, dropped):
    messages = [message for at, message in enumerate(chat) if at not in dropped]
    none = replayed_none([conversation(system("a " * 1010), *messages)])
    assert none.losses == []
    assert none.baseline == replace(none, baseline=None, losses=())
    assert (none.changed, none.broken) == (0, 0)


def test_summary_calls_are_counted_in_full():
    summarizer = FakeListChatModel(responses=["Anna, 1042"])
    (score,) = run([ORDER], "summarize:messages=9,keep=1", summarizer=summarizer)
    assert (score.summary_calls, score.kept, score.calls) == (1, 1, 6)
    assert score.summary_output_tokens == count_tokens([assistant("Anna, 1042")])
    assert score.summary_input_tokens > 500
    summaries = score.summary_input_tokens + score.summary_output_tokens
    assert score.billed_under(PREFIX) == score.usage_under(PREFIX).plain + summaries


def test_a_crash_is_counted_keeps_nothing_and_claims_no_saving():
    (score,) = run([FAN_OUT, ORDER], "naive-trim:messages=6", watch=["order 1042"])
    assert (score.failed, score.failure_at, score.calls) == (1, 0, 1 + 6)
    assert (score.needed, score.kept, score.watched, score.watched_kept) == (2, 0, 1, 0)
    assert (score.saving, score.ratio_under(PREFIX)) == (None, None)
    assert "IndexError" in str(score.failure)


def test_a_broken_history_is_invalid():
    call, _ = calls(("find", {}, ""))
    (score,) = run([conversation(user("Go."), call, assistant())], "none")
    assert (score.calls, score.invalid, score.broken, score.failed) == (2, 1, 0, 0)


def test_mending_one_call_does_not_excuse_breaking_another(tmp_path):
    (tmp_path / "own.py").write_text("""
from langchain.agents.middleware import wrap_model_call
@wrap_model_call
def last(request, handler):
    return handler(request.override(messages=request.messages[-1:]))
""")
    unanswered, _ = calls(("find", {}, ""))
    chat = conversation(*lookup("f", {}, "x"), user("Go."), unanswered, user("Well?"), assistant())
    (score,) = run([chat], f"{tmp_path}/own.py:last")
    assert (score.invalid, score.baseline.invalid, score.is_sound) == (1, 1, False)


def test_a_policy_that_changes_no_prompt_is_idle():
    spaced = replace(ORDER.messages[-3].tool_calls[0], arguments='{ "id": 1042 }')
    *start, call, result, reply = ORDER.messages
    chat = conversation(*start, replace(call, tool_calls=(spaced,)), result, reply)
    scores = run([chat], "none", "summarize", "clear-tools", "clear-tools:keep=0", "trim")
    assert [score.is_idle for score in scores] == [False, True, True, False, False]


def test_own_state_lasts_for_a_conversation_and_memory_in_the_prompt_counts(tmp_path):
    (tmp_path / "own.py").write_text("""
from langchain.agents.middleware import AgentState, before_model, dynamic_prompt
class State(AgentState):
    first: str
@before_model(state_schema=State)
def remember(state, runtime):
    return {"first": state.get("first") or state["messages"][0].text}
@dynamic_prompt
def remind(request):
    return request.system_prompt + request.state["first"]
both = [remember, remind]
""")
    chats = [conversation(system("Be kind. "), *c.messages) for c in (FAN_OUT, ORDER)]
    trim, own = run(
        chats, "trim:messages=1", f"{tmp_path}/own.py:both+trim:messages=1", watch=["Anna"]
    )
    assert (trim.watched_kept, own.watched_kept, own.kept, own.failed) == (0, 1, 2, 0)
    assert own.history_tokens > trim.history_tokens


@pytest.mark.parametrize("method", {replaying.START_METHOD: 0, "spawn": 0})
def test_processes_change_nothing(monkeypatch, method):
    monkeypatch.setattr(replaying, "START_METHOD", method)

    def both(processes):
        seen = []
        scores = run(
            [ORDER, FAN_OUT, ORDER],
            "pin",
            "naive-trim",
            summarizer=partial(build_model, ModelChoice(), local=True),
            processes=processes,
            on_prompt=lambda *at: seen.append((*at[:3], [m.text for m in at[3]])),
        )
        return [replace(score, failure=str(score.failure)) for score in scores], seen

    assert both(2) == both(1)


def test_progress_counts_replays():
    progress = []
    run([ORDER, ORDER], "none", "trim", progress=lambda *at: progress.append(at))
    assert progress == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_every_loss_is_listed_with_watched_facts_first():
    codes = [f"code{n}" for n in range(20_000)]
    chat = conversation(
        user(" ".join(["Anna", *codes])), assistant(), *lookup("f", {"all": codes}, "")
    )
    (score,) = run([chat], "trim:messages=1", watch=["unsaid", "Anna"])
    assert (score.needed, score.kept, score.unstated) == (len(codes), 0, ("unsaid",))
    assert score.losses == [
        LostValue(0, 2, "Anna", True),
        *(LostValue(0, 1, code) for code in codes),
    ]


def test_the_shop_tells_the_policies_apart():
    none, trim, summarize, clear, pin = scores = shop_scores()
    assert not any(score.failed or score.invalid for score in scores)
    assert none.watched == len(SHOP_WATCH)
    assert trim.kept < summarize.kept < pin.kept == pin.needed
    assert clear.saving > 0
    assert clear.ratio_under(PREFIX) > 1
    assert recommend(scores, replace(DEFAULT_PRICES, rule="off")).best is pin


def scored(kept, tokens, **more):
    figures = {"calls": 1, "changed": 1, "needed": 100, "kept": kept}
    figures["usage"] = {DEFAULT_PRICES.cache: Usage(tokens)}
    return Score(parse_policy("trim"), **figures | more)


@pytest.mark.parametrize(
    ("chat", "specs", "watch", "reason"),
    [
        ([user("I am Anna.")], ["trim"], ["Anna"], "no_calls"),
        (small_talk(5), ["none", "trim"], [], "nothing_to_keep"),
        (small_talk(5), ["none", "trim"], ["Anna"], "nothing_to_keep"),
        (ORDER.messages, ["none", "summarize"], [], "nothing_fired"),
        (ORDER.messages, ["none"], [], "nothing_fired"),
        (ORDER.messages, ["trim"], [], "nothing_kept"),
        (ORDER.messages, ["trim", "summarize"], [], "only_idle_keeps"),
        (FAN_OUT.messages, ["none", "naive-trim"], [], "all_unsound"),
    ],
)
def test_there_is_no_best_without_evidence(chat, specs, watch, reason):
    found = recommend(run([conversation(*chat)], *specs, watch=watch))
    assert (found.best, found.reason) == (None, reason)


def test_the_best_is_the_cheapest_that_keeps_enough():
    dear, good, forgetful = scored(100, 900), scored(99, 500), scored(60, 200)
    unsound = [scored(100, 1, failed=1), scored(100, 1, invalid=1, broken=1)]
    careless, idle = scored(100, 400, watched=1), scored(100, 300, changed=0, uncut_values=100)
    choice = recommend([dear, good, forgetful, careless, idle, *unsound])
    assert (choice.best, choice.reason) == (good, "cheapest_that_keeps")
    choice = recommend([scored(50, 100), forgetful])
    assert (choice.best, choice.reason) == (forgetful, "keeps_most")
    assert recommend(unsound).best is None
    assert frontier([dear, scored(55, 300), good, forgetful, *unsound]) == [forgetful, good, dear]


def test_the_best_fits_the_budget_and_keeps_nine_probes_in_ten():
    whole = scored(100, 100, probes=10, probes_kept=10, largest_prompt=5000)
    recalled = scored(100, 300, probes=10, probes_kept=9, largest_prompt=2000)
    trimmed = scored(100, 50, probes=10, probes_kept=8, largest_prompt=500)
    scores = [whole, recalled, trimmed]
    assert [recommend(scores, budget=n).best for n in (None, 2000, 1999)] == scores
    assert recommend(scores, budget=499).reason == "none_fits"
    assert frontier(scores, budget=2000) == [trimmed, recalled]


@pytest.mark.parametrize(
    ("spec", "form", "values"),
    [
        ("trim+pin", "trim:messages={}+pin", [2, 3, 6, 12, 24]),
        ("summarize", "summarize:tokens={}", [1000, 2000, 4000, 8000, 16000]),
        ("clear-tools:keep=0", "clear-tools:keep={}", [0, 1, 2, 4]),
        ("pin:budget=400", "pin:budget={}", [100, 200, 400, 800, 1600]),
        ("pii+recall:tokens=8", "pii+recall:tokens={}", [2, 4, 8, 16, 32]),
        ("none", "none", [0]),
    ],
)
def test_a_sweep_varies_one_threshold(spec, form, values):
    assert sweep(parse_policy(spec)) == [parse_policy(form.format(value)) for value in values]
