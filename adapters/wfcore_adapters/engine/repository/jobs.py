"""Jobs, and the workers that hold them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from wfcore import Action, load_effect
from wfcore.codec import dump_record
from wfcore.hosting import Notice
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository.base import Queries
from wfcore_adapters.engine.repository.lanes import Risk, lane_named, line_of, notice_lane
from wfcore_adapters.errors import Unprocessable
from wfcore_adapters.stores.port import Delete, Is, Lock
from wfcore_adapters.stores.tables import JOBS, WORKERS, JobColumn, JobRow, WorkerRow

JobKey: TypeAlias = tuple[str, str]
"""The instance's id, and the job's within it."""

NOTICE_PREFIX = "notice-"


def is_notice(job: JobRow) -> bool:
    return job.id.startswith(NOTICE_PREFIX)


def action_of(job: JobRow) -> Action:
    action = load_effect(job.body).value_or(None)
    if not isinstance(action, Action):
        raise Unprocessable(job.instance_id, f"its stored action {job.id} cannot be read")
    return action


def _slot(key: JobKey) -> tuple[str, str]:
    """The key of a job's row. An action's id begins with its frame, which has one at a time; a notice's is its own."""
    return key[0], key[1].partition(".")[0]


class JobChanges:
    """What one commit does to jobs, gathered so that it takes as few writes as it can."""

    def __init__(self, time: Micros) -> None:
        self.finished: set[JobKey] = set()
        self.vacated: dict[tuple[str, str], JobKey] = {}  # The slots that the worker holds and is done with.
        self.new: dict[JobKey, JobRow] = {}
        self.claimed: dict[JobKey, tuple[str, str, None, None, str]] = {}
        self.carried_on: dict[JobKey, tuple[str, str, str, str]] = {}
        self._time = time

    def wait(self, key: JobKey, lane: str, queue: str | None, body: str, queue_key: str | None) -> None:
        line = line_of(lane, queue_key)
        self.new[key] = JobRow(*_slot(key), lane, self._time, None, queue, body, key[1], queue_key, line)

    def claim(self, key: JobKey, worker: str, *, is_new: bool) -> None:
        """A job claimed as it is asked for needs no body: if its worker is lost, the core asks anew."""
        slot = _slot(key)
        if not is_new:
            self.claimed[key] = (*slot, None, None, worker)
        elif slot in self.vacated:
            self.carried_on[key] = (*slot, key[1], "")
        else:
            self.new[key] = JobRow(*slot, None, self._time, worker, None, "", key[1])

    def finish(self, key: JobKey, held: bool) -> None:
        if held:
            self.vacated[_slot(key)] = key
            return
        self.finished.add(key)
        for pending in (self.new, self.claimed, self.carried_on):
            pending.pop(key, None)


