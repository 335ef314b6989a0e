"""Replays under a visitor's own hooks."""

import itertools
import json
from types import SimpleNamespace

import pytest

from tests.compare.shop import shop_conversations
from tests.compare.test_export import python
from tests.policies.chats import assistant, calls, conversation, user
from threadglass.agent.compare import compare as replaying
from threadglass.agent.compare.compare import compare
from threadglass.agent.compare.export import export_policy
from threadglass.agent.middleware.messages import to_openai
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.spec import parse_policy

IMPORTS = """\
from langchain.agents.middleware import after_model, before_model, wrap_model_call
from langchain.messages import AIMessage, RemoveMessage
"""
CHAT = conversation(user("Find A-1."), *calls(("find", {"id": "A-1"}, "found")), assistant("Done."))
# Its names are those that a test file might well use too.
THREE_HOOKS = f'''\
from __future__ import annotations
{IMPORTS}
cache = """two
    lines, $watch"""


def result(messages):
    return messages[-3:]


@before_model
def losses(state, runtime):
    print(cache)
    return {{"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-5]]}}


@wrap_model_call
def shorten(request, handler):
    return handler(request.override(messages=result(request.messages)))


@after_model
def test_hook(state, runtime):
    last = state["messages"][-1]
    return {{"messages": [AIMessage(cache, id=last.id, tool_calls=last.tool_calls)]}}
'''


def hook(decorator, *lines):
    arguments = "request, handler" if decorator == "wrap_model_call" else "state, runtime"
    return "\n    ".join([f"{IMPORTS}@{decorator}\ndef mine({arguments}):", *lines])


def score(code, chats=(CHAT,), spec="code", **options):
    policies = [parse_policy(spec, code=code), parse_policy("trim")]
    own, trim = compare(chats, policies, summarizer=OfflineChatModel(), **options)
    assert not trim.failed
    return own


def test_exported_hooks_send_what_the_sandbox_sent_and_pass_their_tests(tmp_path):
    chats, sent = shop_conversations()[:2], []

    def keep(slot, position, call, prompt):
        if slot == 0:
            sent.append(list(map(to_openai, prompt)))

    scored = score(THREE_HOOKS, chats, "clear-tools+code", on_prompt=keep)
    assert (scored.failure, scored.changed, max(map(len, sent))) == (None, 2, 4)
    exported = export_policy(scored, chats, (), ModelChoice())
    assert THREE_HOOKS.encode() in exported
    (tmp_path / "test_policy.py").write_bytes(exported)
    done = python(tmp_path, "test_policy.py")
    assert [json.loads(line)["messages"] for line in done.stdout.splitlines()] == sent, done.stderr
    tested = python(tmp_path, "-m", "pytest", "-k", "every_recorded_call or test_hook")
    assert "1 passed" in tested.stdout


@pytest.mark.parametrize(
    ("code", "calls_made", "cause"),
    [
        (hook("wrap_model_call", "handler(request)", "return handler(request)"), 1, "no answer"),
        (hook("wrap_model_call", "return AIMessage('Cached.')"), 0, "ended a turn"),
        (hook("before_model(can_jump_to=['end'])", "return {'jump_to': 'end'}"), 0, "ended a turn"),
        (hook("after_model(can_jump_to=['end'])", "return {'jump_to': 'end'}"), 1, "ended a turn"),
    ],
)
def test_a_hook_that_adds_or_skips_a_call_fails(code, calls_made, cause):
    scored = score(code)
    assert (scored.failed, scored.calls) == (1, calls_made)
    assert cause in str(scored.failure)


def test_an_endless_hook_uses_up_its_time_once():
    # It lets each conversation's first call through, so the calls show how many were replayed.
    endless = hook("before_model", "print('in')", "while len(state['messages']) > 1: pass")
    scored = score(endless, [CHAT] * 100, processes=2)
    assert (scored.calls, scored.failed, scored.failure_at) == (1, 100, 0)
    assert (scored.kept, scored.needed) == (1, 100)
    assert "never end" in str(scored.failure)
    assert (scored.failure.line in (4, 6), scored.failure.printed) == (True, "in\n")


def test_a_public_server_gives_up_on_hooks_that_are_slow_throughout(monkeypatch):
    def takes(seconds_a_call):
        clock = itertools.count(step=seconds_a_call)
        monkeypatch.setattr(replaying, "time", SimpleNamespace(monotonic=lambda: next(clock)))

    code, chats = hook("before_model", "return None"), [CHAT] * 10
    takes(2)
    assert not score(code, chats).failed
    assert "too slow" in str(score(code, chats, is_public=True).failure)
    monkeypatch.setattr(replaying, "SPARE_HOOK_SECONDS", 0)
    takes(0.09)
    assert not score(code, chats, is_public=True).failed
