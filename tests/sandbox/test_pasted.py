"""Whole scripts: each must act as it does in real Python, both when pasted and when exported."""

import re
import textwrap
import typing
import warnings
from unittest.mock import MagicMock

import pytest
from langchain.agents import create_agent, middleware
from langchain_core import messages
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import create_react_agent

from tests.sandbox.scripts import SCRIPTS, TRIM
from threadglass.agent import DEMO_TOOLS, OfflineChatModel, with_sync_hooks
from threadglass.agent.policies.build import PolicyCode, build_middleware
from threadglass.agent.policies.code import STARTER
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.sandbox.faults import CodeProblem
from threadglass.agent.sandbox.hooks import sandboxed_hooks
from threadglass.agent.sandbox.script import what_runs

LINES = ["My name is Anna.", "Where is order 1042?", "Thanks 🙂", "Где заказ 2087?", "Who am I?"]


class Requests(BaseCallbackHandler):
    def __init__(self):
        self.sent = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.sent.append([(m.type, m.text) for m in messages[0]])


def history(build):
    """Every request, and the stored list after each turn. `build` makes each turn's agent."""
    saver, requests, stored = InMemorySaver(), Requests(), []
    config = {"configurable": {"thread_id": "t"}, "callbacks": [requests]}
    for line in LINES:
        state = build(saver).invoke({"messages": [line]}, config)
        stored.append([(m.type, m.text) for m in state["messages"]])
    return requests.sent, stored


def agent_of(chain, saver, **options):
    chain = [with_sync_hooks(item) for item in chain]
    options |= {"system_prompt": "Be brief.", "middleware": chain, "checkpointer": saver}
    return create_agent(OfflineChatModel(), DEMO_TOOLS, **options)


def run_for_real(script):
    """Run the whole script after an earlier block, and return its names and its last agent's."""
    agents = []

    def offline(*_, **__):
        return OfflineChatModel()

    def summarizing(model, **options):
        return middleware.SummarizationMiddleware(offline(), **options)

    def note_agent(*_, **options):
        agents.append(options)
        return MagicMock()

    names = {
        n: getattr(module, n) for module in (typing, messages, middleware) for n in module.__all__
    }
    names |= dict.fromkeys(["init_chat_model", "ChatOpenAI", "InMemorySaver"], offline)
    names |= {"create_agent": note_agent, "SummarizationMiddleware": summarizing, "re": re}
    names |= {"model": offline(), "tools": [], "REMOVE_ALL_MESSAGES": REMOVE_ALL_MESSAGES}
    names["__name__"] = "__main__"
    with warnings.catch_warnings(action="ignore"):
        exec(script, names)
    return names, agents[-1] if agents else {}


def pasted_history(script):
    """The chain is built anew for each turn, as it is under a real model."""
    policy = parse_policy("code", code=script)
    return history(lambda saver: agent_of(build_middleware(policy, OfflineChatModel()), saver))


def exported_history(script):
    code = PolicyCode(parse_policy("code", code=script))
    assert not re.search(r"create_\w*agent|api_key|gpt-5", code.definitions)
    names = {"model": OfflineChatModel(), "__name__": "__main__"}
    exec("\n".join([code.definitions, *code.imports]), names)
    chain = [eval(expression, names) for expression in code.expressions]
    options = {"system_prompt": "Be brief.", "middleware": chain}
    return history(
        lambda saver: create_agent(names["model"], DEMO_TOOLS, checkpointer=saver, **options)
    )


@pytest.fixture(scope="module")
def untouched():
    return history(lambda saver: agent_of([], saver))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_acts_as_in_real_python(name, untouched):
    script = SCRIPTS[name] if "__future__" in SCRIPTS[name] else ""
    script = script.replace("logger =", f"{TRIM}logger =") or TRIM + SCRIPTS[name]
    _, options = run_for_real(script)
    schema = options.get("state_schema")
    real = history(lambda saver: agent_of(options["middleware"], saver, state_schema=schema))
    assert real != untouched
    assert pasted_history(script) == real
    assert exported_history(script) == real


