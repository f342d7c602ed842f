"""The jobs of workers whose lease has run out.

Whoever finds that cannot know whether the database was away. So it first gives the worker time to renew, and
counts only time in which it can commit itself.
"""

from collections.abc import Callable

from wfcore import Lost
from wfcore.values.times import SECOND, Micros
from wfcore_adapters.engine.repository import JobRow, WorkerRow
from wfcore_adapters.engine.repository.jobs import is_notice
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.worker import notices
from wfcore_adapters.errors import Unprocessable
from wfcore_adapters.stores.port import Lock

# Enough for a worker's pause between tries and a connection that was slow to fail. A shorter lease shortens it.
_GRACE = 4 * SECOND
# Of the time between two rounds, no more counts. The rest may have been a stall.
_MOST_SECONDS_PER_ROUND = 0.5


class Leases:
    """`seconds` is a monotonic clock. Without one there is no grace, which is right where no time passes."""

    def __init__(self, worker_id: str, seconds: Callable[[], float] | None) -> None:
        self.due = False
        """Whether the next round should call `revoke`."""
        self._worker_id = worker_id
        self._seconds = seconds
        self._grace: dict[WorkerRow, float] = {}  # The seconds left. A renewal makes another row.
        self._counted_at = 0.0

    @property
    def in_grace(self) -> bool:
        return any(left > 0 for left in self._grace.values())

    def start_over(self) -> None:
        """The store has failed, and perhaps for the others too."""
        self._grace = {row: self._whole_grace(row) for row in self._grace}

    def _whole_grace(self, row: WorkerRow) -> float:
        return min(_GRACE, row.expires_at - row.seen_at) / SECOND if self._seconds else 0

    def survey(self, commit: Commit) -> list[Micros]:
        """Notes the leases that have run out. Returns when there will be more to do."""
        others = [row for row in commit.repo.holders() if row.id != self._worker_id]
        expired = [row for row in others if row.expires_at <= commit.time]
        if self._seconds and not self._grace.keys() >= set(expired):
            self._counted_at = self._seconds()
        self._grace = {row: self._grace.get(row, self._whole_grace(row)) for row in expired}
        self.due = bool(expired)
        soon = [commit.time + round(_MOST_SECONDS_PER_ROUND * SECOND)] if self.in_grace else []
        return soon + [row.expires_at for row in others if row.expires_at > commit.time]

    def shields_a_deadline(self, commit: Commit) -> bool:
        """Whether an instance is due that a worker in its grace may yet report on, or be lost for."""
        jobs = commit.repo.jobs_held_by([row.id for row, left in self._grace.items() if left > 0])
        rows = commit.repo.instances([job.instance_id for job in jobs])
        return any(row.wake_at is not None and row.wake_at <= commit.time for row in rows)

    def revoke(self, commit: Commit, most: int) -> list[str]:
        """Returns, for each job that it has revoked, whose it was."""
        if self._seconds:
            before, self._counted_at = self._counted_at, self._seconds()
            passed = min(self._counted_at - before, _MOST_SECONDS_PER_ROUND)
            self._grace = {row: left - passed for row, left in self._grace.items()}
        # A worker locks its row first of all, so one whose round is held up is passed over.
        lost = commit.repo.lock_unchanged_workers([row for row, left in self._grace.items() if left <= 0])
        revoked = [job.worker or "" for job in commit.repo.jobs_held_by(lost, most) if _revoke(commit, job)]
        self.due = len(revoked) >= most
        return revoked


def _revoke(commit: Commit, job: JobRow) -> bool:
    if is_notice(job):
        notices.record_loss(commit, job)
        return True
    outcome = Lost(job.id, "worker_lost")
    try:
        if live := commit.lock([job.instance_id], Lock.SKIP).get(job.instance_id):
            commit.step(live, [outcome])
            commit.outbox.finish_job(job.key)
    except Unprocessable as fault:
        fault.outcomes = [outcome]
        raise
    return live is not None
