"""What falls due without anyone asking: messages, deadlines, timers and overdue entries.

Each kind has a read-only look, which says when it next has work, and does a bounded amount of that in a commit.
"""

from collections.abc import Callable
from typing import NamedTuple

from attrs import evolve

from wfcore import Status, WfcoreError
from wfcore.scheduling import Schedule
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository.instances import Origin
from wfcore_adapters.engine.repository.worklist import entry_in
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.shared import log
from wfcore_adapters.engine.runtime.starting import start_instance
from wfcore_adapters.engine.worker.matching import Matching
from wfcore_adapters.errors import Unprocessable
from wfcore_adapters.stores.port import Lock

# As many as a worker has slots by default, so that the actions that follow are claimed in the same commit.
BATCH = 64


class DueWork(NamedTuple):
    next_at: Callable[[Commit], Micros | None]
    do: Callable[[Commit], int]
    """Returns how much it did; `BATCH` means that there may be more."""


def _fire_deadlines(commit: Commit) -> int:
    fired = 0
    for row in commit.repo.lock_due_instances(commit.time, BATCH):
        live = commit.open(row)
        if not live.definition.keyed or commit.deliver_in_time(live, Lock.SKIP):
            commit.step_at_once(live)
            fired += 1
    return fired


def _escalate(commit: Commit) -> int:
    due = commit.repo.due_entries(commit.time, BATCH)
    # Only the lock is needed, so the entries of an instance that will not decode come up too.
    locked = {row.id for row in commit.repo.instances([row.instance_id for row in due], Lock.SKIP)}
    for row in due:
        try:
            entry_in(row)
        except Unprocessable as fault:
            log.error("%s", fault)
            commit.repo.stop_escalating(row.id)
            return BATCH
    ids = [row.id for row in due if row.instance_id in locked]
    for entry in filter(None, map(commit.outbox.entries(ids).get, ids)):
        commit.outbox.worklist.escalate_if_due(entry, commit.now)
    return len(ids)


# Timers


def unfinished_runs(commit: Commit, schedule: Schedule) -> tuple[list[str], bool]:
    """Their ids, and whether they hold the next run up. Only one that just waits for review does not."""
    rows = [row for row in commit.repo.instances(schedule.runs) if not Status(row.status).finished]
    ids = [row.id for row in rows]
    # One that this commit has opened may just have been set going again, by a late result.
    if any(row.status == Status.ACTIVE or row.id in commit.opened for row in rows):
        return ids, True
    # Opened apart from this commit, which must not write them. One that is locked may be resuming.
    try:
        runs = Commit(commit.shared, commit.repo).lock(ids, Lock.SKIP)
        return ids, len(runs) < len(ids) or not all(run.state.only_waits_for_review for run in runs.values())
    except Unprocessable:
        return ids, True


def _due_timers(commit: Commit, lock: Lock) -> dict[str, Schedule]:
    """One from an engine's files is left to the workers that still have it there."""
    own = {workflow for workflow, definition in commit.shared.catalog.own.items() if definition.timer}
    due = commit.repo.due_timers(commit.time, lock).items()
    return {name: each for name, each in due if each and (name in own or not each.from_files)}


def _next_timer(commit: Commit) -> Micros | None:
    if any(not unfinished_runs(commit, each)[1] for each in _due_timers(commit, Lock.NONE).values()):
        return commit.time
    return commit.repo.next_timer_after(commit.time)


def _fire_timers(commit: Commit) -> int:
    fired = 0
    for workflow, schedule in _due_timers(commit, Lock.SKIP).items():
        runs, held_up = unfinished_runs(commit, schedule)
        if held_up:
            continue
        stands_for, after = schedule.fired(commit.now)
        try:
            if stands_for:
                catalog = commit.shared.catalog
                definition = (
                    catalog.own[workflow] if schedule.from_files else catalog.newest(commit.repo, workflow)
                )
                origin = Origin(schedule.woken_by or f"timer:{workflow}")
                values = definition.timer_values(stands_for)
                after = evolve(
                    after, runs=(*runs, start_instance(commit, definition, values, origin, timer=True))
                )
        except Unprocessable as fault:
            # Undoing this commit would leave the timer due, to fail again at once. The run stays, as a dead letter.
            commit.set_aside(fault)
            log.error("%s; it is now a dead letter", fault)
            after = evolve(after, runs=(*runs, fault.instance_id))
        except WfcoreError as error:
            log.error("the timer of %s cannot start a run: %s", workflow, error)
        commit.repo.put_timer(workflow, after)
        fired += 1
    return fired


DEADLINES = DueWork(lambda commit: commit.repo.next_wake(), _fire_deadlines)
MESSAGES = DueWork(
    lambda commit: commit.time if commit.repo.has_unmatched() else None,
    lambda commit: Matching(commit, BATCH).run(),
)
DUE_WORK = (
    MESSAGES,
    DEADLINES,
    DueWork(_next_timer, _fire_timers),
    DueWork(lambda commit: commit.repo.next_escalation(), _escalate),
)