KEEPER = """
class Keeper(AgentMiddleware):
    def __init__(self, count=1):
        self.count = count
    def before_model(self, state, runtime):
        return last_turns(state["messages"], self.count)
"""


@pytest.mark.parametrize(
    ("script", "chain"),
    [
        (KEEPER, "[Keeper()]"),
        (KEEPER + "keeper = Keeper(2)", "[keeper]"),
        (
            KEEPER + "class Longer(Keeper):\n    def __init__(self): super().__init__(3)",
            "[Longer()]",
        ),
        (KEEPER + "unused = Keeper()\nchain = [Keeper(2)]", "chain"),
        (KEEPER + "def make(count=2): return Keeper(count)", "[make()]"),
        ("PIIMiddleware('name', detector='Anna')", "[PIIMiddleware('name', detector='Anna')]"),
        ("f = before_model(lambda state, _: last_turns(state['messages'], 1))", "[f]"),
        (
            "def f(state): return last_turns(state['messages'], 1)",
            "[before_model(lambda s, _: f(s))]",
        ),
    ],
)
def test_without_an_agent_the_chain_is_what_the_text_defines(script, chain, untouched):
    built = run_for_real(f"{TRIM}{script}\nbuilt = {chain}")[0]["built"]
    real = history(lambda saver: agent_of(built, saver))
    assert pasted_history(TRIM + script) == exported_history(TRIM + script) == real != untouched


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "agent", ["", "create_react_agent(model, [], pre_model_hook=pre_model_hook)"]
)
@pytest.mark.parametrize(
    "result", ["last_turns(state['messages'], 1)", "{'llm_input_messages': state['messages'][:1]}"]
)
def test_a_pre_model_hook_acts_as_in_the_older_agent(result, agent):
    script = f"{TRIM}def pre_model_hook(state): return {result}\n"
    options = {"pre_model_hook": run_for_real(script)[0]["pre_model_hook"], "prompt": "Be brief."}
    real = history(
        lambda s: create_react_agent(OfflineChatModel(), DEMO_TOOLS, checkpointer=s, **options)
    )
    assert pasted_history(script + agent) == exported_history(script + agent) == real


def test_a_cell_runs_as_it_is_copied(untouched):
    script = TRIM + KEEPER
    cell = "%pip install langchain\n" + script.replace(
        "self.count = count", "self.count = count; logger.info('{}', 1)"
    )
    expected = pasted_history(script)
    assert pasted_history(cell) == exported_history(textwrap.indent(script, "  ")) == expected
    assert pasted_history("def main(): create_agent(model, middleware=[])") == untouched


def listing(item):
    return f"create_agent(model, middleware=[\n    {item},  # here\n])"


