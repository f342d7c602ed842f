"""A worker in real time: it polls, commits rounds, launches their jobs, and times those out."""

import math
import threading
from queue import Empty, SimpleQueue
from time import monotonic

from wfcore import Lost
from wfcore.times import SECOND, Micros, duration_text
from wfcore_adapters.errors import WfcoreError
from wfcore_adapters.runtime.jobs import Notice
from wfcore_adapters.runtime.runtime import Runtime, StoreFailed, log
from wfcore_adapters.worker.coordinator import Coordinator
from wfcore_adapters.worker.flights import Flight, Report
from wfcore_adapters.worker.performers import Performers
from wfcore_adapters.worker.pool import Pool

_POLL_SECONDS = 0.25
_LOCKED_SECONDS = 0.005  # Until another try at an instance that someone else had locked.
_STOP_CHECK_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2
_NOTICE_TIMEOUT_SECONDS = 300
# A pass waits for a queue's rate only if that is over soon; else a crontab would drain it far below its rate.
_LONGEST_THROTTLE = 5 * SECOND


class Worker:
    """Used by one thread at a time, and kept between passes so that its threads are too."""

    def __init__(
        self, runtime: Runtime, performers: Performers, concurrency: int, lease: Micros, kind: str
    ) -> None:
        self._runtime = runtime
        self._concurrency = concurrency
        self._lease_seconds = lease / SECOND
        self._most_abandoned = max(2 * concurrency, 8)
        self._coordinator = Coordinator(runtime, performers.handlers, lease, kind)
        self._inbox: SimpleQueue[Report | None] = SimpleQueue()  # None asks for a look at the store.
        self.pool = Pool(performers, self._inbox.put)
        self._flying: set[Flight] = set()
        self._abandoned: set[Flight] = set()
        self._look_at = self._renew_at = 0.0
        self._seen_at = 0.0  # When the coordinator's time was read.
        self._failing_since: float | None = None

    def run(self, stop: threading.Event | None, *, forever: bool, max_steps: float = math.inf) -> int:
        """Returns the number of actions begun. It always awaits those, or their timeouts."""
        stop_listening = self._runtime.store.listen(lambda: self._inbox.put(None)) if forever else None
        try:
            begun = self._run(stop or threading.Event(), forever, max_steps)
        finally:
            if stop_listening:
                stop_listening()
        if len(self._abandoned) >= self._most_abandoned:
            hung = sorted(
                {flight.work.task for flight in self._abandoned if not isinstance(flight.work, Notice)}
            )
            raise WfcoreError(
                f"the worker stopped because {len(self._abandoned)} handlers hang past their timeout "
                f"(tasks: {', '.join(hung)}); restart it, and give their calls timeouts of their own"
            )
        return begun

    def _run(self, stop: threading.Event, forever: bool, max_steps: float) -> int:
        coordinator, begun, connected = self._coordinator, 0, False
        self._look_at, self._failing_since, wait = 0.0, None, 0.0
        settled = False  # Nothing has happened since the last look.
        while True:
            self._collect(wait)
            draining = stop.is_set() or begun >= max_steps or len(self._abandoned) >= self._most_abandoned
            slots = 0 if draining else int(min(self._concurrency - len(self._flying), max_steps - begun))
            try:
                if monotonic() >= self._look_at and (self._flying or not draining):
                    self._look()
                    settled = connected = True
                self._time_out()
                committing = self._has_something_to_commit(slots, draining)
                if committing:
                    begun += self._round(slots, draining)
                    settled = settled and not coordinator.progressed
                self._failing_since = None
            except StoreFailed as error:
                wait = self._endure(
                    error, patient=forever and not draining and (connected or error.failure.transient)
                )
                continue
            if committing and coordinator.progressed:
                more = coordinator.reports or coordinator.has_work(self._concurrency - len(self._flying))
                wait = self._until_next_duty() if self._flying and not more else 0
            elif self._flying or coordinator.reports:
                wait = _LOCKED_SECONDS if coordinator.reports else self._until_next_duty()
            elif draining or (settled and not forever and not self._throttled()):
                return begun
            elif settled or forever:
                wait = self._until_next_duty()
            else:
                wait = self._look_at = 0

    def _collect(self, wait: float) -> None:
        try:
            report = self._inbox.get(timeout=wait) if wait > 0 else self._inbox.get_nowait()
            while True:
                if report is None:
                    self._look_at = 0
                elif report.flight in self._flying:
                    self._flying.remove(report.flight)
                    self._coordinator.reports.append(report)
                else:
                    self._abandoned.discard(report.flight)
                    if not isinstance(report.flight.work, Notice):
                        self._coordinator.reports.append(report)  # The core will refuse it as late.
                report = self._inbox.get_nowait()
        except Empty:
            pass

    def _look(self) -> None:
        self._coordinator.survey()
        self._seen_at = monotonic()
        self._look_at = self._seen_at + _POLL_SECONDS
        self._look_when_due()

    def _look_when_due(self) -> None:
        coordinator = self._coordinator
        # A host's clock may stand still, so the distance to a deadline says nothing about real time.
        if coordinator.next_at is not None and self._runtime.clock is None:
            self._look_at = min(
                self._look_at, self._seen_at + (coordinator.next_at - coordinator.time) / SECOND
            )

    def _has_something_to_commit(self, slots: int, draining: bool) -> bool:
        coordinator = self._coordinator
        if coordinator.reports or coordinator.in_doubt or (not draining and coordinator.has_work(slots)):
            return True
        if self._flying:
            return monotonic() >= self._renew_at or coordinator.should_renew(holding=True)
        return not draining and coordinator.should_renew(holding=False)

    def _round(self, slots: int, draining: bool) -> int:
        coordinator = self._coordinator
        flights = coordinator.round(slots, do_chores=not draining)
        now = self._seen_at = monotonic()
        self._renew_at = coordinator.began_at + self._lease_seconds / 3
        self._look_when_due()
        if now - coordinator.began_at >= self._lease_seconds:  # The process was paused in between.
            coordinator.give_back(flights)
            return 0
        actions = 0
        for flight in flights:
            if isinstance(flight.work, Notice):
                flight.timeout_at_monotonic = now + _NOTICE_TIMEOUT_SECONDS
            else:
                flight.timeout_at_monotonic = now + flight.work.timeout.total_seconds()
                actions += 1
        self._flying.update(flights)
        self.pool.launch(flights)
        return actions

    def _time_out(self) -> None:
        now, store_time = monotonic(), self._coordinator.time
        for flight in [f for f in self._flying if now >= f.timeout_at_monotonic or store_time > f.timeout_at]:
            self._flying.remove(flight)
            self._abandoned.add(flight)
            if flight.cancel:
                flight.cancel()
            seconds = (
                _NOTICE_TIMEOUT_SECONDS
                if isinstance(flight.work, Notice)
                else flight.work.timeout.total_seconds()
            )
            lost = Lost(
                flight.key[1], "timeout", f"No outcome within {duration_text(round(seconds * SECOND))}"
            )
            self._coordinator.reports.append(Report(flight, lost))

    def _until_next_duty(self) -> float:
        times = [self._look_at, *(flight.timeout_at_monotonic for flight in self._flying)]
        if self._flying:
            times.append(self._renew_at)
        return min(min(times) - monotonic(), _STOP_CHECK_SECONDS)

    def _throttled(self) -> bool:
        until = self._coordinator.claims.throttled_until
        soon = until is not None and until - self._coordinator.time <= _LONGEST_THROTTLE
        return soon and self._runtime.clock is None

    def _endure(self, error: StoreFailed, *, patient: bool) -> float:
        """Returns the pause before the next try, or raises. Outcomes in hand are worth waiting a lease for."""
        coordinator, now = self._coordinator, monotonic()
        if self._failing_since is None:
            self._failing_since = now
            log.warning("the store failed: %s", error)
        if self._flying:
            self._time_out()
        holding = coordinator.reports or coordinator.in_doubt
        first_try = error.failure.transient and self._failing_since == now
        if not (
            patient
            or first_try
            or self._flying
            or (holding and now - self._failing_since < self._lease_seconds)
        ):
            raise error
        self._look_at = 0
        return min(max(now - self._failing_since, 0.02), _LONGEST_PAUSE_SECONDS)
