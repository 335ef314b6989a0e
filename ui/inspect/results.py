"""What one tab has read from the chosen database. All of it is small, and ends with the session."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, TypeVar

from threadglass.agent.analysis.audit.losses import Audit, audit_thread
from threadglass.agent.analysis.audit.ranking import LossList
from threadglass.agent.analysis.trace import Trace, trace_thread
from threadglass.agent.inspection.readers import DirectReader, Reader, Scan
from threadglass.agent.problems import Problem

from .. import visitor
from .source import LOSS_PAGES, THREAD_PAGES, Inspection, forget_clicks

T = TypeVar("T")


class ResultCache:
    """What this session has read of the chosen database, kept between clicks."""

    def __init__(self, identity: str = "") -> None:
        self.identity = identity
        self.traces: dict[str, Trace] = {}
        self.audits: dict[str, Audit] = {}
        """Of the listed threads. There are `traces` while a fact is typed, and else `audits`."""
        self.losses = LossList()
        """The audits' losses, which `audits` leaves out."""
        self.versions: Mapping[str, str] = {}
        """For each listed thread, a checkpoint that changes whenever its verdicts may."""
        unread = Audit(doubts=frozenset(["unreadable"]))
        self._audit_scan = Scan(audit_thread, unread, self.losses.take)
        self._trace_scan = _trace_scan("")
        self._fact = ""
        self._search = ""
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    @property
    def is_scanning(self) -> bool:
        return self._audit_scan.is_running or self._trace_scan.is_running

    def scan(self, inspection: Inspection, reader: Reader, heads: Mapping[str, str]) -> None:
        """Bring `traces` or `audits` up to date. For another program's database that takes time."""
        if (inspection.fact, inspection.search) != (self._fact, self._search):
            self.stop_scanning()
            forget_clicks(THREAD_PAGES, LOSS_PAGES)
            if inspection.fact != self._fact:
                self._trace_scan = _trace_scan(inspection.fact)
            self._fact, self._search = inspection.fact, inspection.search
        scan = self._trace_scan if inspection.fact else self._audit_scan
        if inspection.memory and isinstance(reader, DirectReader):
            self.versions = heads
            if reader.history.store_writers:
                # Through the Store, a turn of any thread can change another thread's verdicts.
                newest = max(inspection.workspace.memory(inspection.memory).heads().values())
                self.versions = dict.fromkeys(heads, newest)
            scan.update(reader.history, self.versions)
        else:
            self.versions = heads
            scan.update_in_worker(inspection.address, inspection.calls_address, heads)
        self.traces = self._trace_scan.results(heads) if inspection.fact else {}
        self.audits = {} if inspection.fact else self._audit_scan.results(heads)

    def stop_scanning(self) -> None:
        self._audit_scan.stop()
        self._trace_scan.stop()

    def cached(self, name: str, key: Hashable | None, read: Callable[[], T]) -> T:
        """Return `read()`, or what it last gave under this name and key. `None` is never a key."""
        if key is None:
            self._cache.pop(name, None)
            return read()
        if name not in self._cache or self._cache[name][0] != key:
            try:
                self._cache[name] = (key, read())
            except Problem as problem:
                # A thread that is too large must not be tried again at each click.
                self._cache[name] = (key, problem)
        value: T = self._cache[name][1]
        if isinstance(value, Problem):
            raise value.with_traceback(None)
        return value


def results_for(inspection: Inspection) -> ResultCache:
    """Return this tab's results. Another database starts them afresh, and ends the old scan."""
    if visitor.page_state(ResultCache).identity != inspection.identity:
        forget_results(inspection)
    return visitor.page_state(ResultCache)


def forget_results(inspection: Inspection) -> None:
    visitor.page_state(ResultCache).stop_scanning()
    visitor.session().pages[ResultCache] = ResultCache(inspection.identity)


def _trace_scan(fact: str) -> Scan[Trace]:
    return Scan(partial(trace_thread, fact=fact), Trace(status="unknown", has_gaps=True))
