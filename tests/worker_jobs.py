"""Functions for `test_worker.py` to run in a worker process."""

import os
import tempfile
import threading

from threadglass.agent.problems import Problem
from threadglass.agent.worker import in_server


def count_to(report, end):
    for number in range(end):
        print("This must not reach the server.")
        report(number)
    return os.getpid()


def with_process_id(value):
    return value, os.getpid()


def ask_the_server(report, values):
    return [in_server(with_process_id, value) for value in values]


def refuse(report, path):
    raise Problem("There is no file {path}.", path=path)


def take(report, megabytes):
    return len(bytearray(megabytes * 1_000_000)) // 1_000_000


def divide(report, by):
    return 1 / by


def endless(report):
    report(os.getpid())
    threading.Event().wait()


def fill_memory(report):
    taken = []
    while True:
        taken.append(str(len(taken)))


def leave_a_file(report):
    return tempfile.mkstemp()[1], os.environ.get("OPENBLAS_NUM_THREADS")
