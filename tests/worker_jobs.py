"""Functions for `test_worker.py` to run in a worker process."""

import os
import threading

from threadglass.agent.problems import Problem


def count_to(report, end):
    for number in range(end):
        print("This must not reach the server.")
        report(number)
    return os.getpid()


def refuse(report, path):
    raise Problem("There is no file {path}.", path=path)


def take(report, megabytes):
    return len(bytearray(megabytes * 1_000_000)) // 1_000_000


def divide(report, by):
    return 1 / by


def endless(report):
    report(os.getpid())
    threading.Event().wait()
