"""The jobs that a worker has begun, and giving up on those that take too long."""

import math
from datetime import timedelta

from wfcore import Lost
from wfcore.times import SECOND, Micros, duration_text
from wfcore_adapters.runtime.jobs import Notice
from wfcore_adapters.worker.flights import Flight, Report

_NOTICE_TIMEOUT = timedelta(minutes=5)


class Timeouts:
    """A job's time is up by this machine's clock or by the store's, which a host may move or stop."""

    def __init__(self) -> None:
        self.running: set[Flight] = set()
        self.abandoned: set[Flight] = set()
        """Past their timeout, and still not ended."""
        self.next_at = math.inf
        """By the monotonic clock, no job's time is up before this."""

    def begin(self, flights: list[Flight], now: float) -> int:
        """Returns how many of them are actions."""
        actions = 0
        for flight in flights:
            if isinstance(flight.work, Notice):
                allowed = _NOTICE_TIMEOUT
            else:
                allowed, actions = flight.work.timeout, actions + 1
            at = flight.timeout_at_monotonic = now + allowed.total_seconds()
            if at < self.next_at:
                self.next_at = at
        self.running.update(flights)
        return actions

    def came_back(self, flight: Flight) -> bool:
        """An abandoned job has ended. Returns whether that is to be recorded, as an action's late result is."""
        self.abandoned.remove(flight)
        return not isinstance(flight.work, Notice)

    def expire(self, now: float, store_time: Micros) -> list[Report]:
        """Abandons the jobs whose time is up, and returns their outcomes."""
        over = [f for f in self.running if now >= f.timeout_at_monotonic or store_time >= f.timeout_at]
        self.running.difference_update(over)
        self.abandoned.update(over)
        self.next_at = min((flight.timeout_at_monotonic for flight in self.running), default=math.inf)
        return [Report(flight, timed_out(flight)) for flight in over]

    def abandoned_names(self) -> list[str]:
        works = [flight.work for flight in self.abandoned]
        return sorted({work.kind if isinstance(work, Notice) else work.task for work in works})


def seconds_allowed(flight: Flight) -> float:
    return (_NOTICE_TIMEOUT if isinstance(flight.work, Notice) else flight.work.timeout).total_seconds()


def timed_out(flight: Flight) -> Lost:
    allowed = duration_text(round(seconds_allowed(flight) * SECOND))
    return Lost(flight.key[1], "timeout", f"No outcome within {allowed}")
