"""A worker in real time: it polls, commits rounds, launches their jobs, and times those out.

Each turn of the loop gathers outcomes, looks at the store if a look is due, and commits a round if there is
anything to commit. Only a turn with nothing to commit returns. Times here are the monotonic clock's.
"""

import math
import threading
from contextlib import ExitStack
from time import monotonic, sleep

from wfcore import GivenBack, WfcoreError
from wfcore.hosting import Notice
from wfcore.values.times import SECOND, Micros, to_micros
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.shared import log
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.garbage import RARE_COLLECTIONS
from wfcore_adapters.engine.worker.gate import Gate
from wfcore_adapters.engine.worker.jobs import ClaimedJob, Inbox, JobReport, not_begun
from wfcore_adapters.engine.worker.performers import Performers
from wfcore_adapters.engine.worker.runner import Runner
from wfcore_adapters.engine.worker.suspects import THIS_PROCESS
from wfcore_adapters.engine.worker.timeouts import Timeouts, seconds_allowed

_POLL_SECONDS = 0.25
# A worker with a backlog would hear of new work after nearly every round, and looks no more often than this.
_POLL_SECONDS_WHEN_BEHIND = 0.1
_STOP_CHECK_SECONDS = 0.05
_SHORTEST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 1
_THREAD_SHORTAGE_SECONDS = 1
_LONGEST_ORDINARY_ROUND_SECONDS = 1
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
        self._longest_pause = min(_LONGEST_PAUSE_SECONDS, self._lease_seconds / 3)
        self._most_abandoned = max(2 * concurrency, 8)
        self._coordinator = Coordinator(
            runtime,
            performers.accepts,
            lease,
            kind,
            concurrency=concurrency,
            seconds=monotonic,
            process=THIS_PROCESS.get(),
        )
        self._inbox = Inbox()
        self._gate = Gate(runtime)
        self.runner = Runner(performers, self._gate, self._inbox.put)
        self._jobs = Timeouts(self._gate)
        self._look_at = self._renew_at = self._record_at = 0.0
        self._heeds_at = 0.0  # With a backlog, when word of new work next leads to a look.
        self._seen_at = 0.0  # When the coordinator's time was read.
        self._changed_since_look = False
        self._locked_pause = 0.0  # Between tries at instances and queues that someone else has locked.
        self._capacity = concurrency  # Lower while threads are short.
        self._short_of_threads_until = 0.0
        self._due_work_from = 0.0
        self._holding_back = False  # From due work, as of the last look.
        self._begun = 0
        self._failing_since: float | None = None
        self._busy: ExitStack | None = None  # From a round with several outcomes until a wait brings nothing.

    def run(self, stop: threading.Event | None, *, forever: bool, max_steps: float = math.inf) -> int:
        """Returns the number of actions begun. It always awaits those, or their timeouts."""
        stop_listening = self._runtime.store.listen(lambda: self._inbox.put(None)) if forever else None
        try:
            begun = self._run(stop or threading.Event(), forever, max_steps)
        finally:
            self._calm_down()
            self._share_rounds(False)
            self._coordinator.process.forget(self._coordinator.id)
            if stop_listening:
                stop_listening()
        if breakdown := self._breakdown(forever):
            raise WfcoreError(f"the worker stopped because {breakdown}")
        return begun

    def _run(self, stop: threading.Event, forever: bool, max_steps: float) -> int:
        self._begun, wait, connected = 0, 0.0, False
        self._look_at = self._seen_at = monotonic()
        while True:
            self._gather(wait)
            # Or a series of passes with `max_steps` would never find a dead worker.
            done = self._begun >= max_steps and not self._coordinator.leases.in_grace
            draining = stop.is_set() or done or bool(self._breakdown(forever))
            try:
                # A draining worker still needs the store's time, for timeouts.
                if monotonic() >= self._look_at and (self._jobs.running or not draining):
                    self._look()
                    connected = True
                slots = 0 if draining else int(min(self._free_slots(), max_steps - self._begun))
                if self._should_commit(slots, draining):
                    self._round(slots, draining)
                    more = self._is_idle() or self._coordinator.has_work(self._free_slots())
                    wait = 0 if more else self._until_next_duty(draining)
                elif self._is_idle() and (draining or (not forever and self._pass_is_over())):
                    return self._begun
                else:
                    wait = self._until_next_duty(draining)
                self._failing_since = None
                # Where there can be other writers, callers gain by it only while rounds follow each other anyway.
                pays = self._runtime.has_one_writer or self._busy is not None
                if self._share_rounds(forever and connected and pays):
                    wait = 0
            except StoreFailed as error:
                self._share_rounds(False)
                # A store that never worked, as with a wrong password, is not worth waiting for.
                worth_waiting = connected or error.failure.transient
                wait = self._endure(error, patient=forever and not draining and worth_waiting)

    # Outcomes

    def _gather(self, wait: float) -> None:
        """Hands the coordinator all that has ended or timed out, after waiting that long for the first."""
        if wait > 0:
            self._inbox.wait(wait)
            if not self._inbox.items:
                self._calm_down()
        items, running, reports = self._inbox.items, self._jobs.running, self._coordinator.reports
        clock = self._runtime.clock
        while items:
            if not (report := items.popleft()):
                if report is None:
                    is_behind = self._busy and self._coordinator.claims.lanes
                    self._look_at = min(self._look_at, self._heeds_at if is_behind else 0)
                continue
            if report.job.is_recorded:  # What follows it waits in the store.
                self._look_at = 0
            if report.job in running:
                running.remove(report.job)
                report.job.ended_in_time = clock is None or to_micros(clock()) <= report.job.timeout_at
                self._count_out(report)
            elif not self._jobs.came_back(report.job):
                continue
            reports.append(report)
            self._record_at = 0
        if (now := monotonic()) >= self._jobs.next_at:
            for report in self._jobs.expire(now, self._coordinator.time):
                self.runner.cancel(report.job)
                self._count_out(report)
                reports.append(report)
                self._record_at = 0

    def _calm_down(self) -> None:
        if self._busy:
            self._busy.close()
            self._busy = None

    def _count_out(self, report: JobReport) -> None:
        if isinstance(report.outcome, GivenBack) and not isinstance(report.job.work, Notice):
            self._begun -= 1

    # Looking

    def _look(self) -> None:
        self._coordinator.survey()
        now = monotonic()
        # What kept this worker from the store may have kept the others too: they get time to report.
        if now - (self._failing_since or self._seen_at) > self._lease_seconds / 2 + _POLL_SECONDS:
            self._due_work_from = now + 2 * self._longest_pause + _POLL_SECONDS
        self._holding_back = now < self._due_work_from
        if now >= self._short_of_threads_until:
            self._capacity = self._concurrency
        if self._jobs.running:
            self._jobs.next_at = now  # The store's time may have jumped.
        self._changed_since_look = False
        self._look_at, self._heeds_at = now + _POLL_SECONDS, now + _POLL_SECONDS_WHEN_BEHIND
        self._saw_the_time(now)

    def _saw_the_time(self, now: float) -> None:
        coordinator, self._seen_at = self._coordinator, now
        # A host's clock may stand still, so the distance to a deadline says nothing about real time.
        if coordinator.next_at is not None and self._runtime.clock is None:
            self._look_at = min(self._look_at, now + (coordinator.next_at - coordinator.time) / SECOND)

    # Committing

    def _free_slots(self) -> int:
        return self._capacity - len(self._jobs.running)

    def _share_rounds(self, shares: bool) -> bool:
        """With this process's callers. Returns whether any wait for one."""
        coordinator = self._coordinator
        if shares:
            lobby = coordinator.lobby = coordinator.lobby or self._runtime.lobby.get()
            lobby.offer_rounds(self._inbox.ring)
            return bool(lobby.waiting)
        if coordinator.lobby:
            coordinator.lobby.withdraw_offer()
            coordinator.lobby = None
        return False

    def _should_commit(self, slots: int, draining: bool) -> bool:
        coordinator = self._coordinator
        if coordinator.in_doubt or (coordinator.reports and monotonic() >= self._record_at):
            return True
        if coordinator.lobby and coordinator.lobby.waiting:
            return True
        if coordinator.pulses.are_due or (not draining and coordinator.has_work(slots)):
            return True
        if self._is_idle():
            return not draining and coordinator.should_renew(holding=False)
        return monotonic() >= self._renew_at or coordinator.should_renew(holding=True)

    def _round(self, slots: int, draining: bool) -> None:
        coordinator = self._coordinator
        if len(coordinator.reports) > 1 and not self._busy:
            self._busy = ExitStack()
            self._busy.enter_context(RARE_COLLECTIONS.get())
        claimed = coordinator.round(slots, do_due_work=not (draining or self._holding_back))
        now = monotonic()
        self._saw_the_time(now)
        self._renew_at = coordinator.began_at + self._lease_seconds / 3
        if coordinator.progressed:
            self._changed_since_look, self._locked_pause = True, 0
        has_more = coordinator.progressed and len(coordinator.reports) > coordinator.deferred
        if (coordinator.reports and not has_more) or coordinator.claims.met_locked_queue:
            self._locked_pause = min(2 * self._locked_pause or _SHORTEST_PAUSE_SECONDS, _POLL_SECONDS)
            self._record_at = now + self._locked_pause
            if coordinator.claims.met_locked_queue:  # Mostly by another worker, for one short commit.
                self._look_at = min(self._look_at, self._record_at)
        if (took := now - coordinator.began_at) >= min(self._lease_seconds, _LONGEST_ORDINARY_ROUND_SECONDS):
            # The process may have been paused in between, and a reviewer may be acting on these already.
            stale = [job for job in claimed if took >= min(self._lease_seconds, seconds_allowed(job))]
            coordinator.give_back(stale)
            claimed = [job for job in claimed if job not in stale]
        if claimed:
            self._launch(claimed, now)

    def _launch(self, claimed: list[ClaimedJob], now: float) -> None:
        self._begun += self._jobs.begin(claimed, self._coordinator.began_at, now)
        if refused := self.runner.launch(claimed):
            log.warning("no further thread can be started, so %d claimed jobs go back", len(refused))
            for job in refused:
                self._gate.take(job)
                self._inbox.put(JobReport(job, not_begun(job, "the worker could not start a thread")))
            self._capacity = len(self._jobs.running) - len(refused)
            self._short_of_threads_until = now + _THREAD_SHORTAGE_SECONDS
        # Quick handlers get their turn now, or their outcomes would keep missing the others' commit.
        if len(self._jobs.running) > 1:
            sleep(0)

    # Waiting and ending

    def _is_idle(self) -> bool:
        return not (self._jobs.running or self._coordinator.reports)

    def _pass_is_over(self) -> bool:
        """Only a look taken after the last change can show that nothing more is due."""
        if self._changed_since_look:
            self._look_at = 0
            return False
        until = self._coordinator.claims.throttled_until
        throttled = until is not None and until - self._coordinator.time <= _LONGEST_THROTTLE
        waits = self._holding_back or self._coordinator.leases.in_grace
        return not (waits or (throttled and self._runtime.clock is None))

    def _until_next_duty(self, draining: bool) -> float:
        at = math.inf if draining else self._look_at
        if self._jobs.running:
            at = min(self._look_at, self._jobs.next_at, self._renew_at)
        if self._coordinator.reports:
            at = min(at, self._record_at, self._renew_at)
        return min(at - monotonic(), _STOP_CHECK_SECONDS)

    def _breakdown(self, forever: bool) -> str | None:
        """Why this worker cannot go on."""
        if (hung := len(self._jobs.abandoned)) >= self._most_abandoned:
            return (
                f"{hung} handlers hang past their timeout ({', '.join(self._jobs.abandoned_names())}); "
                "restart it, and give their calls timeouts of their own"
            )
        return None if forever or self._capacity else "it cannot start a thread; its actions are still due"

    def _endure(self, error: StoreFailed, *, patient: bool) -> float:
        """Returns the pause before the next try, or raises. Outcomes in hand are worth waiting a lease for."""
        now, first_failure = monotonic(), self._failing_since is None
        if self._failing_since is None:
            self._failing_since = now
            log.warning("the store failed: %s", error)
        failing_for = now - self._failing_since
        in_hand = self._coordinator.reports or self._coordinator.in_doubt
        if not (
            patient
            or self._jobs.running
            or (in_hand and failing_for < self._lease_seconds)
            or (first_failure and error.failure.transient)
        ):
            raise error
        self._look_at = self._record_at = 0
        return min(max(failing_for, _SHORTEST_PAUSE_SECONDS), self._longest_pause)
