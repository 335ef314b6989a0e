"""The memory and CPU time of a server together with all its descendants. This needs Linux."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.05
_ENDED = (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError)


class PeakMemory:
    """The most memory that a server and its descendants held at one time in a `with` block.

    The kernel records each process's peak. A thread adds up those peaks and resets them twenty
    times a second, so a spike between two samples counts too. Only what a process takes between
    its last sample and its end is missed. Pages that processes share count once for each.
    """

    def __init__(self, server):
        self.total = 0
        self.of_descendants = 0
        self._server = server
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *_):
        was_watching = self._thread.is_alive()
        self._stop.set()
        self._thread.join()
        assert was_watching, "the memory was not watched to the end"
        self._sample()

    def __str__(self):
        own = self.total - self.of_descendants
        return f"the server's {own:.0f} MB and its workers' {self.of_descendants:.0f} MB"

    def _watch(self):
        while not self._stop.wait(SAMPLE_SECONDS):
            self._sample()

    def _sample(self):
        own, *others = [_take_peak(pid) for pid in _family(self._server)]
        if own + sum(others) > self.total:
            self.total = own + sum(others)
            self.of_descendants = sum(others)


def megabytes_now(server):
    return sum(_status_megabytes(pid, "VmRSS") for pid in _family(server))


def cpu_seconds(server):
    """Return the CPU time of the server and its descendants, including those that have ended."""
    seconds = 0
    for pid in _family(server):
        with suppress(*_ENDED):
            times = psutil.Process(pid).cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def own_cpu_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def _family(server):
    """Return the process ids of the server and its descendants, the server's first."""
    root = psutil.Process(server.process.pid)
    pids = [root.pid]
    for child in root.children(recursive=True):
        with suppress(*_ENDED):
            # Until a child starts its own program, it reports the parent's memory as its own.
            if child.cmdline() != psutil.Process(child.ppid()).cmdline():
                pids.append(child.pid)
    return pids


def _take_peak(pid):
    """Return the process's peak since the last call, in megabytes."""
    peak = _status_megabytes(pid, "VmHWM")
    with suppress(PermissionError, *_ENDED):  # An ending process's files belong to root.
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak


def _status_megabytes(pid, field):
    """Return a field of the process's status, or 0 if the process has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except _ENDED:
        return 0
    found = re.search(rf"{field}:\s*(\d+)", status)
    return int(found[1]) * 1024 / 1e6 if found else 0
