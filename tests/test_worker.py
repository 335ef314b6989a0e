import os
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests import worker_jobs
from threadglass.agent import worker
from threadglass.agent.problems import Problem
from threadglass.agent.worker import JobCall, Worker

PATIENCE = 60


@pytest.fixture(autouse=True)
def jobs_can_be_imported(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))


def start_endless(queue):
    """Return a job that has begun and never ends, and the id of its process."""
    ids, begun = [], threading.Event()
    job = queue.start(worker_jobs.endless, on_report=lambda pid: (ids.append(pid), begun.set()))
    assert begun.wait(PATIENCE)
    return job, ids[0]


def test_a_job_reports_and_returns_from_another_process():
    reports = []
    job = Worker(100).start(worker_jobs.count_to, 3, on_report=reports.append)
    assert job.wait() != os.getpid()
    assert reports == [0, 1, 2]


def test_a_job_can_have_the_server_compute_for_it():
    values = ["short", "longer than a pipe holds " * 100_000, None]
    answers = Worker(100).start(worker_jobs.ask_the_server, values).wait()
    assert answers == [(value, os.getpid()) for value in values]


def test_a_problem_keeps_its_template_and_values():
    with pytest.raises(Problem) as raised:
        Worker(100).start(worker_jobs.refuse, "chat.csv").wait()
    assert raised.value.values == {"path": "chat.csv"}
    assert str(raised.value) == "There is no file chat.csv."


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_job_past_the_limit_fails_alone_and_local_mode_has_no_limit(monkeypatch):
    queue = Worker(100)
    with pytest.raises(Problem, match="more than the 100 MB"):
        queue.start(worker_jobs.take, 150).wait()
    assert queue.start(worker_jobs.take, 20).wait() == 20
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    assert queue.start(worker_jobs.take, 150).wait() == 150


def test_a_second_job_waits_and_cancel_ends_the_first_ones_process():
    queue = Worker(100)
    first, pid = start_endless(queue)
    dropped, second = (queue.start(worker_jobs.take, 1) for _ in range(2))
    assert second.is_waiting and not first.is_waiting

    dropped.cancel()
    assert dropped.poll()
    first.cancel()
    assert second.wait() == 1
    assert not psutil.pid_exists(pid)
    assert (first.ended_by, first.problem, dropped.result) == ("cancel", None, None)


def test_a_job_that_nobody_polls_is_ended(monkeypatch):
    monkeypatch.setattr(worker, "ABANDONED_SECONDS", 0)
    job = Worker(100).start(worker_jobs.endless)
    assert job.finished.wait(PATIENCE)
    assert job.ended_by == "absence"


def test_a_fault_of_ours_is_not_blamed_on_memory():
    with pytest.raises(Problem, match="ZeroDivisionError"):
        Worker(100).start(worker_jobs.divide, 0).wait()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_each_call_of_a_chain_takes_the_last_result_and_has_its_own_limit():
    first = JobCall(worker_jobs.take, (150,), 200)
    assert Worker(100).start_chain([first, JobCall(worker_jobs.take, (), 200)]).wait() == 150
    with pytest.raises(Problem, match="more than the 90 MB"):
        Worker(100).start_chain([first, JobCall(worker_jobs.take, (), 90)]).wait()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_job_that_leaves_no_memory_is_refused_without_a_traceback(capfd):
    with pytest.raises(Problem, match="more than the 60 MB"):
        Worker(60).start(worker_jobs.fill_memory).wait()
    assert not capfd.readouterr().err


def test_a_jobs_temporary_files_and_variables_are_its_own(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    path, threads = Worker(100).start(worker_jobs.leave_a_file).wait()
    assert not Path(path).exists()
    assert (threads, os.environ.get("OPENBLAS_NUM_THREADS")) == ("1", None)
