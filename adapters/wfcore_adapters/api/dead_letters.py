"""`engine.dead_letters`: work that the engine itself cannot process."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from attrs import evolve

from wfcore import Lost, Record, State, Status, UpdateReviewEntry, dumps, review
from wfcore.codec.records import dump_history, dump_record, load_action
from wfcore.effects import Cause, task_label
from wfcore.events import GivenBack
from wfcore.history import Kind
from wfcore.review import ReviewEntry
from wfcore.state import frame_of
from wfcore_adapters.api import arguments, damaged_controls
from wfcore_adapters.errors import NotFound, Refused
from wfcore_adapters.runtime.burial import DeadLetter, KeptOutcome, read_letter
from wfcore_adapters.runtime.catalog import store_stand_in
from wfcore_adapters.runtime.commit import Commit, Live
from wfcore_adapters.runtime.damage import readable
from wfcore_adapters.runtime.jobs import NOTICE_PREFIX, Notice, lane_of, notice_lane
from wfcore_adapters.runtime.outbox import read_body
from wfcore_adapters.runtime.rows import HumanTask, checked_actor, is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Delete, Insert, Is, Lock, Update
from wfcore_adapters.stores.tables import (
    DEAD_LETTERS,
    ENTRIES,
    HISTORY,
    HUMAN_TASKS,
    INSTANCES,
    JOBS,
    PARTS,
    EntryRow,
    HumanTaskRow,
    JobRow,
)
from wfcore_adapters.worker.outcomes import keep_late_result

T = TypeVar("T")

_ASK_ANEW = "Its stored action was damaged before anyone began it, so it is made anew"
_GIVEN_UP = "The instance was given up as a dead letter. Settle the case by hand, then confirm or discard."


class DeadLetters:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def requeue(self, letter_id: str, *, actor: str | None = None, connection: object = None) -> None:
        """Lets the work go on, with the outcomes that came meanwhile. It is refused while the fault remains."""

        def work(commit: Commit) -> None:
            if damaged_controls.reset(commit, letter_id, paused=False):
                return
            letter = _take(commit, letter_id)
            try:
                _requeue_notice(commit, letter) if letter.job else _requeue_instance(commit, letter, actor)
            except Unprocessable as fault:
                raise Refused(f"it still cannot be processed: {fault.reason}") from None

        checked_actor(actor)
        self._runtime.command(work, connection)

    def remove(self, letter_id: str, *, actor: str | None = None, connection: object = None) -> None:
        """Gives the work up. An instance ends as `failed` without its context; its history and entries stay.

        A damaged timer or queue is left paused.
        """

        def work(commit: Commit) -> None:
            if damaged_controls.reset(commit, letter_id, paused=True):
                return
            letter = _take(commit, letter_id)
            if letter.job:
                commit.outbox.finish_job((letter.instance_id, letter.job))
            else:
                _give_up(commit, letter, actor)

        checked_actor(actor)
        self._runtime.command(work, connection)

    def list(self, *, limit: int | None = None) -> list[DeadLetter]:
        """The `outcomes` come without their texts and outputs, which cannot be masked without the state."""

        def read(commit: Commit) -> list[DeadLetter]:
            letters = map(read_letter, commit.tx.find(DEAD_LETTERS, order=["id"], limit=limit))
            shown = [evolve(each, outcomes=tuple(map(_without_data, each.outcomes))) for each in letters]
            return [*damaged_controls.letters(commit), *shown][:limit]

        arguments.count(limit, "limit")
        return self._runtime.read(read)


def intact(
    runtime: Runtime, rows: Iterable[EntryRow | HumanTaskRow], kind: type[T], connection: object
) -> list[T]:
    """The records for a list. The instance of a damaged one becomes a dead letter, so that it is not overlooked."""
    records = []
    for row in rows:
        try:
            records.append(read_body(row.instance_id, row.body, kind))
        except Unprocessable as fault:
            if connection is None and not _is_buried(runtime, row.instance_id):
                runtime.bury(fault)
    return records


def _is_buried(runtime: Runtime, instance_id: str) -> bool:
    return bool(runtime.read(lambda commit: commit.tx.get(DEAD_LETTERS, [instance_id])))


def _without_data(kept: KeptOutcome) -> KeptOutcome:
    return KeptOutcome(
        kept.at,
        kept.id,
        failed=kept.failed and evolve(kept.failed, message="", code="error"),
        postponed=kept.postponed and evolve(kept.postponed, message=""),
        lost=kept.lost and evolve(kept.lost, message=""),
    )


def _take(commit: Commit, letter_id: str) -> DeadLetter:
    if is_storable(letter_id):
        commit.tx.get(INSTANCES, [letter_id.partition(".")[0]], Lock.WAIT)
        for row in commit.tx.get(DEAD_LETTERS, [letter_id], Lock.WAIT):
            commit.changes.append(Delete(DEAD_LETTERS, ("id",), [(letter_id,)]))
            return read_letter(row)
    raise NotFound(f"there is no dead letter {letter_id!r:.80}")


def _requeue_notice(commit: Commit, letter: DeadLetter) -> None:
    for job in commit.tx.find(
        JOBS, [Is("instance_id", "=", letter.instance_id), Is("slot", "=", letter.job)]
    ):
        notice = evolve(read_body(job.instance_id, job.body, Notice), failures=0)
        cells = (job.instance_id, job.id, notice_lane(notice.kind), dump_record(notice))
        commit.tx.write([Update(JOBS, ("lane", "body"), [cells])], wake=True)


def _requeue_instance(commit: Commit, letter: DeadLetter, actor: str | None) -> None:
    tx, live = commit.tx, commit.one(letter.instance_id)
    own = [Is("instance_id", "=", letter.instance_id)]
    commit.outbox.entries([row.id for row in tx.find(ENTRIES, own)])  # This and the next only check.
    for task in tx.find(HUMAN_TASKS, own):
        read_body(task.instance_id, task.body, HumanTask)
    jobs = {job.id: job for job in tx.find(JOBS, own) if not job.id.startswith(NOTICE_PREFIX)}
    forsaken = _forsaken(live.state, jobs)
    # The core refuses these where a kept outcome has settled the action.
    losses = [KeptOutcome(letter.created_at, each, lost=Lost(each, "worker_lost")) for each in forsaken]
    _replay(commit, live, [*letter.outcomes, *losses])
    for job in (job for job in jobs.values() if job.worker is None):
        try:
            lane = lane_of(load_action(job.body), job.instance_id, wide=False)
        except Exception:
            commit.step(live, [GivenBack(job.id, _ASK_ANEW)])
            commit.outbox.finish_job((job.instance_id, job.id))
        else:
            tx.write([Update(JOBS, ("lane",), [(job.instance_id, job.slot, lane)])], wake=True)
    live.history.append(Record(commit.now, Kind.NOTE, "Requeued from the dead letters", actor=actor))
    commit.step(live)


def _forsaken(state: State, jobs: Mapping[str, JobRow]) -> list[str]:
    """The actions that are out, but that no worker will report on, as after a row was restored from a backup."""
    return [
        frame.action
        for _, frame in state.frames.items()
        if frame.action
        and (frame.action not in jobs or (frame.timeout_at is not None and not jobs[frame.action].worker))
    ]


def _replay(commit: Commit, live: Live, outcomes: Iterable[KeptOutcome]) -> None:
    """Each at its own time, so that waiting here does not count against a timeout."""
    frames, tasks = live.state.frames, live.definition.tasks
    for kept in outcomes:
        frame = frames.get(frame_of(kept.id))
        if commit.step(live, [kept.outcome], kept.at).refused and not isinstance(kept.outcome, Lost):
            task = task_label(tasks[frame.task].name, frame.item) if frame else ""
            keep_late_result(commit, live, task, kept.outcome)


def _give_up(commit: Commit, letter: DeadLetter, actor: str | None) -> None:
    tx, own = commit.tx, [Is("instance_id", "=", letter.instance_id)]
    for row in tx.get(INSTANCES, [letter.instance_id]):
        finished = Status(row.status).finished  # Then what it achieved still stands.
        status = Status(row.status) if finished else Status.FAILED
        kind, start = (Kind.NOTE, "Given") if finished else (Kind.INSTANCE_FINISHED, "Failed: given")
        line = Record(commit.now, kind, f"{start} up as a dead letter: {letter.reason}", actor=actor)
        is_lost = isinstance(commit.runtime.catalog.version(tx, row.version), str)
        version = store_stand_in(tx, row.workflow) if is_lost else row.version
        ended = State(row.id, row.workflow, version, {}, 2, status, clock=commit.time)
        cells = (row.id, version, status.value, None, commit.time, row.revision + 1, dumps(ended))
        commit.changes += [
            Update(INSTANCES, ("version", "status", "wake_at", "updated_at", "revision", "head"), [cells]),
            Insert(HISTORY, [(row.id, row.revision + 1, dump_history([line]))]),
            *(Delete(table, ("instance_id",), [(row.id,)]) for table in (PARTS, HUMAN_TASKS)),
        ]
        if not finished:
            commit.outbox.notify(row, "instance_finished", row.id, status.value)
    for job in tx.find(JOBS, own):
        if not job.id.startswith(NOTICE_PREFIX):
            commit.outbox.finish_job((job.instance_id, job.id))
    for stored in tx.find(ENTRIES, own):
        entry = readable(stored.body, ReviewEntry)
        if entry is None:
            commit.changes.append(Delete(ENTRIES, ("id",), [(stored.id,)]))
        elif entry.is_open:
            cause = Cause(entry.error, entry.code, entry.unknown, entry.last_step, "", "", _GIVEN_UP)
            update = UpdateReviewEntry(entry.effect_id, "left_behind", cause)
            commit.outbox.put_entry(review.follow(entry, update, commit.now))