def counting(start, change):
    return f"""
class Counter(AgentMiddleware):
    total = 0
    def __init__(self):
        {start}
    def before_model(self, state, runtime):
        {change}
"""


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (counting("self.n = 0", "self.n += 1  # here"), "changes to n"),
        (counting("pass", "self.last = 1  # here"), "changes to last"),
        (counting("pass", "Counter.total += 1  # here"), "changes to total"),
        (counting("self.seen = {'a': []}  # here", "self.seen['a'].append(1)"), "changes to seen"),
        (counting("self.ids = itertools.count()  # here", "next(self.ids)"), "changes to ids"),
        (counting("pass", "setattr(self, 'a' + 'b', 1)  # here"), "changes to ab"),
        (
            "@before_model\ndef f(state, runtime, seen=[]): seen.append(1)  # here",
            "changes to seen",
        ),
        (
            "def make():\n n = 0\n @before_model\n def f(s, r):\n  nonlocal n\n  n += 1  # here\n return f",
            "changes to n",
        ),
        (
            counting("pass", "pass")
            .replace("(self):", "(self, n):")
            .replace("ware):", "ware):  # here"),
            r"\[Counter\(n=...\)\]",
        ),
        ("class A(AgentMiddleware):  # here\n def before(self): pass", "Name its method"),
        ("class A(SummarizationMiddleware): pass  # here", r"Write class A\(AgentMiddleware\)"),
        ("class A(AgentMiddleware):\n def __len__(self): return 0  # here", "__len__"),
        (
            "import yaml\nN = [1]\nN.append(yaml.safe_load('2'))  # here\n@before_model\ndef f(s, r): N",
            "yaml",
        ),
        ("def f(state, runtime): pass\n" + listing("f"), "not middleware"),
        ("def pre_model_hook(state, config): pass  # here", "@before_model def"),
        (
            "class S(AgentState): configurable: int\n@before_model(state_schema=S)\ndef f(s, r): 1  # here",
            "reserved",
        ),
        (listing("from_another_file"), "Give it a value"),
        (
            "from langchain.agents.middleware import ShellToolMiddleware\n"
            + listing("ShellToolMiddleware()"),
            "Remove it",
        ),
        (listing("ModelRetryMiddleware()"), "Remove it"),
        (
            listing("SummarizationMiddleware(model, summary_prompt='{messages.__class__}')"),
            "summary_prompt",
        ),
        (
            listing("SummarizationMiddleware(model, summary_prompt='{messages:>999999999}')"),
            "summary_prompt",
        ),
        (listing("SummarizationMiddleware(model, trigger=('words', 5))"), "trigger"),
        (listing("ContextEditingMiddleware(token_count_method='model')"), "'approximate'"),
        (listing("PIIMiddleware('phone')"), "Unknown PII type"),
        (listing("PIIMiddleware('email', colour=1)"), "colour"),
        (
            listing("PIIMiddleware('a', detector=lambda text: [{'start': 2, 'end': 1}])"),
            "start and end",
        ),
        (
            listing("PIIMiddleware('a', detector=lambda text: sum(1 for _ in itertools.count()))"),
            "500 ms",
        ),
        (
            "p = PIIMiddleware('email')\np.strategy = 'mask'\n"
            + listing("p").replace("  # here", "").replace("[\n", "[  # here\n"),
            r"PIIMiddleware\(strategy=",
        ),
    ],
    ids=lambda value: value[-40:],
)
def test_what_cannot_run_gets_its_line_and_the_way_on(script, said):
    with pytest.raises(CodeProblem, match=said) as raised:
        pasted_history(script)
    assert raised.value.line == script[: script.index("# here")].count("\n") + 1


def test_a_dataclass_gives_the_context_its_defaults():
    script = """
@dataclass
class Context:
    user_id: str
    tone: str = "dry"
@before_agent
def greet(state, runtime):
    return {"messages": [f"{runtime.context.user_id} {runtime.context.tone}"]}
create_agent(model, middleware=[greet], context_schema=Context)
"""
    agent = agent_of(sandboxed_hooks(script), None)
    state = agent.invoke({"messages": ["Hi"]}, context={"user_id": "anna"})
    assert state["messages"][1].text == "anna dry"


def test_a_line_says_what_runs():
    assert "line 2 is the chain" in str(what_runs("\n" + listing("PIIMiddleware('email')")))
    assert "f has no decorator" in str(what_runs("def f(state): pass"))
    assert [what_runs(text) for text in (STARTER, KEEPER, "create_agent(")] == [None] * 3


def test_the_calls_of_a_detector_share_a_limit_for_each_step(monkeypatch):
    monkeypatch.setattr("threadglass.agent.sandbox.hooks._MAX_CALL_BACK_SECONDS", 0)
    agent = agent_of(sandboxed_hooks(listing("PIIMiddleware('a', detector='x')")), None)
    for _ in range(2):
        agent.invoke({"messages": ["One"]})
    with pytest.raises(CodeProblem, match=r"Line 2.*was stopped"):
        agent.invoke({"messages": ["One", "Two"]})
