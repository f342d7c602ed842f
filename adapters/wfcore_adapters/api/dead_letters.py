"""`engine.dead_letters`: work that the engine itself cannot process."""

from attrs import evolve

from wfcore import Record, State, Status, UpdateReviewEntry, dumps, review
from wfcore.codec.records import dump_history, dump_record, load_action, load_record
from wfcore.effects import Cause
from wfcore.history import Kind
from wfcore.review import ReviewEntry
from wfcore_adapters.errors import NotFound, Refused
from wfcore_adapters.runtime.burial import DeadLetter
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.jobs import NOTICE_PREFIX, Notice, lane_of, notice_lane
from wfcore_adapters.runtime.outbox import read_body
from wfcore_adapters.runtime.rows import checked_actor, is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Delete, Insert, Is, Lock, Update
from wfcore_adapters.stores.tables import DEAD_LETTERS, ENTRIES, HISTORY, HUMAN_TASKS, INSTANCES, JOBS, PARTS

_GIVEN_UP = "The instance was given up as a dead letter. Settle the case by hand, then confirm or discard."


class DeadLetters:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def requeue(self, letter_id: str, *, actor: str | None = None, connection: object = None) -> None:
        """Lets the work go on, with the outcomes that came meanwhile. It is refused while the fault remains."""

        def work(commit: Commit) -> None:
            letter = _take(commit, letter_id)
            try:
                _requeue_notice(commit, letter) if letter.job else _requeue_instance(commit, letter, actor)
            except Unprocessable as fault:
                raise Refused(f"it still cannot be processed: {fault.reason}") from None

        checked_actor(actor)
        self._runtime.command(work, connection)

    def remove(self, letter_id: str, *, actor: str | None = None, connection: object = None) -> None:
        """Gives the work up. An instance ends as `failed` without its context; its history and entries stay."""

        def work(commit: Commit) -> None:
            letter = _take(commit, letter_id)
            if letter.job:
                commit.outbox.finish_job((letter.instance_id, letter.job))
            else:
                _give_up(commit, letter, actor)

        checked_actor(actor)
        self._runtime.command(work, connection)

    def list(self, *, limit: int | None = None) -> list[DeadLetter]:
        rows = self._runtime.read(lambda commit: commit.tx.find(DEAD_LETTERS, order=["id"], limit=limit))
        return [load_record(row.body, DeadLetter) for row in rows]


def _take(commit: Commit, letter_id: str) -> DeadLetter:
    if is_storable(letter_id):
        commit.tx.get(INSTANCES, [letter_id.partition(".")[0]], Lock.WAIT)
        for row in commit.tx.get(DEAD_LETTERS, [letter_id], Lock.WAIT):
            commit.changes.append(Delete(DEAD_LETTERS, ("id",), [(letter_id,)]))
            return load_record(row.body, DeadLetter)
    raise NotFound(f"there is no dead letter {letter_id!r:.80}")


def _requeue_notice(commit: Commit, letter: DeadLetter) -> None:
    for job in commit.tx.find(JOBS, [Is("instance_id", "=", letter.instance_id), Is("id", "=", letter.job)]):
        notice = evolve(read_body(job.instance_id, job.body, Notice), failures=0)
        cells = (job.instance_id, job.id, notice_lane(notice.kind), dump_record(notice))
        commit.tx.write([Update(JOBS, ("lane", "body"), [cells])], wake=True)


def _requeue_instance(commit: Commit, letter: DeadLetter, actor: str | None) -> None:
    live = commit.one(letter.instance_id)
    for job in commit.tx.find(JOBS, [Is("instance_id", "=", letter.instance_id)]):
        if job.lane is None and job.worker is None and not job.id.startswith(NOTICE_PREFIX):
            try:
                lane = lane_of(load_action(job.body), job.instance_id, wide=False)
            except Exception as error:
                raise Unprocessable(job.instance_id, f"its stored action {job.id} cannot be read") from error
            commit.tx.write([Update(JOBS, ("lane",), [(job.instance_id, job.id, lane)])], wake=True)
    for kept in letter.outcomes:  # At their own time, so that waiting here does not count against a timeout.
        commit.step(live, [kept.outcome], kept.at)
    live.history.append(Record(commit.now, Kind.NOTE, "Requeued from the dead letters", actor=actor))
    commit.step(live)


def _give_up(commit: Commit, letter: DeadLetter, actor: str | None) -> None:
    tx, own = commit.tx, [Is("instance_id", "=", letter.instance_id)]
    for row in tx.get(INSTANCES, [letter.instance_id]):
        ended = State(row.id, row.workflow, row.version, {}, 2, Status.FAILED, clock=commit.time)
        line = Record(
            commit.now, Kind.INSTANCE_FINISHED, f"Failed: given up as a dead letter: {letter.reason}"
        )
        cells = (row.id, ended.status.value, None, commit.time, row.revision + 1, dumps(ended))
        commit.changes += [
            Update(INSTANCES, ("status", "wake_at", "updated_at", "revision", "head"), [cells]),
            Insert(HISTORY, [(row.id, row.revision + 1, dump_history([evolve(line, actor=actor)]))]),
            *(Delete(table, ("instance_id",), [(row.id,)]) for table in (PARTS, HUMAN_TASKS)),
        ]
        commit.outbox.notify(row, "instance_finished", row.id, ended.status.value)
    for job in tx.find(JOBS, own):
        if not job.id.startswith(NOTICE_PREFIX):
            commit.outbox.finish_job((job.instance_id, job.id))
    for entry in (load_record(row.body, ReviewEntry) for row in tx.find(ENTRIES, own) if row.open_position):
        cause = Cause(entry.error, entry.code, entry.unknown, entry.last_step, "", "", _GIVEN_UP)
        commit.outbox.put_entry(
            review.follow(entry, UpdateReviewEntry(entry.effect_id, "left_behind", cause), commit.now)
        )
