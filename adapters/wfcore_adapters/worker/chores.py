"""What falls due without anyone asking: deadlines, timers, overdue entries, and the jobs of lost workers.

Each chore has a read-only look, which says when it next has work, and does a bounded amount of that work
in a commit.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from wfcore import Lost, Status, review
from wfcore.schedules import Schedule, holds_up
from wfcore.times import MINUTE, Micros
from wfcore_adapters.errors import WfcoreError
from wfcore_adapters.runtime import burial
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import read_schedule
from wfcore_adapters.runtime.jobs import NOTICE_PREFIX, notice_lane
from wfcore_adapters.runtime.outbox import read_body
from wfcore_adapters.runtime.rows import Origin, timer_row
from wfcore_adapters.runtime.runtime import StoreFailed, log
from wfcore_adapters.runtime.starting import start_instance
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Delete, Is, Lock, Put, Table, Update
from wfcore_adapters.stores.tables import ENTRIES, INSTANCES, JOBS, TIMERS, WORKERS, JobRow
from wfcore_adapters.worker import notices

# As many as a worker has slots by default, so that the actions that follow are claimed in the same commit.
BATCH = 64
_WORKERS_REMEMBERED = 10 * MINUTE
_BEFORE_ALL_TIME = -(2**62)


class Chore(NamedTuple):
    next_at: Callable[[Commit, str], Micros | None]
    do: Callable[[Commit, str], int]
    """Returns how much it did; `BATCH` means that there may be more."""


def _earliest(commit: Commit, table: Table[Any], column: str) -> Micros | None:
    rows = commit.tx.find(table, [Is(column, ">", _BEFORE_ALL_TIME)], order=[column], limit=1)
    return int(getattr(rows[0], column)) if rows else None


def _fire_deadlines(commit: Commit, _worker: str) -> int:
    due = [Is("wake_at", "<=", commit.time)]
    rows = commit.tx.find(INSTANCES, due, order=["wake_at"], limit=BATCH, lock=Lock.SKIP)
    for row in rows:
        commit.step(commit.open(row))
    return len(rows)


def _escalate(commit: Commit, _worker: str) -> int:
    due = commit.tx.find(ENTRIES, [Is("due_at", "<=", commit.time)], order=["due_at"], limit=BATCH)
    # Only the lock is needed, so the entries of an instance that will not decode come up too.
    locked = {row.id: row for row in commit.tx.get(INSTANCES, [row.instance_id for row in due], Lock.SKIP)}
    ids = [row.id for row in due if row.instance_id in locked]
    for row in due:
        try:
            read_body(row.instance_id, row.body, review.ReviewEntry)
        except Unprocessable as fault:
            log.error("%s", fault)
            commit.tx.write([Update(ENTRIES, ("due_at",), [(row.id, None)])])
            return BATCH
    for entry in filter(None, map(commit.outbox.entries(ids).get, ids)):
        if entry.due_at is not None and entry.due_at <= commit.now:
            commit.outbox.put_entry(review.escalate(entry, commit.now))
            commit.outbox.notify(
                locked[entry.instance_id], "review_overdue", entry.id, entry.error, entry.owner, entry.deputy
            )
    return len(ids)


# Timers


def _unfinished_runs(commit: Commit, schedule: Schedule) -> tuple[list[str], bool]:
    """Their ids, and whether they hold the next run up."""
    rows = [row for row in commit.tx.get(INSTANCES, schedule.runs) if not Status(row.status).finished]
    ids = [row.id for row in rows]
    if any(row.status == Status.ACTIVE for row in rows):
        return ids, True
    # Opened apart from this commit, which has no business writing them. One that is locked may be resuming.
    try:
        runs = Commit(commit.runtime, commit.tx).lock(ids, Lock.SKIP)
        return ids, len(runs) < len(ids) or holds_up(run.state for run in runs.values())
    except Unprocessable:
        return ids, True


def _next_timer(commit: Commit, _worker: str) -> Micros | None:
    for row in commit.tx.find(TIMERS, [Is("due_at", ">", _BEFORE_ALL_TIME)], order=["due_at"]):
        assert row.due_at is not None
        if row.due_at > commit.time:
            return row.due_at
        if (schedule := read_schedule(row)) and not _unfinished_runs(commit, schedule)[1]:
            return row.due_at
    return None


def _fire_timers(commit: Commit, _worker: str) -> int:
    fired = 0
    for row in commit.tx.find(TIMERS, [Is("due_at", "<=", commit.time)], order=["due_at"], lock=Lock.SKIP):
        if (schedule := read_schedule(row)) is None:
            continue
        runs, held_up = _unfinished_runs(commit, schedule)
        if held_up:
            continue
        starts, after = schedule.fired(commit.now)
        try:
            if starts:
                definition = commit.runtime.catalog.newest(commit.tx, row.workflow)
                origin = Origin(schedule.woken_by or f"timer:{row.workflow}")
                after = evolve(
                    after, runs=(*runs, start_instance(commit, definition, {}, origin, timer=True))
                )
        except Unprocessable as fault:
            # Undoing this commit would leave the timer due, to fail again at once. The run stays, as a dead letter.
            burial.bury(commit.tx, fault, commit.time)
            log.error("%s; it is now a dead letter", fault)
            after = evolve(after, runs=(*runs, fault.instance_id))
        except StoreFailed:
            raise
        except WfcoreError as error:
            log.error("the timer of %s cannot start a run: %s", row.workflow, error)
        commit.changes.append(Put(TIMERS, [timer_row(row.workflow, after)]))
        fired += 1
    return fired


# Lost workers


def _orphans(commit: Commit, worker: str) -> tuple[list[str], Micros | None]:
    """The other workers that hold jobs without a lease, and when the next lease runs out."""
    holders = [str(holder) for holder in commit.tx.distinct(JOBS, "worker") if holder != worker]
    leases = {row.id: row.expires_at for row in commit.tx.get(WORKERS, holders)}
    ends = {holder: leases.get(holder, commit.time) for holder in holders}
    return [holder for holder, end in ends.items() if end <= commit.time], min(ends.values(), default=None)


def _revoke(commit: Commit, worker: str) -> int:
    lost = _orphans(commit, worker)[0]
    jobs = commit.tx.find(JOBS, [Is("worker", "in", lost)], limit=BATCH) if lost else []
    # A worker that has renewed since the look above may have claimed some of these under its new lease.
    lost = _orphans(commit, worker)[0] if jobs else []
    jobs = [job for job in jobs if job.worker in lost]
    actions = [job for job in jobs if not job.id.startswith(NOTICE_PREFIX)]
    _requeue_notices(commit, [job for job in jobs if job.id.startswith(NOTICE_PREFIX)])
    done = len(jobs) - len(actions)
    for job in actions:
        outcome = Lost(job.id, "worker_lost")
        try:
            if live := commit.lock([job.instance_id], Lock.SKIP).get(job.instance_id):
                commit.step(live, [outcome])
                commit.outbox.finish_job((job.instance_id, job.id))
                done += 1
        except Unprocessable as fault:
            fault.outcomes = [outcome]
            raise
    return done


def _requeue_notices(commit: Commit, jobs: Sequence[JobRow]) -> None:
    for job in jobs:
        if notice := notices.read(commit, job):
            lane = notice_lane(notice.kind)
            commit.tx.write([Update(JOBS, ("lane", "worker"), [(job.instance_id, job.id, lane, None)])])
            commit.outbox.lanes.add(lane)


def forget_old_workers(commit: Commit, worker: str) -> None:
    old = commit.tx.find(WORKERS, [Is("expires_at", "<", commit.time - _WORKERS_REMEMBERED)], lock=Lock.SKIP)
    # One that holds jobs needs its row to learn whether the round that claimed them committed.
    spared = {worker, *commit.tx.distinct(JOBS, "worker")} if old else set()
    commit.changes.append(Delete(WORKERS, ("id",), [(row.id,) for row in old if row.id not in spared]))


DEADLINES = Chore(lambda commit, _: _earliest(commit, INSTANCES, "wake_at"), _fire_deadlines)
CHORES = (
    Chore(lambda commit, worker: _orphans(commit, worker)[1], _revoke),
    DEADLINES,
    Chore(_next_timer, _fire_timers),
    Chore(lambda commit, _: _earliest(commit, ENTRIES, "due_at"), _escalate),
)
