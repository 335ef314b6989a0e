import sys

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver

from tests.compare.shop import shop_conversations
from tests.policies.chats import assistant, lookup, prompts, small_talk, texts, user
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.policies.build import PolicyCode, build_middleware
from threadglass.agent.policies.code import STARTER
from threadglass.agent.policies.spec import kinds, parse_policy
from threadglass.agent.problems import Problem

OWN = """
from threadglass.agent import TrimMiddleware
one = TrimMiddleware(messages=9)
several = [TrimMiddleware, TrimMiddleware(messages=4)]
number = 3
"""


def build(spec, model=None):
    return build_middleware(parse_policy(spec, allow_files=True), model or OfflineChatModel())


@pytest.fixture
def own(tmp_path):
    path = tmp_path / 'it\'s "mine".py'
    path.write_text(OWN)
    return path


def test_repeats_get_the_names_that_the_spec_promises():
    spec = "trim+pin+trim:tokens=9+trim"
    assert [item.name for item in build(spec)] == list(parse_policy(spec).named_rules())
    assert len({item.name for item in build(spec)}) == 4


@pytest.mark.parametrize(
    "spec",
    [
        "none",
        *(str(rule()) for kind, rule in kinds().items() if kind != "code"),
        "trim:tokens=300+trim+naive-trim:messages=30",
        "summarize:tokens=500,messages=9,keep=3,input=300",
        "clear-tools:keep=1+pin:budget=300+summarize:messages=7,keep=2",
        "pii+pii:strategy=mask+call-limit:calls=50+approve",
        "trim+{own}:one+{own}:several+{own}:TrimMiddleware",
    ],
)
def test_the_source_builds_the_same_middleware(spec, own):
    spec = spec.format(own=own)
    source = PolicyCode(parse_policy(spec, allow_files=True))
    scope = {"model": OfflineChatModel()}
    exec("\n".join(source.imports), scope)
    written = [eval(expression, scope) for expression in source.expressions]
    assert [item.name for item in written] == [item.name for item in build(spec)]
    chat = shop_conversations()[0].messages
    assert list(map(texts, prompts(chat, written))) == list(map(texts, prompts(chat, spec)))


def test_the_source_of_code_is_its_own_text():
    policy, model = parse_policy("pii+code", code=STARTER), OfflineChatModel()
    source, scope = PolicyCode(policy), {}
    exec("\n".join([*source.imports, source.definitions]), scope)
    names = [eval(expression, scope).name for expression in source.expressions]
    assert names == [item.name for item in build_middleware(policy, model)]
    assert names[1:] == ["keep_last_five"]


def test_a_file_that_holds_no_middleware_says_why(own):
    for spec, cause in [
        (f"{own}:number", "has no middleware"),
        (f"{own}:absent", "has no middleware"),
        ("nowhere.py:x", "There is no file"),
    ]:
        with pytest.raises(Problem, match=cause):
            build(spec)
    own.write_text("1 / 0")
    with pytest.raises(Problem) as raised:
        build(f"{own}:x")
    assert "ZeroDivisionError" in str(raised.value)


def test_clear_tools_edits_the_request_after_the_hooks_whatever_the_order():
    chat = [m for n in range(4) for m in lookup("find", {}, f"result {n}")]
    sent = prompts(chat, "clear-tools:keep=1+trim:messages=11")[-1]
    assert [m.text for m in sent if m.role == "tool"] == ["[cleared]", "[cleared]", "result 3"]


def test_an_empty_summary_fails_and_leaves_the_history():
    middleware = build("summarize:messages=3,keep=1", FakeListChatModel(responses=[" "]))
    graph = create_agent(OfflineChatModel(), middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    graph.invoke({"messages": "My name is Anna."}, config)
    with pytest.raises(Problem, match="returned nothing"):
        graph.invoke({"messages": "Hello."}, config)
    stored = graph.get_state(config).values["messages"]
    assert (len(stored), stored[0].text) == (3, "My name is Anna.")


@pytest.mark.parametrize(
    ("spec", "middle"),
    [
        ("summarize", [user("lorem " * 6000), assistant(), *small_talk(12, words=3)]),
        ("summarize:tokens=8000", small_talk(60, words=200)),
    ],
)
def test_a_name_survives_summarize_unless_its_input_is_limited(spec, middle):
    chat = [user("My name is Anna."), assistant(), *middle, user("Who am I?"), assistant()]
    limited = spec + ("," if ":" in spec else ":") + "input=4000"
    assert "Anna" in str(texts(prompts(chat, spec)[-1]))
    assert "Anna" not in str(texts(prompts(chat, limited)[-1]))


def test_a_file_imports_the_modules_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "window_size.py").write_text("SIZE = 3")
    (tmp_path / "mine.py").write_text(
        "from window_size import SIZE\n"
        "from threadglass.agent import TrimMiddleware\n"
        "window = TrimMiddleware(messages=SIZE)"
    )
    assert [item.messages for item in build(f"{tmp_path}/mine.py:window")] == [3]
