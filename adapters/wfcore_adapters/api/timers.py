"""`engine.timers`: the workflows that start by themselves."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from attrs import frozen

from wfcore import Status
from wfcore.schedules import Schedule
from wfcore_adapters.errors import NotFound, Refused
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import read_schedule
from wfcore_adapters.runtime.rows import checked_actor, is_storable, timer_row
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.starting import deploy_own
from wfcore_adapters.stores.port import Lock, Put
from wfcore_adapters.stores.tables import INSTANCES, TIMERS


@frozen
class TimerInfo:
    """A timer is `inactive` when it has no next time and no run under way. `next_at` includes a wake by hand."""

    workflow: str
    cron: str | None
    zone: str
    status: Literal["active", "paused", "inactive"]
    next_at: datetime | None
    last_run: str | None
    last_status: Status | None


class Timers:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def wake(self, workflow: str, *, actor: str | None = None, connection: object = None) -> TimerInfo:
        """Has a worker start one run, as soon as no other is under way. It works on a paused timer too."""
        actor = checked_actor(actor)
        return self._change(workflow, lambda schedule, now: schedule.woken(now, actor), connection)

    def pause(self, workflow: str, *, connection: object = None) -> TimerInfo:
        return self._change(workflow, lambda schedule, _: schedule.paused_now(), connection)

    def resume(self, workflow: str, *, connection: object = None) -> TimerInfo:
        return self._change(workflow, Schedule.resumed, connection)

    def _change(
        self, workflow: str, change: Callable[[Schedule, datetime], Schedule], connection: object
    ) -> TimerInfo:
        def work(commit: Commit) -> TimerInfo:
            deploy_own(commit, workflow)
            for row in commit.tx.get(TIMERS, [workflow] if is_storable(workflow) else [], Lock.WAIT):
                if (schedule := read_schedule(row)) is None:
                    raise Refused(f"the timer is damaged; requeue the dead letter timer:{workflow}")
                schedule = change(schedule, commit.now)
                commit.tx.write([Put(TIMERS, [timer_row(workflow, schedule)])], wake=True)
                return _info(commit, workflow, schedule)
            raise NotFound(
                f"the workflow {commit.runtime.catalog.newest(commit.tx, workflow).id!r} has no <timer>"
            )

        return self._runtime.command(work, connection)

    def list(self) -> list[TimerInfo]:
        def read(commit: Commit) -> list[TimerInfo]:
            rows = commit.tx.find(TIMERS, order=["workflow"])
            return [_info(commit, row.workflow, each) for row in rows if (each := read_schedule(row))]

        self._runtime.register()
        return self._runtime.read(read)


def _info(commit: Commit, workflow: str, schedule: Schedule) -> TimerInfo:
    last = next(iter(commit.tx.get(INSTANCES, schedule.runs[-1:])), None)
    last_status = Status(last.status) if last else None
    busy = schedule.due_at is not None or (last_status is not None and not last_status.finished)
    return TimerInfo(
        workflow,
        schedule.timer.cron,
        schedule.timer.zone,
        "paused" if schedule.paused else "active" if busy else "inactive",
        schedule.due_at,
        last.id if last else None,
        last_status,
    )
