"""Accuracy on both sets of lines, and time and memory on 5,000 threads against a trace."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil

from threadglass.agent.analysis.audit.losses import audit_thread
from threadglass.agent.analysis.matching import mentions
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.middleware.recorder.table import TABLE

from ..pages import report
from .threads import play

COMMAND = [sys.executable, "-c", "from threadglass.agent.cli.main import main; main()"]
HELD_OUT_FACTS = 40
THREAD_COLUMNS = {"checkpoints": "thread_id", "writes": "thread_id", TABLE: "thread"}


def score(path, truths):
    """Count the audit's hits and misses. A value is right if it or a lost label holds the other."""
    counts = Counter()
    with open_database(str(path)) as history:
        for thread, truth in truths.items():
            losses = audit_thread(history, thread).losses
            found = {value for loss in losses for value in loss.values}
            pairs = [
                (value, label)
                for value in found
                for label in truth.lost
                if mentions(value, label) or mentions(label, value)
            ]
            counts.update(found=len(found), right=len({value for value, _ in pairs}))
            counts.update(lost=len(truth.lost), recalled=len({label for _, label in pairs}))
            asked = any(loss.asked for loss in losses)
            counts.update(said_asked=asked, asked=truth.is_asked, both=asked and truth.is_asked)
            if not truth.values:
                counts.update(idle=1, alarms=bool(found))
    return counts


def accuracy(folder):
    for corpus in ("tuning", "held_out"):
        for language in ("en", "ru"):
            path = folder / f"{corpus}-{language}.db"
            n = score(path, play(corpus, path, language))
            print(
                f"{corpus}, {language}: precision {n['right']}/{n['found']},"
                f" recall {n['recalled']}/{n['lost']}, alarms {n['alarms']}/{n['idle']};"
                f" asked: precision {n['both']}/{n['said_asked']}, recall {n['both']}/{n['asked']}"
            )


def repeated(sources, path, count):
    """Write a database of copies of the threads with a fact and a policy, so most have a loss."""
    with closing(sqlite3.connect(sources[0])) as first, closing(sqlite3.connect(path)) as target:
        first.backup(target)
        for table in THREAD_COLUMNS:
            target.execute(f"DELETE FROM {table}")
        target.commit()
        for at, source in enumerate(sources):
            target.execute(f"ATTACH ? AS source{at}", (str(source),))
        for number in range(count):
            source, rest = f"source{number % len(sources)}", number // len(sources)
            fact, policy = rest // 3 % HELD_OUT_FACTS, rest % 3 + 1
            thread = f"{fact}-{policy}"
            for table, key in THREAD_COLUMNS.items():
                columns = [row[1] for row in target.execute(f"PRAGMA table_info({table})")][1:]
                rows = f"SELECT ?, {', '.join(columns)} FROM {source}.{table} WHERE {key} = ?"
                target.execute(f"INSERT INTO {table} {rows}", (f"t{number}", thread))
        target.commit()
    return str(path)


def cost(*words):
    """Run the command, and return its seconds and its peak megabytes."""
    start, peak = time.perf_counter(), 0
    with Path(os.devnull).open("w") as nowhere:
        process = psutil.Popen([*COMMAND, *words, "--json"], stdout=nowhere)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return time.perf_counter() - start, peak / 1e6


def speed(folder):
    sources = [folder / f"held_out-{language}.db" for language in ("en", "ru")]
    few, many = (repeated(sources, folder / f"{n}.db", n) for n in (500, 5_000))
    (trace, _), (audit, peak) = cost("trace", many, "1042"), cost("audit", many)
    report("5,000 threads, against a trace", audit / trace, 2, f"{audit:.1f} s, {trace:.1f} s")
    small = cost("audit", few)[1]
    report("Memory, against 500 threads", peak / small, 1.25, f"{peak:.0f} MB, {small:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        accuracy(Path(data))
        speed(Path(data))
