"""Timers and queues whose rows are damaged. They stand still, and are dead letters for as long as that lasts."""

from attrs import evolve

from wfcore import Status
from wfcore.queues import QueueState
from wfcore.schedules import schedule_for
from wfcore_adapters.runtime.burial import DeadLetter
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import read_schedule, readable
from wfcore_adapters.runtime.queue_rows import put_queue
from wfcore_adapters.runtime.rows import is_storable, timer_row
from wfcore_adapters.stores.port import Delete, Is, Lock, Put
from wfcore_adapters.stores.tables import INSTANCES, QUEUES, TIMERS

_MOST_RUNS = 1000


def letters(commit: Commit) -> list[DeadLetter]:
    tx = commit.tx
    damaged = [("timer", row.workflow) for row in tx.find(TIMERS) if read_schedule(row) is None]
    damaged += [("queue", row.name) for row in tx.find(QUEUES) if readable(row.body, QueueState) is None]
    return [
        DeadLetter(
            id=f"{kind}:{name}",
            instance_id="",
            reason=f"the stored {kind} {name} cannot be read, so it stands still",
            created_at=commit.now,
        )
        for kind, name in sorted(damaged)
    ]


def reset(commit: Commit, letter_id: str, *, paused: bool) -> bool:
    """Makes the timer or queue anew, if the id is that of a damaged one."""
    kind, _, name = letter_id.partition(":") if isinstance(letter_id, str) else ("", "", "")
    keys = [name] if is_storable(name) else []
    if kind == "queue" and any(
        readable(row.body, QueueState) is None for row in commit.tx.get(QUEUES, keys, Lock.WAIT)
    ):
        limits = commit.runtime.queues.get(name, QueueState())
        put_queue(commit.tx, name, evolve(limits, paused=paused), wake=True)
        return True
    if kind == "timer" and any(read_schedule(row) is None for row in commit.tx.get(TIMERS, keys, Lock.WAIT)):
        _reset_timer(commit, name, paused)
        return True
    return False


def _reset_timer(commit: Commit, workflow: str, paused: bool) -> None:
    timer = commit.runtime.catalog.newest(commit.tx, workflow).timer
    if timer is None:
        commit.changes.append(Delete(TIMERS, ("workflow",), [(workflow,)]))
        return
    # Any unfinished instance may be one of its runs, which the next must not overlap.
    runs = sorted(
        row.id
        for status in (Status.ACTIVE, Status.ACTIVE_WITH_ERRORS)
        for row in commit.tx.find(
            INSTANCES, [Is("workflow", "=", workflow), Is("status", "=", status.value)], limit=_MOST_RUNS
        )
    )
    schedule = evolve(schedule_for(timer, None, commit.now), paused=paused, runs=tuple(runs))
    commit.changes.append(Put(TIMERS, [timer_row(workflow, schedule)]))
