"""What becomes of a notice once a subscriber has had it."""

from attrs import evolve

from wfcore import Outcome, Succeeded
from wfcore.codec.records import dump_record
from wfcore.times import HOUR, SECOND
from wfcore_adapters.runtime.burial import DeadLetter, letter_row
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import readable
from wfcore_adapters.runtime.jobs import JobKey, Notice, notice_lane
from wfcore_adapters.stores.port import Put, Update
from wfcore_adapters.stores.tables import DEAD_LETTERS, JOBS, JobRow

# With the delays below, a subscriber has about a day to recover.
_MOST_FAILURES = 32


def read(commit: Commit, job: JobRow) -> Notice | None:
    """One that is damaged becomes a dead letter."""
    notice = readable(job.body, Notice)
    if notice is None:
        _set_aside(commit, (job.instance_id, job.id), "the stored notice cannot be read")
    return notice


def record(commit: Commit, key: JobKey, notice: Notice, outcome: Outcome) -> None:
    if isinstance(outcome, Succeeded):
        commit.outbox.finish_job(key)
    elif notice.failures + 1 >= _MOST_FAILURES:
        _set_aside(
            commit, key, f"a subscriber failed {_MOST_FAILURES} times on {notice.kind}: {outcome.message}"
        )
    else:
        again_at = commit.time + min(10 * SECOND * 2**notice.failures, HOUR)
        body = dump_record(evolve(notice, failures=notice.failures + 1))
        cells = (*key, notice_lane(notice.kind), again_at, None, body)
        commit.tx.write([Update(JOBS, ("lane", "ready_at", "worker", "body"), [cells])])


def _set_aside(commit: Commit, key: JobKey, reason: str) -> None:
    letter = DeadLetter(
        id=".".join(key), instance_id=key[0], reason=reason, created_at=commit.now, job=key[1]
    )
    parked = Update(JOBS, ("lane", "worker"), [(*key, None, None)])
    commit.tx.write([parked, Put(DEAD_LETTERS, [letter_row(letter, commit.time)])])
