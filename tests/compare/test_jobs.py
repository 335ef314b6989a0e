"""A page's comparison, in real worker processes."""

import gc
import json
import pickle
import tempfile
import time
from dataclasses import replace
from functools import partial

import psutil
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.compare.shop import SHOP_FILE, shop_conversations
from tests.policies.chats import assistant, calls, conversation, lookup, small_talk, user
from tests.workspace.database.backends import provider  # noqa: F401
from tests.workspace.turns.chat import KEY, PATIENCE, holding, served_by
from threadglass.agent import worker
from threadglass.agent.compare import jobs, sources
from threadglass.agent.compare.compare import compare
from threadglass.agent.compare.jobs import Setup, start_comparison
from threadglass.agent.compare.sources import Dataset, FileList
from threadglass.agent.middleware.messages import to_openai
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.scratch import ScratchFolder

ZEBRA = conversation(user("The code word is zebra."), assistant(), *small_talk(4))
SUMMARIZE = "summarize:messages=4,keep=1"


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")


def start(source=None, *specs, code="", **setup):
    policies = [parse_policy(spec, allow_files=True, code=code) for spec in specs or ["trim"]]
    source = source or Dataset([ZEBRA], ["zebra"])
    folder = ScratchFolder()
    job = start_comparison(folder.path, source, Setup(policies, **setup), visitor="a" * 32)
    job.folder = folder
    return job


def finished(comparison):
    assert comparison.finished.wait(4 * PATIENCE)
    return comparison


