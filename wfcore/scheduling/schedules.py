"""Where a workflow's timer stands between runs."""

from datetime import datetime

from attrs import evolve, frozen

from wfcore.scheduling.timers import Timer


@frozen(kw_only=True)
class Schedule:
    timer: Timer
    next_at: datetime | None
    paused: bool = False
    woken_at: datetime | None = None
    woken_by: str | None = None
    runs: tuple[str, ...] = ()
    """The instances that were unfinished when the latest began, and that one last."""
    from_files: bool | None = None
    """Whether its workflow came from an engine's files, and not from a deployment. Format 1 did not note it."""

    @property
    def due_at(self) -> datetime | None:
        return self.woken_at or (None if self.paused else self.next_at)

    def paused_now(self) -> "Schedule":
        return evolve(self, paused=True)

    def resumed(self, now: datetime) -> "Schedule":
        """Times that passed during the pause were not missed, so none is caught up."""
        return evolve(self, paused=False, next_at=self.timer.next_time(now)) if self.paused else self

    def woken(self, now: datetime, actor: str | None) -> "Schedule":
        return evolve(self, woken_at=self.woken_at or now, woken_by=actor)

    def fired(self, now: datetime) -> "tuple[datetime | None, Schedule]":
        """For one that is due and not held up: the time that its run stands for, if one starts, and what follows."""
        stands_for, next_at = self.woken_at, self.next_at
        if (due := next_at) is not None and due <= now and not self.paused:
            starts, next_at = self.timer.catch_up_with(due, now)
            if starts:
                stands_for = self.timer.stands_for(due, now)
        return stands_for, evolve(self, next_at=next_at, woken_at=None, woken_by=None)


def schedule_for(timer: Timer, earlier: Schedule | None, now: datetime, *, from_files: bool) -> Schedule:
    """The schedule once a definition with this timer is deployed."""
    if earlier is None:
        return Schedule(timer=timer, next_at=timer.next_time(now), from_files=from_files)
    same_times = (earlier.timer.cron, earlier.timer.zone) == (timer.cron, timer.zone)
    next_at = earlier.next_at if same_times else timer.next_time(now)
    return evolve(earlier, timer=timer, from_files=from_files, next_at=next_at)
