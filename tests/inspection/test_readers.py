"""An upload is read in worker processes, and a thread that is too large fails alone."""

import json
import subprocess
import sys
import threading
from functools import partial

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages

from harness.server import ROOT
from tests.checkpoints.graphs import chain, keep_three, say, write_file
from tests.checkpoints.test_state import state_with
from tests.cli.commands import rows, run
from threadglass.agent.analysis.audit.losses import audit_thread
from threadglass.agent.analysis.audit.ranking import LossList
from threadglass.agent.analysis.trace import Trace, trace_thread
from threadglass.agent.inspection import readers
from threadglass.agent.inspection.database import list_threads
from threadglass.agent.inspection.exports import state_after, thread_json
from threadglass.agent.inspection.readers import Scan, UploadReader
from threadglass.agent.inspection.thread import Branch, OverviewQuery, nearby_steps, read_overview
from threadglass.agent.problems import Problem

UNREAD = Trace(status="unknown")
needs_limit = pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a worker")


@pytest.fixture(autouse=True)
def public(monkeypatch):
    monkeypatch.delenv("THREADGLASS_LOCAL", raising=False)


@pytest.fixture
def jobs(monkeypatch):
    """Collect every job that the two workers are given."""
    started = []

    def start_and_collect(start, *arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    for worker in (readers.CLICKS, readers.SCANS):
        monkeypatch.setattr(worker, "start", partial(start_and_collect, worker.start))
    return started


def scanned(scan, path, jobs):
    heads = UploadReader(path).call(list_threads).heads
    scan.update_in_worker(path, "", heads)
    while scan.is_running:
        jobs[-1].finished.wait()
        scan.update_in_worker(path, "", heads)
    return scan.results(heads)


@needs_limit
@pytest.mark.parametrize(
    "value", [[{}] * 3_000_000, [AIMessage([{}] * 1_500_000)]], ids=["dicts", "in a message"]
)
def test_a_thread_past_the_limit_is_refused_and_the_others_are_read(tmp_path, jobs, value):
    path = str(write_file(tmp_path / "a.db", "Order 1042.", thread="older"))
    with SqliteSaver.from_conn_string(path) as saver:
        state = state_with("messages", add_messages, rows=object)
        say(chain(saver, state, fill=lambda _: {"rows": value}), "Order 1042.")
    write_file(path, "Order 1042.", thread="newer")

    with pytest.raises(Problem, match="more than the 95 MB"):
        UploadReader(path).call(read_overview, OverviewQuery(Branch("t")))
    traces = scanned(Scan(partial(trace_thread, fact="1042"), UNREAD), path, jobs)
    statuses = {thread: trace.status for thread, trace in traces.items()}
    assert statuses == {"newer": "present", "t": "unknown", "older": "present"}


@needs_limit
def test_a_large_field_that_changes_each_turn_is_read_within_the_limit(tmp_path):
    def work(state):
        turn = len(state["messages"])
        return {"rows": [{"title": f"Report {n}", "turn": turn} for n in range(5_000)]}

    with SqliteSaver.from_conn_string(path := str(tmp_path / "a.db")) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        say(chain(saver, state_with("messages", add_messages, rows=list), work=work), *"a" * 101)
    reader = UploadReader(path)
    overview = reader.call(read_overview, OverviewQuery(Branch("t"), fact="Report 7"))
    assert overview.trace.fields == ("rows",)
    first, steps = reader.call(nearby_steps, overview.branch, overview.landmarks, 101)
    step = steps[101 - first]
    assert json.loads(step.fields_after["rows"])[7] == {"title": "Report 7", "turn": 51}
    assert step.returned[0].value == step.fields_after["rows"]


def test_a_state_is_downloaded_within_the_limit(tmp_path):
    reader = UploadReader(str(write_file(tmp_path / "a.db", "Order 1042.")))
    head = reader.call(list_threads).heads["t"]
    assert b"Order 1042." in reader.call(state_after, Branch("t"), head)


def test_a_threads_json_arrives_whole_from_several_parts(tmp_path):
    lines = ["Привет 🙂 " * 100_000, "Two.", "Three."]
    reader = UploadReader(str(write_file(tmp_path / "a.db", *lines, middleware=[keep_three])))
    said = json.loads(thread_json(reader, Branch("t"), all_said=True))["messages"]
    now = json.loads(thread_json(reader, Branch("t"), all_said=False))["messages"]
    assert [message["content"] for message in said[::2]] == lines
    assert now == said[2:]


def wait_for_ever(history, thread=None):
    threading.Event().wait()


def test_a_thread_opens_during_a_scan_and_stopping_ends_the_scans_process(
    tmp_path, jobs, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # The worker imports this file.
    path = str(write_file(tmp_path / "a.db", "Hello."))
    scan = Scan(wait_for_ever, None)
    scan.update_in_worker(path, "", {"t": "head"})
    assert UploadReader(path).call(read_overview, OverviewQuery(Branch("t")))
    assert not jobs[0].finished.is_set()
    scan.stop()
    assert jobs[0].finished.wait(60)


def test_an_interrupted_wait_ends_the_process(tmp_path, jobs):
    def interrupt():
        if not jobs[0].is_waiting:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        UploadReader(str(write_file(tmp_path / "a.db", "Hello.")), interrupt).call(wait_for_ever)
    assert jobs[0].finished.wait(60)


def test_a_scan_raises_what_is_wrong_with_the_whole_database(tmp_path, jobs):
    scan = Scan(audit_thread, None)
    update = partial(scan.update_in_worker, str(tmp_path / "gone.db"), "", {"t": "head"})
    with pytest.raises(Problem, match="There is no file"):
        update()
        jobs[0].finished.wait()
        update()


def test_the_workers_jobs_import_no_langchain():
    modules = ", ".join(f"threadglass.agent.inspection.{name}" for name in ("database", "exports"))
    program = f"import sys, {modules}; assert 'langchain_core' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_page_and_the_command_rank_losses_alike(tmp_path, jobs):
    path = str(tmp_path / "a.db")
    # A row shows six values of a loss, so these differ only in what it leaves out.
    for thread, count in {"seven": 7, "nine": 9, "nine too": 9, "eight": 8}.items():
        tickets = ", ".join(f"TK-{5000 + number}" for number in range(count))
        write_file(path, tickets, "Hm.", "Bye.", middleware=[keep_three], thread=thread)
    said = ("My name is Mira.", "Hm.", "What is my name?")
    write_file(path, *said, middleware=[keep_three], thread="asked")
    order = ["asked", "nine", "nine too", "eight", "seven"]

    losses = LossList()
    audits = scanned(Scan(audit_thread, None, losses.take), path, jobs)
    assert [losses.get(each).thread for each in losses.page(audits, range(9))] == order
    assert not any(audit.losses for audit in audits.values())
    assert [row["thread"] for row in rows("audit", path)] == order
    table = run("audit", path).stdout.splitlines()[2:7]
    assert [line.partition("  ")[0] for line in table] == order