def upload(path, *messages):
    if messages:
        path.write_text(json.dumps(list(map(to_openai, messages))))
    return partial(sources.read_upload, path=path)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def workers():
    commands = []
    for child in psutil.Process().children():
        try:
            commands.append(" ".join(child.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return [command for command in commands if "agent.worker" in command]


def on_the_hosts_key(provider, monkeypatch):
    monkeypatch.setenv("THREADGLASS_SHARED_MODEL", "openai:gpt-6-luna")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    return ModelChoice("openai:gpt-6-luna")


def test_an_upload_gets_the_scores_of_a_direct_comparison():
    done = finished(start(upload(SHOP_FILE), "trim", "pin"))
    policies, chats = done.result.setup.policies, shop_conversations()
    direct = compare(chats, policies, summarizer=OfflineChatModel())
    for score, expected in zip(done.result.scores, direct, strict=True):
        lists = {name: list(getattr(score, name)) for name in ("losses", "longest", "bars")}
        assert replace(score, baseline=None, **lists) == replace(expected, baseline=None)
    assert tuple(done.result.dataset.conversations) == chats
    assert (done.progress, done.poll(), done.problem) == (1, True, None)


def test_a_databases_threads_are_read_as_the_search_narrows_them(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "agent.db")) as saver:
        graph = create_agent(OfflineChatModel(), checkpointer=saver)
        for thread in ("anna-1", "boris-1", "Anna-2"):
            graph.invoke({"messages": [("user", "Hi.")]}, {"configurable": {"thread_id": thread}})
    whole = finished(start(upload(tmp_path / "agent.db")))
    assert list(whole.result.dataset.names) == ["Anna-2", "boris-1", "anna-1"]
    search = partial(sources.read_database, location=str(tmp_path / "agent.db"), search="ANNA")
    narrowed = finished(start(search))
    assert list(narrowed.result.dataset.names) == ["Anna-2", "anna-1"]


def test_a_second_one_waits_and_cancel_ends_the_first_ones_process(provider, monkeypatch):
    model = on_the_hosts_key(provider, monkeypatch)
    with holding(provider) as asked:
        slow = start(None, SUMMARIZE, model=model)
        assert asked.wait(4 * PATIENCE)
        second = start()
        assert second.is_waiting
        assert (len(workers()), slow.poll(), slow.is_waiting) == (1, False, False)
        slow.cancel()
        assert slow.poll()
        assert finished(second).result
        wait_until(lambda: not workers())
    assert (slow.ended_by, slow.result, slow.problem) == ("cancel", None, None)


def test_one_that_nobody_polls_is_ended(monkeypatch):
    monkeypatch.setattr(worker, "ABANDONED_SECONDS", 0)
    left = finished(start(upload(SHOP_FILE)))
    assert (left.ended_by, left.result) == ("absence", None)


def test_the_hosts_key_is_charged_across_comparisons(provider, monkeypatch):
    model = on_the_hosts_key(provider, monkeypatch)
    (first,) = finished(start(None, SUMMARIZE, model=model)).result.scores
    paid = len(provider.requests)
    assert (first.failed, first.summary_calls) == (0, paid)
    monkeypatch.setenv("THREADGLASS_MAX_VISITOR_KEY_TOKENS", str(first.summary_input_tokens))
    (second,) = finished(start(None, SUMMARIZE, model=model)).result.scores
    assert "of the host's key" in str(second.failure)
    assert len(provider.requests) == paid > 0


def test_a_loss_shows_the_summaries_that_were_paid_for_and_no_key_is_kept(
    provider, local, tmp_path
):
    provider.answer = lambda _: f"Summary number {len(provider.requests)}."
    done = finished(start(None, SUMMARIZE, watch=["zebra"], model=served_by(provider)))
    results, paid = done.result, len(provider.requests)
    loss = results.scores[0].losses[0]
    (in_worker,) = jobs.open_in_worker(tmp_path, partial(jobs.open_loss, results, 0, loss)).wait()
    for found in (in_worker, jobs.open_loss(results, 0, loss)):
        step = found.steps[found.cause]
        (call,) = step.calls
        assert (call.purpose, call.model) == ("summary", results.setup.model.name)
        assert call.reply.text in step.after[0].text
    last_call = jobs.open_call(results, 0, len(results.scores[0].bars) - 1).call
    assert any("Summary number" in message.text for message in last_call.sent)
    assert len(provider.requests) == paid
    assert KEY.encode() not in pickle.dumps(results)


def test_the_server_receives_no_conversation_and_no_list_of_losses(tmp_path):
    codes = [f"code{n}" for n in range(20_000)]
    chat = [user(" ".join(codes)), assistant(), *lookup("f", {"all": codes}, "")]
    done = finished(start(upload(tmp_path / "codes.json", *chat), "trim:messages=1"))
    (score,) = done.result.scores
    assert len(pickle.dumps(done.result)) < 10_000
    assert [loss.value for loss in score.losses] == codes
    assert score.losses[12_345].value == "code12345"
    assert not jobs.can_open_in_server(done.result, 0, conversation=0)


def test_what_takes_too_much_memory_fails_alone(tmp_path):
    values = [f"v{n}" for n in range(400_000)]
    chat = [user(" ".join(values)), *calls(("f", {"all": values}, ""))]
    refused = finished(start(Dataset([conversation(*chat)], ["big"])))
    assert f"{jobs.WORKER.memory_mb} MB of memory" in str(refused.problem)
    assert finished(start()).result


def test_sandboxed_hooks_run_under_the_limit_and_a_fault_keeps_its_line():
    code = "from langchain.agents.middleware import before_model\n@before_model\ndef f(state, _):\n"
    done = finished(start(None, "code", code=code + "    print('hi')\n    return state['no']"))
    failure = done.result.scores[0].failure
    assert (failure.line, failure.printed) == (5, "hi\n")
    assert finished(start(None, "code", code="def (")).problem.line == 1


def test_a_files_loss_opens_whatever_its_state_holds(local, tmp_path):
    (tmp_path / "own.py").write_text("""
from dataclasses import dataclass
from langchain.agents.middleware import AgentState, before_model
@dataclass
class Mark:
    at: int
class State(AgentState):
    mark: Mark
@before_model(state_schema=State)
def mark(state, runtime):
    return {"mark": Mark(len(state["messages"]))}
""")
    done = finished(start(None, f"{tmp_path}/own.py:mark+trim", watch=["zebra"]))
    loss = done.result.scores[0].losses[0]
    assert not jobs.can_open_in_server(done.result, 0, conversation=0)
    (found,) = jobs.open_in_worker(tmp_path, partial(jobs.open_loss, done.result, 0, loss)).wait()
    assert found.steps[found.cause].fields_after == {"mark": "Mark(at=7)"}


def test_a_fault_is_explained(local, tmp_path):
    assert str(finished(start(None, "missing.py:trim")).problem) == "There is no file missing.py."
    (tmp_path / "empty.txt").write_text(" ")
    assert "is empty" in str(finished(start(upload(tmp_path / "empty.txt"))).problem)


def test_the_files_go_with_the_comparison(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    done = finished(start(upload(SHOP_FILE)))
    losses = done.result.scores[0].losses
    assert any(scratch.glob("*/"))
    del done
    wait_until(lambda: gc.collect() >= 0 and not any(scratch.glob("*/")))
    with pytest.raises(Problem, match="no longer on this server"):
        losses[0]


@pytest.mark.parametrize("length", [0, 3, 7])
def test_a_file_list_gives_back_what_it_was_given(tmp_path, length):
    stored = FileList(tmp_path / "list", iter(range(length)), batch=3)
    assert list(stored) == [stored[at] for at in range(len(stored))] == list(range(length))
    with pytest.raises(IndexError):
        stored[length]
