"""How providers' prompt caches divide a call's input: paid in full, read, or written."""

from typing import Literal, NamedTuple, get_args

CacheRule = Literal["off", "prefix", "last-message", "breakpoints"]
CACHE_RULES: tuple[CacheRule, ...] = get_args(CacheRule)
LEAST_CACHED = 1024
READ_PRICE, WRITE_PRICE = 0.1, 1.25
"""In units of the uncached price."""


class Reuse(NamedTuple):
    """A call's tokens, and how many at their start a cache could hold."""

    whole: int
    shared: int = 0
    """With the previous call."""
    resent: int = 0
    """The longest start that was an earlier call's whole prompt."""
    system: int = 0
    """The system prompt, if an earlier call had it too."""


class Usage(NamedTuple):
    plain: int = 0
    read: int = 0
    written: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(self.plain + other.plain, self.read + other.read, self.written + other.written)

    @property
    def billed(self) -> float:
        return self.plain + READ_PRICE * self.read + WRITE_PRICE * self.written


class Cache(NamedTuple):
    rule: CacheRule
    least: int = LEAST_CACHED
    """The fewest tokens that it holds."""

    def usage(self, *calls: Reuse) -> Usage:
        plain = read = written = 0
        for call in calls:
            known = self._known(call)
            known *= known >= self.least
            read += known
            if self.rule in ("off", "prefix") or call.whole < self.least:
                plain += call.whole - known
            else:
                written += call.whole - known
        return Usage(plain, read, written)

    def _known(self, call: Reuse) -> int:
        match self.rule:
            case "off":
                return 0
            case "prefix":
                return call.shared
            case "last-message":
                return call.resent
        return max(call.resent, call.system)
