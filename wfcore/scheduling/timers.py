"""When a timer fires."""

from bisect import bisect_left
from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

from attrs import frozen
from cronsim import CronSim, CronSimError

from wfcore.values.calendars import instants_of
from wfcore.values.times import MINUTE, Micros

_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}

CatchUp: TypeAlias = Literal["once", "all", "none"]

SCHEDULED_AT = "scheduled_at"
"""The variable with the time that a run stands for."""

ON_TIME = timedelta(minutes=2)
"""A run that starts this soon after its time was not missed: a crontab line may look only once a minute."""


@frozen
class Timer:
    """A workflow's `<timer>`. Without `retries` the engine's setting applies."""

    cron: str | None = None
    zone: str = "UTC"
    retries: int | None = None
    retry_after: Micros = MINUTE
    timeout: Micros | None = None
    catch_up: CatchUp = "once"
    repeats_unknown: bool = False

    def next_time(self, after: datetime) -> datetime | None:
        """The first regular time later than `after`, in UTC. Raises `ValueError` for a bad `cron`."""
        if self.cron is None:
            return None
        zone = ZoneInfo(self.zone)
        clock = after.astimezone(zone).replace(tzinfo=None)
        # Where the clock is about to go back, times that it has already shown will come again.
        first, second = instants_of(clock, zone)
        readings = clock_readings(cron_fields(self.cron), clock - (second - first))
        runs_every_hour, repeats = len(readings.hours) == 24, []
        for reading in readings:
            first, second = instants_of(reading, zone)
            if runs_every_hour and second > after:
                repeats.append(second)
            if first > after:
                return min([first, *repeats])
        return None

    def catch_up_with(self, due: datetime, now: datetime) -> tuple[bool, datetime | None]:
        """For a timer that fell `due`: whether a run starts `now`, and when it is next due."""
        if self.catch_up == "all":
            return True, self.next_time(due)
        latest = due if now - due <= ON_TIME else self.next_time(now - ON_TIME)
        return self.catch_up == "once" or (latest is not None and latest <= now), self.next_time(now)

    def stands_for(self, due: datetime, now: datetime) -> datetime:
        """The regular time of the run that starts `now`. One run for several missed times stands for the latest."""
        if self.catch_up == "all":
            return due

        def is_past_the_latest(seconds: int) -> bool:
            following = self.next_time(due + timedelta(seconds=seconds))
            return following is None or following > now

        passed = range((now - due) // timedelta(seconds=1))
        return due + timedelta(seconds=bisect_left(passed, True, key=is_past_the_latest))


def cron_fields(cron: str) -> list[str]:
    fields = _ALIASES.get(cron.strip().lower(), cron).split()
    if len(fields) != 5:
        raise ValueError(
            f"it needs five fields (minute, hour, day of month, month, day of week), or one of {', '.join(_ALIASES)}"
        )
    return fields


def clock_readings(fields: list[str], after: datetime) -> CronSim:
    """What a clock shows at each run. cronsim gets no zone, since it treats wildcards apart at a clock change."""
    try:
        return CronSim(" ".join(fields), after)
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
