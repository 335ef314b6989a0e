import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel

from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.sandbox.faults import CodeProblem
from threadglass.agent.sandbox.hooks import sandboxed_hooks
from threadglass.agent.sandbox.workers import MAX_PRINTED, WORKERS, call_function
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

HEAD = """\
from langchain.agents.middleware import (
    before_model, wrap_model_call)
from langchain.messages import AIMessage, HumanMessage, RemoveMessage
"""
UNSUPPORTED, CLOSED = "The sandbox does not support", "no files, network or environment"
DEF, BODY = 5, 6


def hook(body):
    return f"{HEAD}@before_model\ndef mine(state, runtime):\n    {body}\n"


def wrapper(body):
    return f"{HEAD}@wrap_model_call\ndef mine(request, handler):\n    {body}\n"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(connect_database(str(tmp_path / "a.db")))


def say(workspace, text, code=None):
    policy = parse_policy("code" if code else "none", code=code or "")
    return run_turn(workspace, Request("t", text, DemoAgent(policy)))


@pytest.mark.parametrize(
    ("code", "line", "said"),
    [
        (hook("state['messages'][9]"), BODY, "IndexError"),
        (hook("state.messages"), BODY, "AttributeError"),
        (hook("shorten('a')"), BODY, "NameError: shorten is not defined"),
        (hook("1 < 'a'"), BODY, "code: TypeError"),
        (hook("state['messages'][0].contents"), BODY, "code: AttributeError"),
        (hook("reversed(state['messages'])[0]"), BODY, "TypeError"),
        (hook("RemoveMessage()"), BODY, "TypeError"),
        (hook("state['messages'][0].model_dump_json()"), BODY, UNSUPPORTED),
        (hook("'a'.format_map({})"), BODY, UNSUPPORTED),
        (hook("import re; re.findall('a', 'a', re.ASCII)"), BODY, UNSUPPORTED),
        (hook("import re; re.find('a', 'a')"), BODY, "code: AttributeError: the module"),
        (hook("list(1 / n for n in\n        [0])"), BODY, "ZeroDivisionError"),
        (hook("import subprocess; subprocess.PIPE"), BODY, UNSUPPORTED),
        (hook("import socket; socket.AF_INET"), BODY, UNSUPPORTED),
        (hook("import time; time.sleep(9)"), BODY, UNSUPPORTED),
        (hook("open('README.md').read()"), BODY, CLOSED),
        (hook("import os; os.getenv('PATH')"), BODY, CLOSED),
        (hook("while True: pass"), DEF, "more than 500 ms"),
        (hook("[0] * 10**9"), BODY, "more than 32 MB"),
        (hook("f = lambda: f(); f()"), BODY, "RecursionError"),
        (hook("return state['messages']"), DEF, "A hook returns None, or"),
        (hook("return {'message': []}"), DEF, "A hook returns None, or"),
        (hook("return {'jump_to': 'end'}"), DEF, "can_jump_to"),
        (hook("return {'messages': [state['messages']]}"), DEF, "Unpack it"),
        (hook("return {'messages': [1]}"), DEF, "not a message: 1"),
        (hook("return {'messages': [{1, 2}]}"), DEF, "this is a set"),
        (hook("return {'messages': [{'$message': 99}]}"), DEF, "cannot use"),
        (hook("return {'messages': [AIMessage(5)]}"), DEF, "AIMessage.content"),
        (hook("return {'messages': [AIMessage('a', n=2**70)]}"), DEF, "cannot use"),
        (hook("return {'messages': [RemoveMessage(id='no')]}"), DEF, "doesn't exist"),
        (hook("return {'messages': ['a' * 30_000]}"), DEF, "adds more than"),
        (hook("return {'messages': ['a' * 3_000_000]}"), DEF, "too much data"),
        (hook("return {'messages': ['a'] * 100_000}"), DEF, "too many"),
        (hook("state['messages'][0].content *= 9_000"), DEF, "adds more than"),
        (
            hook("return {'messages': HumanMessage([{'type': 'image', 'url': 'file:///a'}])}"),
            DEF,
            "only text",
        ),
        (hook("seen.append(1)") + "seen = []", 7, "cannot keep changes to seen"),
        (hook("global n; n = 1"), BODY, "cannot keep changes to n"),
        (hook("import tiktoken; tiktoken.get_encoding('a')"), BODY, "Write count_tokens_approx"),
        (hook("from langchain.messages import Nothing; Nothing()"), BODY, "ImportError"),
        (hook("re.sub(' *', '-', 'a b')"), BODY, "at least one character"),
        (hook("re.findall('(?a)a', 'a')"), BODY, UNSUPPORTED),
        (hook("getattr(state['messages'][0], 'to_json', None)"), BODY, UNSUPPORTED),
        (hook("try: 'a'.format_map({})\n    except Exception: pass"), BODY, UNSUPPORTED),
        (hook("import yaml\n    try: yaml.dump(1)\n    except: pass"), BODY + 1, UNSUPPORTED),
        (hook("while True: model.invoke('Hi')"), BODY, "the model 2 times"),
        (hook("trim_messages([], max_tokens=1, token_counter=model)"), BODY, "Write token_counter"),
        (wrapper("handler(request)"), DEF, "A wrapper returns"),
        (wrapper("return handler(request.messages)"), BODY, "handler takes a request"),
        (wrapper("while True: handler(request)"), BODY, "the model 2 times"),
        (wrapper("return handler(request.override(model=1))"), BODY, "Remove the part"),
        (wrapper("getattr(request, 'tools', None)"), BODY, "cannot use .tools. Remove"),
        (wrapper("request.override(state={})"), BODY, "Write override(messages"),
        (hook("import structlog; structlog.get_logger()"), BODY, "Write logging."),
        (hook("from app.logs import get_logger; get_logger()"), BODY, "Write logging."),
        (hook("import catalog; catalog.load()"), BODY, "catalog. Remove it"),
        (hook("vars(state['messages'][0])"), BODY, "Write message.model_dump()"),
        (hook("model.with_structured_output(dict)"), BODY, "Write json.loads"),
        (hook("count_tokens_approximately(['a'], chars_per_token=0)"), BODY, "by zero"),
    ],
)
def test_a_failing_hook_names_its_line_and_keeps_the_history(workspace, code, line, said):
    say(workspace, "My name is Anna.")
    problem = Problem.from_data(say(workspace, "Who am I?", code).problem)
    assert said in str(problem)
    assert problem.values["line"] == str(line)
    retried = say(workspace, None)
    texts = [message.text for message in workspace.memory().steps("t", retried)[-1].after]
    assert (texts[0], len(texts), "Anna" in texts[-1]) == ("My name is Anna.", 4, True)


