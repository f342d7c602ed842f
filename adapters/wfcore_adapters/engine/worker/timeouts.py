"""The jobs that a worker has begun, and giving up on those that take too long."""

import math
from datetime import timedelta

from wfcore import Action, Lost
from wfcore.effects import WAIT_FOR_TRANSACTION, is_transactional
from wfcore.hosting import Notice
from wfcore.values.times import SECOND, Micros
from wfcore_adapters.engine.worker.gate import Gate
from wfcore_adapters.engine.worker.jobs import ClaimedJob, JobReport, too_late

_NOTICE_TIMEOUT = timedelta(minutes=5)


class Timeouts:
    """A job's time is up by this machine's clock or by the store's, which a host may move or stop."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.running: set[ClaimedJob] = set()
        self.abandoned: set[ClaimedJob] = set()
        """Past their timeout, and still not ended."""
        self.next_at = math.inf
        """By the monotonic clock, no job's time is up before this."""

    def begin(self, claimed: list[ClaimedJob], claimed_at: float, now: float) -> int:
        """Returns how many of them are actions."""
        actions = 0
        for job in claimed:
            if isinstance(job.work, Notice):
                allowed = _NOTICE_TIMEOUT.total_seconds()
            else:
                allowed, actions = seconds_from_claim(job.work), actions + 1
                # Its timeout runs from the claim. Begun any later, it would have too little of that left.
                job.begin_by = claimed_at + allowed / 2
            job.timeout_at_monotonic = now + allowed
            job.confirmed_at = job.launched_at = now
            self.next_at = min(self.next_at, job.begin_by, job.timeout_at_monotonic)
        self.running.update(claimed)
        self._gate.waiting.update(claimed)
        return actions

    def came_back(self, job: ClaimedJob) -> bool:
        """An abandoned job has ended. Returns whether that is to be recorded, as an action's late result is."""
        self.abandoned.remove(job)
        return not isinstance(job.work, Notice)

    def expire(self, now: float, store_time: Micros) -> list[JobReport]:
        """Abandons the jobs whose time is up, takes back those too late to begin, and returns their outcomes."""
        gate, reports = self._gate, []
        for job in list(self.running):
            # A heartbeat moves the store's deadline only once it is recorded.
            is_over = now >= job.timeout_at_monotonic or (
                store_time >= job.timeout_at and not job.has_new_beat
            )
            # Behind a crowd it goes back in time. Where nothing moves at all, its timeout lets a person know.
            is_crowded_out = now >= job.begin_by and gate.last_passed_at > job.launched_at
            if is_over:
                job.unwanted = True
                reports.append(JobReport(job, timed_out(job)))
            if (is_over or is_crowded_out) and gate.take(job):
                reports.append(JobReport(job, too_late(job)))
            elif is_over:
                self.abandoned.add(job)
        self.running.difference_update(report.job for report in reports)
        times = (f.begin_by if now < f.begin_by < math.inf else f.timeout_at_monotonic for f in self.running)
        self.next_at = min(times, default=math.inf)
        return reports

    def abandoned_names(self) -> list[str]:
        works = [job.work for job in self.abandoned]
        return sorted({work.kind if isinstance(work, Notice) else work.task for work in works})


def seconds_allowed(job: ClaimedJob) -> float:
    return (_NOTICE_TIMEOUT if isinstance(job.work, Notice) else job.work.timeout).total_seconds()


def seconds_from_claim(action: Action) -> float:
    return (
        action.timeout + WAIT_FOR_TRANSACTION if is_transactional(action) else action.timeout
    ).total_seconds()


def timed_out(job: ClaimedJob) -> Lost:
    return Lost.timed_out(job.key[1], round(seconds_allowed(job) * SECOND))
