"""`engine.timers`: the workflows that start by themselves."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, TypeAlias

from attrs import frozen

from wfcore import Refused, Status
from wfcore.scheduling import Schedule
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import deploy_own, newest_definition
from wfcore_adapters.engine.worker.due_work import unfinished_runs
from wfcore_adapters.errors import NotFound

TimerStatus: TypeAlias = Literal["active", "paused", "inactive"]


@frozen
class TimerInfo:
    """A timer is `inactive` when it has no next time and no run under way. `next_at` includes a wake by hand."""

    workflow: str
    cron: str | None
    zone: str
    status: TimerStatus
    next_at: datetime | None
    last_run: str | None
    last_status: Status | None
    from_files: bool = False
    """Only workers that have its file among their `workflows` fire it."""
    waits_for: str | None = None
    """The unfinished run that must end before another starts."""


class Timers(Calls[Connection]):
    def wake(
        self, workflow: str, *, actor: str | None = None, connection: Connection | None = None
    ) -> TimerInfo:
        """Has a worker start one run, as soon as no other is under way. It works on a paused timer too."""
        actor = arguments.actor(actor)
        return self._change(workflow, lambda schedule, now: schedule.woken(now, actor), connection)

    def pause(self, workflow: str, *, connection: Connection | None = None) -> TimerInfo:
        return self._change(workflow, lambda schedule, _: schedule.paused_now(), connection)

    def resume(self, workflow: str, *, connection: Connection | None = None) -> TimerInfo:
        return self._change(workflow, Schedule.resumed, connection)

    def _change(
        self, workflow: str, change: Callable[[Schedule, datetime], Schedule], connection: Connection | None
    ) -> TimerInfo:
        def work(commit: Commit) -> TimerInfo:
            deploy_own(commit, workflow)
            if not (found := commit.repo.lock_timer(workflow)):
                raise NotFound(f"the workflow {newest_definition(commit, workflow).id!r} has no <timer>")
            if (schedule := found[workflow]) is None:
                raise Refused(f"the timer is damaged; requeue the dead letter timer:{workflow}")
            commit.repo.put_timer(workflow, schedule := change(schedule, commit.now))
            commit.repo.wake_workers()
            return timer_info(commit, workflow, schedule)

        return self._runtime.command(work, connection)

    def list(self) -> list[TimerInfo]:
        self._runtime.register()
        return self._runtime.read(
            lambda commit: [
                timer_info(commit, name, each) for name, each in commit.repo.timers().items() if each
            ]
        )


def timer_info(commit: Commit, workflow: str, schedule: Schedule) -> TimerInfo:
    last = commit.repo.instance(schedule.runs[-1]) if schedule.runs else None
    last_status = Status(last.status) if last else None
    busy = schedule.due_at is not None or (last_status is not None and not last_status.finished)
    timer, last_run = schedule.timer, last.id if last else None
    status: TimerStatus = "paused" if schedule.paused else "active" if busy else "inactive"
    runs, held_up = unfinished_runs(commit, schedule)
    rest = bool(schedule.from_files), runs[-1] if held_up else None
    return TimerInfo(workflow, timer.cron, timer.zone, status, schedule.due_at, last_run, last_status, *rest)