@pytest.mark.parametrize(
    ("code", "line", "said"),
    [
        (hook("if:"), BODY, "SyntaxError"),
        (hook("pass").replace("\n", "\r\n") + "  x", 7, "IndentationError"),
        (hook("yield 1"), BODY, UNSUPPORTED),
        (hook("del state.a"), BODY, "Write state.a = "),
        (
            hook("pass").replace("@before_model", "@before_model(can_jump_to=['model'])"),
            DEF,
            "jump",
        ),
        ("\nfrom langchain.agents import create_agent\ncreate_agent()", 3, "Give it middleware"),
        (hook("n") + "while True: n = 1", 1, "more than 500 ms"),
        (hook("BIG") + "BIG = 'a' * 10**6", 1, "too large"),
        ("(" * 5_000, 1, "SyntaxError"),
        ("1" + "+1" * 4_900, 1, "RecursionError"),
        ("a\0", 1, "null bytes"),
        ("def f(): pass", 1, "has no hook"),
        (hook("pass") * 2, 11, "its own name"),
        ("#" * 10_001, None, "the limit is 10000"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_code_that_cannot_load_is_refused(code, line, said):
    with pytest.raises(CodeProblem, match=said) as raised:
        sandboxed_hooks(code)
    assert raised.value.line == line


def test_output_is_kept_with_its_step_and_is_cut_when_long(workspace, capfd):
    turn = say(workspace, "Hi", hook("print(state['messages'][0].text, 'x' * 9_000)"))
    ((parent, name, text),) = workspace.memory().ledger.last_turn("t").printed
    (step,) = (s for s in workspace.memory().steps("t", turn) if s.parent == parent)
    assert (name, step.nodes) == ("mine", ("mine.before_model",))
    assert (text[:4], len(text)) == ("Hi x", MAX_PRINTED + 1)
    assert capfd.readouterr() == ("", "")


def test_a_failed_hook_s_output_is_kept_until_it_runs_again(workspace):
    assert say(workspace, "Hi", hook("print(1); 1 / 0")).printed[0][2] == "1\n"
    assert [entry[2] for entry in say(workspace, None, hook("print(2)")).printed] == ["2\n"]


def test_a_model_s_failure_is_its_own_and_its_words_do_not_reach_the_code():
    def replies():
        raise ConnectionError("sk-secret")
        yield

    def ask(body):
        model = GenericFakeChatModel(messages=replies())
        agent = create_agent(model, middleware=sandboxed_hooks(wrapper(body)))
        return agent.invoke({"messages": ["Hi"]})["messages"][-1].text

    with pytest.raises(ConnectionError):
        ask("return handler(request)")
    caught = ask("try: handler(request)\n    except Exception as e: return AIMessage(str(e))")
    assert caught == "The model call failed with ConnectionError."


def test_a_wrapper_holds_no_worker_while_its_model_thinks():
    together = threading.Barrier(WORKERS + 1, timeout=30)

    def replies():
        together.wait()
        yield "Done"

    def ask(_):
        hooks = sandboxed_hooks(wrapper("return handler(request)"))
        agent = create_agent(GenericFakeChatModel(messages=replies()), middleware=hooks)
        return agent.invoke({"messages": ["Hi"]})["messages"][-1].text

    with ThreadPoolExecutor(WORKERS + 1) as pool:
        assert set(pool.map(ask, range(WORKERS + 1))) == {"Done"}


def test_nested_wrappers_share_their_limit_of_model_calls():
    twice = wrapper("handler(request); return handler(request)")
    code = "".join(twice.replace("mine", name) for name in "abc")
    replies = iter("12345678")
    agent = create_agent(GenericFakeChatModel(messages=replies), middleware=sandboxed_hooks(code))
    with pytest.raises(CodeProblem, match="the model 2 times"):
        agent.invoke({"messages": ["Hi"]})
    assert next(replies) == "4"


def test_nothing_is_left_for_the_next_run():
    call_function("def f(x): _threadglass['_run_function'] = None", "f", 0)
    assert call_function("def f(x): return x", "f", 1).value == 1


def test_the_setting_turns_it_off(monkeypatch):
    sandboxed_hooks(hook("pass"))
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    for run in (
        lambda: sandboxed_hooks(hook("pass")),
        lambda: call_function("def f(x): 1", "f", 0),
    ):
        with pytest.raises(CodeProblem, match="turned off"):
            run()
