"""What becomes of a notice once a subscriber has had it."""

from attrs import evolve

from wfcore import Outcome, Succeeded
from wfcore.hosting import Notice
from wfcore.values.times import HOUR, SECOND, Micros
from wfcore_adapters.engine.repository import JobRow
from wfcore_adapters.engine.repository.base import readable
from wfcore_adapters.engine.repository.controls import DeadLetter
from wfcore_adapters.engine.repository.jobs import JobKey
from wfcore_adapters.engine.repository.lanes import Risk, notice_lane
from wfcore_adapters.engine.runtime.commit import Commit

# With the delays below, a subscriber has about a day to recover.
_MOST_FAILURES = 32


def read(commit: Commit, job: JobRow) -> Notice | None:
    """One that is damaged becomes a dead letter."""
    notice = readable(job.body, Notice)
    if notice is None:
        _set_aside(commit, job.key, "the stored notice cannot be read")
    return notice


def record(commit: Commit, key: JobKey, notice: Notice, outcome: Outcome) -> None:
    if isinstance(outcome, Succeeded):
        commit.outbox.finish_job(key)
    else:
        _repeat(commit, notice, outcome.message, _delay(notice.failures), Risk.SAFE)


def record_loss(commit: Commit, job: JobRow) -> None:
    """A subscriber too can kill its worker, so this counts as a failure and makes the notice a suspect."""
    if notice := read(commit, job):
        risk = Risk.ALONE if notice.failures else Risk.SUSPECT
        delay = _delay(notice.failures) if notice.failures > 1 else 0
        _repeat(commit, notice, "its worker was lost", delay, risk)
        if not delay:
            commit.outbox.lanes.add(notice_lane(notice.channel, risk))


def _delay(failures: int) -> Micros:
    return min(10 * SECOND << failures, HOUR)


def _repeat(commit: Commit, notice: Notice, reason: str, delay: Micros, risk: Risk) -> None:
    if notice.failures + 1 >= _MOST_FAILURES:
        reason = f"a subscriber failed {_MOST_FAILURES} times on {notice.kind}: {reason}"
        _set_aside(commit, (notice.instance_id, notice.id), reason)
    else:
        commit.repo.requeue_notice(evolve(notice, failures=notice.failures + 1), commit.time + delay, risk)


def _set_aside(commit: Commit, key: JobKey, reason: str) -> None:
    commit.repo.move_jobs([key], None)
    commit.repo.put_letter(
        DeadLetter(id=".".join(key), instance_id=key[0], reason=reason, created_at=commit.now, job=key[1])
    )