class JobQueries(Queries):
    def lanes(self) -> list[str]:
        return self._in(JOBS).distinct("lane")

    def waiting_jobs(self, lane: str, limit: int, lock: Lock, ready_by: Micros | None = None) -> list[JobRow]:
        """The longest waiting first."""
        ready: list[Is[JobColumn]] = [] if ready_by is None else [Is("ready_at", "<=", ready_by)]
        return self._in(JOBS).find(Is("lane", "=", lane), *ready, order="ready_at", limit=limit, lock=lock)

    def waiting_under(self, lane: str, queue_key: str | None, limit: int, lock: Lock) -> list[JobRow]:
        """The same for one key, or for a lane that has none."""
        if (line := line_of(lane, queue_key)) is None:
            return self.waiting_jobs(lane, limit, lock)
        return self._in(JOBS).find(Is("line", "=", line), order="ready_at", limit=limit, lock=lock)

    def count_waiting(self, lane: str, keys: Collection[str] | None = None) -> Counter[str | None]:
        """By key; with `keys`, only theirs."""
        if keys is None and not lane_named(lane).keyed:  # The index alone answers this.
            return +Counter[str | None]({None: sum(self._in(JOBS).count(Is("lane", "=", lane)).values())})
        if keys is None:
            return self._count_by_key(Is("lane", "=", lane))
        return self._count_by_key(Is("line", "in", [line_of(lane, key) for key in keys]))

    def count_running(self, queue: str) -> Counter[str | None]:
        """By key."""
        return self._count_by_key(Is("worker", ">", ""), Is("queue", "=", queue))

    def running_jobs(self, queue: str) -> list[JobRow]:
        return self._in(JOBS).find(Is("worker", ">", ""), Is("queue", "=", queue))

    def _count_by_key(self, *where: Is[JobColumn]) -> Counter[str | None]:
        counts = self._in(JOBS).count(*where, by=["queue_key"])
        return Counter({str(key) if key else None: count for (key,), count in counts.items()})

    def has_job(self, key: JobKey) -> bool:
        rows = self._in(JOBS).find(Is("instance_id", "=", key[0]), Is("slot", "=", _slot(key)[1]))
        return any(row.id == key[1] for row in rows)

    def jobs_of(self, instance_id: str) -> list[JobRow]:
        return self._in(JOBS).find(Is("instance_id", "=", instance_id))

    def jobs_held_by(self, workers: Sequence[str], limit: int | None = None) -> list[JobRow]:
        return self._in(JOBS).find(Is("worker", "in", workers), limit=limit) if workers else []

    def write_jobs(self, changes: JobChanges) -> None:
        jobs, new, claimed, carried_on = self._in(JOBS), changes.new, changes.claimed, changes.carried_on
        if changes.finished or len(changes.vacated) > len(carried_on):
            taken = {row[:2] for rows in (new, claimed, carried_on) for row in rows.values()}
            gone = [key for slot, key in changes.vacated.items() if slot not in taken]
            self.remove_jobs(gone + [key for key in changes.finished if _slot(key) not in taken])
        if new or claimed:
            jobs.put(list(new.values()))
            jobs.update(("lane", "line", "worker"), list(claimed.values()))
        jobs.update(("id", "body"), list(carried_on.values()))

    def remove_jobs(self, keys: Collection[JobKey]) -> None:
        """It spares a later job in the same slot."""
        if keys:
            self._tx.write([Delete(JOBS, (*JOBS.key, "id"), [(*_slot(key), key[1]) for key in sorted(keys)])])

    def move_jobs(self, keys: Iterable[JobKey], lane: str | None, queue_key: str | None = None) -> None:
        """Has them wait in that lane. Without one, they are out of every worker's sight."""
        line = line_of(lane, queue_key)
        self._in(JOBS).update(("lane", "line", "worker"), [(*_slot(key), lane, line, None) for key in keys])

    def requeue_notice(self, notice: Notice, ready_at: Micros, risk: Risk = Risk.SAFE) -> None:
        lane = notice_lane(notice.channel, risk)
        cells = (notice.instance_id, notice.id, lane, ready_at, None, dump_record(notice))
        self._in(JOBS).update(("lane", "ready_at", "worker", "body"), [cells])

    # Workers

    def holders(self) -> list[WorkerRow]:
        """The workers that hold jobs. One whose row is gone has a lease of no length, which ran out long ago."""
        ids = self._in(JOBS).distinct("worker")
        rows = {row.id: row for row in self._tx.get(WORKERS, ids)}
        return [rows.get(each) or WorkerRow(each, 0, 0, 0, "") for each in ids]

    def holders_gone_by(self, time: Micros) -> list[str]:
        return [row.id for row in self.holders() if row.expires_at < time]

    def lock_unchanged_workers(self, workers: Sequence[WorkerRow]) -> list[str]:
        """The ids of those that have not renewed since they were read, and are not about to."""
        ids = [row.id for row in workers]
        there = {row.id for row in self._tx.get(WORKERS, ids)}
        locked = self._tx.get(WORKERS, ids, Lock.SKIP)
        return [row.id for row in workers if row in locked or row.id not in there]

    def latest_workers(self, limit: int) -> list[WorkerRow]:
        return self._in(WORKERS).find(order="seen_at", descending=True, limit=limit)

    def put_worker(self, worker: WorkerRow) -> None:
        self._in(WORKERS).put([worker])

    def lock_worker(self, otherwise: WorkerRow) -> WorkerRow:
        """Its row, once any commit of its own that is still under way has ended."""
        self._tx.add(WORKERS, otherwise)
        return self._tx.get(WORKERS, [otherwise.id], Lock.WAIT)[0]

    def forget_workers(self, expired_before: Micros, spared: str) -> None:
        old = self._in(WORKERS).find(Is("expires_at", "<", expired_before), lock=Lock.SKIP)
        # One that holds jobs needs its row to learn whether the round that claimed them committed.
        kept = {spared, *self._in(JOBS).distinct("worker")} if old else set()
        self._in(WORKERS).delete("id", [row.id for row in old if row.id not in kept])
