"""Counting on a zone's calendar: months, days that keep the time of day, and business days."""

import re
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from wfcore.values.times import Micros, Span, parse_span, to_datetime, to_micros, to_timedelta

OUT_OF_RANGE = "the time lies outside the years 1 to 9999"

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ZONE = re.compile(r"[\w+-]{1,30}(?:/[\w+-]{1,30}){0,2}", re.ASCII)
_SECOND = timedelta(seconds=1)


def parse_zone(written: object) -> tzinfo:
    """Raises `ValueError`, which does not show the value."""
    if isinstance(written, str) and (zone := _zone_named(written)):
        return zone
    raise ValueError("the zone is not a known one such as 'Europe/Berlin'")


@lru_cache(maxsize=1024)
def _zone_named(name: str) -> tzinfo | None:
    if name == "UTC":
        return UTC
    # "localtime" is a file among the zones of many systems, and differs from one machine to the next.
    if _ZONE.fullmatch(name) and name != "localtime":
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    return None


def date_in(written: object) -> date | None:
    """None unless it is text such as `2030-01-07`, of a day that exists."""
    if isinstance(written, str) and _DATE.fullmatch(text := written.strip()):
        with suppress(ValueError):
            return date.fromisoformat(text)
    return None


def instants_of(reading: datetime, zone: tzinfo) -> tuple[datetime, datetime]:
    """The first and the last time that the zone's clock shows this. If it is skipped, the end of the gap."""
    first, last = (reading.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= last:
        return first, last
    before, offset = last.replace(microsecond=0), first.astimezone(zone).utcoffset()

    def has_changed(seconds: int) -> bool:
        return (before + seconds * _SECOND).astimezone(zone).utcoffset() == offset

    end = before + bisect_left(range((first - last) // _SECOND), True, key=has_changed) * _SECOND
    return end, end


def midnight(day: date, zone: tzinfo) -> datetime:
    return instants_of(datetime.combine(day, datetime.min.time()), zone)[0]


def on_day(day: date, time: datetime, zone: tzinfo) -> datetime:
    """The same local time of day, on that day."""
    local = time.astimezone(zone)
    return time if day == local.date() else instants_of(datetime.combine(day, local.time()), zone)[0]


def day_after(day: date, span: Span) -> date:
    """By its months and then its days. A month that lacks the day gives its last. Raises `OverflowError`."""
    year, month = divmod(day.year * 12 + day.month - 1 + span.months, 12)
    if not date.min.year <= year <= date.max.year:
        raise OverflowError
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1])) + timedelta(span.days)


def time_after(time: datetime, span: Span, zone: tzinfo = UTC) -> datetime:
    """Months and days keep the local time of day, and the rest is time that passes. Raises `OverflowError`."""
    if span.months or span.days:
        time = on_day(day_after(time.astimezone(zone).date(), span), time, zone)
    return time.astimezone(UTC) + to_timedelta(span.rest)


def end_of(duration: object, start: Micros, zone: tzinfo = UTC) -> Micros:
    """When a duration ends that begins at `start`. Raises `ValueError`."""
    try:
        return to_micros(time_after(to_datetime(start), parse_span(duration), zone))
    except OverflowError:
        raise ValueError(OUT_OF_RANGE) from None


def business_day(day: date, count: int, weekend: Collection[int], holidays: Iterable[date]) -> date:
    """The one that is `count` after or before `day`; for 0, the first from `day` on. Raises `OverflowError`.

    Monday is 0. The days outside the weekend are numbered through, so that no day need be visited.
    """
    week = [weekday for weekday in range(7) if weekday not in weekend]

    def number_of(ordinal: int) -> int:
        weeks, weekday = divmod(ordinal - 1, 7)
        return weeks * len(week) + bisect_left(week, weekday)

    closed = sorted({number_of(each.toordinal()) for each in holidays if each.weekday() in week})
    start, steps = (day.toordinal() + 1, count - 1) if count > 0 else (day.toordinal(), count)
    number = number_of(start) - bisect_left(closed, number_of(start)) + steps
    for holiday in closed:
        number += holiday <= number
    weeks, place = divmod(number, len(week))
    return date.min + timedelta(7 * weeks + week[place])
